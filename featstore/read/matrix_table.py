"""A table of numbers, with the genes in its rows or in its columns."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from featstore.core.errors import some
from featstore.core.execute import locally, run
from featstore.core.scratch import Scratch
from featstore.read import names
from featstore.read.layout import Layout, label_rows, settle
from featstore.read.parts import Measurements, Samples, named, no_ids
from featstore.read.table import Rows, Table

MOST_CELLS = 2_000_000_000  # 16 GB of scratch files


@dataclass
class _Block:
    ids: pl.Series
    values: np.ndarray
    text: list[pl.Series]  # the columns that describe the rows
    about: list[tuple[str, pl.Series]]  # the rows that describe the columns
    totals: list[str]  # the rows that sum others up
    scratch: Scratch | None = None  # keeps the file of `values` alive


def _parse(table: Table, layout: Layout, placed: tuple[int, Rows]) -> _Block:
    start, rows = placed
    ids = no_ids(len(rows)) if layout.ids is None else rows.text(layout.ids)
    values, wrong = rows.numbers(layout.values)
    about = list(range(min(layout.text_rows - start, len(rows))))
    totals = []
    if layout.genes == "rows" and table.text_rows is None:
        described = names.among(ids, names.ABOUT_SAMPLES) | ids.is_in(list(table.source.options.annotations))
        about = sorted({*about, *described.arg_true(), *label_rows(table, rows, ids, layout.values)})
        totals = ids.is_in(names.HTSEQ_TOTALS).arg_true().to_list()
    if names.TOTAL.fullmatch(ids[-1] or "") and table.text_rows is None:
        totals.append(len(ids) - 1)
    kept = np.delete(np.arange(len(rows)), about + totals)
    wrong[about + totals] = False
    if wrong.any():
        row, place = np.argwhere(wrong)[0].tolist()
        column = int(layout.values[place])
        raise table.source.error(
            f"{rows.text(column)[row]!r} is no finite number. Correct it, or write NA for a missing value. "
            "If the column holds no measurements, name it in --annotations.",
            f"{rows.place(row)}, column {column + 1} ({table.header[column]!r})",
        )
    return _Block(
        ids.gather(kept),
        values if len(kept) == len(rows) else values[kept],
        [rows.column(column).gather(kept) for column in layout.text],
        [(ids[row] or "", rows.row(row).gather(layout.values)) for row in about],
        ids.gather(totals).to_list(),
    )


def _placed(table: Table) -> Iterator[tuple[int, Rows]]:
    start = 0
    for rows in table.blocks():
        yield start, rows
        start += len(rows)


def _blocks(table: Table, layout: Layout) -> list[_Block]:
    """Every block, with its values in a mapped file once they outgrow their share of the memory."""
    blocks, cells = [], 0
    with locally():
        for block in run(partial(_parse, table, layout), _placed(table), "Reading"):
            cells += block.values.size
            if cells > MOST_CELLS:
                raise table.source.error(
                    f"a table may have {MOST_CELLS:,} values. Load it as a sparse .h5ad or 10x matrix."
                )
            block.scratch = Scratch(8 * cells)
            [block.values] = block.scratch.keep(block.values).read()
            blocks.append(block)
    return blocks


def _sample_rows(blocks: list[_Block], start: int, stop: int) -> np.ndarray:
    starts = np.cumsum([0, *(len(block.ids) for block in blocks[:-1])])
    cut = [
        block.values[max(start - at, 0) : max(stop - at, 0)] for block, at in zip(blocks, starts, strict=True)
    ]
    return np.concatenate(cut)


def _sample_columns(blocks: list[_Block], start: int, stop: int) -> np.ndarray:
    return np.concatenate([block.values[:, start:stop] for block in blocks]).T


def read(table: Table) -> Measurements:
    source, layout = table.source, settle(table)
    blocks = _blocks(table, layout)
    ids = pl.concat(block.ids for block in blocks)
    header = pl.Series([table.header[column] for column in layout.values], dtype=pl.String)
    text = {c: pl.concat(block.text[place] for block in blocks) for place, c in enumerate(layout.text)}
    dtype = np.result_type(*{block.values.dtype for block in blocks})
    if totals := [name for block in blocks for name in block.totals]:
        source.note(f"Left out rows of totals: {some(totals)}.")
    if not table.headed and len(header) > 1:
        source.note(
            f"{source.name} has no header, so its columns are numbered; --header says that it has one."
        )

    if layout.genes == "columns":
        columns = named((table.header[column], cells) for column, cells in text.items())
        label = None if layout.label not in text else list(columns)[layout.text.index(layout.label)]
        return Measurements(Samples(ids, columns, label), header, {}, partial(_sample_rows, blocks), dtype)

    # Text between the samples, such as Affymetrix calls, is about single values and not about genes.
    if len(header) and any(layout.values[0] < column < layout.values[-1] for column in text):
        extra = [column for column in text if column > layout.values[0]]
        titles = some(dict.fromkeys(table.header[column] for column in extra))
        source.note(f"Left out the columns between the samples: {titles}.")
        text = {column: cells for column, cells in text.items() if column not in extra}
    if len(header) == 1 and (not table.headed or header[0].lower() in ("count", "counts")):
        header = pl.Series([source.name])
    rows = [pair for block in blocks for pair in block.about]
    columns = named((name, cells) for name, cells in rows if name or cells.n_unique() > 1)  # Else: units.
    others = [n for n in columns if not (names.ABOUT_SAMPLES.fullmatch(n) or n in source.options.annotations)]
    only = others[0] if len(others) == 1 and table.text_rows is None else None
    samples = Samples(header, columns, next(filter(names.LABEL.fullmatch, columns), only))
    descriptions = named((table.header[column], cells) for column, cells in text.items())
    return Measurements(samples, ids, descriptions, partial(_sample_columns, blocks), dtype)
