"""Tables that are joined to the data by id: labels, and descriptions of genes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from featstore.read import formats, frames, gct, names
from featstore.read.parts import Columns, as_text, named
from featstore.read.sources import Source
from featstore.read.table import Table


class Lookup:
    """Columns to join by the one of `keys` that best matches the data's ids; with no keys, by position."""

    def __init__(self, source: Source, columns: Columns, keys: list[str], spare: bool = False) -> None:
        self.source, self.columns = source, columns
        self.keys = {key: _without_paths(as_text(columns[key])) for key in keys}
        self.used = np.zeros(len(next(iter(columns.values()))), bool)
        self.used[len(self.used) - spare :] = True  # A spare last row need not match a sample.
        self.ids = {id: None for ids in self.keys.values() for id in ids.filter(~self.used).drop_nulls()}
        self._rows: dict[str, int] = {}
        self._key = ""

    def _choose_key(self, ids: pl.Series) -> None:
        self._key = max(self.keys, key=lambda key: ids.is_in(self.keys[key].implode()).sum())
        del self.columns[self._key]
        for row, id in enumerate(self.keys[self._key]):
            first = row if id is None else self._rows.setdefault(id, row)
            if first != row and any(column[first] != column[row] for column in self.columns.values()):
                raise self.source.error(f"the id {id!r} has two rows that differ. Keep one of them.")
            self.used[row] |= first != row

    def rows(self, ids: pl.Series, start: int) -> pl.Series:
        """The row, or null, for each of these ids. `start` samples came before them."""
        if not self.keys:
            rows = pl.int_range(start, start + len(ids), eager=True)
            rows = rows.set(rows >= len(self.used), None)
        elif ids.null_count() == len(ids):
            raise self.source.error(
                "this table is joined by id, but the data has no ids. Name their column with --id-column."
            )
        else:
            if not self._key:
                self._choose_key(ids)
            rows = pl.Series([self._rows.get(id) for id in ids], dtype=pl.Int64)
        self.used[rows.drop_nulls().to_numpy()] = True
        return rows

    def take(self, rows: pl.Series) -> Columns:
        return {name: column.gather(rows) for name, column in self.columns.items()}

    def unused(self) -> pl.Series:
        """The ids that nothing in the data has matched."""
        return self.keys[self._key].filter(~self.used).drop_nulls()


def _without_paths(ids: pl.Series) -> pl.Series:
    """BAM paths shorten here as they do in the matrix."""
    if ids.null_count() or not all(map(names.ALIGNMENT.fullmatch, ids)):
        return ids
    return pl.Series(names.stems(ids.to_list()))


def _from_table(table: Table) -> Lookup:
    kept = [column for column, name in enumerate(table.header) if name or table.variety(column)]
    if len(kept) < 2:
        raise table.source.error(
            "expected a column of ids and a column to join by them, but found one column."
        )
    pieces = [[rows.column(column) for column in kept] for rows in table.blocks()]
    columns = named(
        (table.header[c], pl.concat(piece[place] for piece in pieces)) for place, c in enumerate(kept)
    )
    keys = [
        name
        for name, c in zip(columns, kept, strict=True)
        if name != table.source.options.label_column
        and not names.LABEL.fullmatch(name)
        and (
            c == kept[0]
            or names.ID.fullmatch(table.header[c])
            or (table.is_text[c] and table.variety(c) > 0.9)
        )
    ]
    # Two words such as `ann,liver` may be a header or a first row. As a row they harm nothing.
    unsure = table.headed and len(kept) == 2 and not table.matching(names.ID)
    unsure = unsure and all(cells.dtype == pl.String and name not in cells for name, cells in columns.items())
    if unsure:
        columns = {name: cells.append(pl.Series([name])) for name, cells in columns.items()}
    return Lookup(table.source, columns, keys or list(columns)[:1], spare=unsure)


def _from_series(source: Source, series: Any, data: list[Any]) -> Lookup:
    """A pandas Series follows the rows of a frame with its index. Else an index of its own holds ids."""
    index = series.index
    in_order = not frames.has_own_index(series) or all(map(formats.is_array, data))
    if len(data) == 1 and frames.is_pandas(data[0]) and source.options.genes != "rows":
        rows = data[0].index
        if index.is_unique and len(rows) == len(index) and rows.isin(index).all():
            series = series.loc[rows]
        in_order = in_order or series.index.equals(rows)
    columns = {"label": frames.series(series)}
    return (
        Lookup(source, columns, [])
        if in_order
        else Lookup(source, {"id": frames.series(index), **columns}, ["id"])
    )


def lookup(source: Source, value: str, data: list[Any]) -> Lookup:
    """Read a file, a frame, a mapping or an array. The last two fill one column, named `value`."""
    shared = source.options  # Some of them describe only the data's files.
    source.options = replace(shared, input_format=None, genome=None, header=None, sheet=shared.labels_sheet)
    given = source.data
    if given is None and formats.detect(source) == "cls":
        return Lookup(source, {value: gct.classes(source)}, [])
    if isinstance(given, Mapping):
        ids, values = pl.Series(list(map(str, given))), frames.series(list(given.values()))
        return Lookup(source, {"id": ids, value: values}, ["id"])
    if given is None or formats.is_frame(given):
        return _from_table(formats.side_table(source))
    if frames.is_pandas(given) and hasattr(given, "index"):
        return _from_series(source, given, data)
    with source.parsing("one value for each sample"):
        if np.ndim(given) != 1:
            raise source.error(f"expected one value for each sample, but got the shape {np.shape(given)}.")
        return Lookup(source, {value: frames.series(given)}, [])
