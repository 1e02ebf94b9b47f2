"""Lines of separated text to rows of cells. Every text table, and Excel, is read through here.

A record is one row's cells joined by a zero byte, which no text holds. A block of records is split
and cast as one long column, so a table of 20,000 columns costs no more than one of 20,000 rows.
"""

import csv
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from featstore.read import numbers
from featstore.read.parts import as_text
from featstore.read.sources import CHUNK, Source
from featstore.read.table import Rows, Table

GAP = "\0"
_FEWEST_ROWS = 32  # of a wide block, since the first must show what each column holds
Records = Iterator[tuple[int, str]]  # each after its line number
csv.field_size_limit(2**31 - 1)  # A cell may hold a chromosome.


def cells(record: str) -> list[str]:
    return [cell.strip() for cell in record.split(GAP)]


def split(source: Source, lines: Records, separator: str, quote: str = '"', **dialect: Any) -> Records:
    """The records in these lines, without the empty ones. A quoted cell may run over several lines."""
    for number, line in lines:
        if separator == " ":
            line = line.replace("\t", " ").strip()
        if quote in line:
            rest = (text + "\n" for _, text in chain([(number, line.rstrip(" "))], lines))
            reader = csv.reader(
                rest, delimiter=separator, quotechar=quote, skipinitialspace=True, strict=True, **dialect
            )
            try:
                record = GAP.join(next(reader))
            except csv.Error as error:
                if reader.line_num > 1 or "end of data" in str(error):
                    raise source.error("a quote opens here and does not close.", f"line {number}") from None
                # Text follows the closing quote, as in `"heat shock" protein` or `"a" ,`.
                loose = csv.reader([line], delimiter=separator, quotechar=quote, skipinitialspace=True)
                record = GAP.join(next(loose))
        else:
            record = GAP.join(line.split()) if separator == " " else line.replace(separator, GAP)
        if record.strip(GAP + " \t"):
            yield number, record


@dataclass
class TextRows(Rows):
    source: Source
    lines: list[int]
    records: list[str]
    width: int
    decimal: str | None
    _cells: pl.Series | None = None

    @property
    def cells(self) -> pl.Series:
        """Row after row. Not a `cached_property`, which before Python 3.12 lets one thread in at a time."""
        if self._cells is None:
            rows = pl.Series(self.records, dtype=pl.String).str.split(GAP)
            uneven = (rows.list.len() != self.width).arg_true()
            for row in uneven:
                self._check_width(row)
            self._cells = (rows.list.head(self.width) if len(uneven) else rows).explode()
        return self._cells

    def _check_width(self, row: int) -> None:
        """Only empty fields may follow the last column."""
        fields = self.records[row].split(GAP)
        if len(fields) < self.width or "".join(fields[self.width :]).strip():
            raise self.source.error(
                f"expected {self.width:,} fields but found {len(fields):,}.", self.place(row)
            )

    def __len__(self) -> int:
        return len(self.lines)

    def text(self, column: int) -> pl.Series:
        return as_text(self.cells.gather(np.arange(len(self)) * self.width + column))

    def column(self, column: int) -> pl.Series:
        return numbers.with_points(self.text(column)) if self.decimal == "," else self.text(column)

    def row(self, row: int) -> pl.Series:
        return as_text(self.cells.slice(row * self.width, self.width))

    def numbers(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values, wrong = numbers.parse(self.cells, self.decimal)
        return values.reshape(-1, self.width).take(columns, 1), wrong.reshape(-1, self.width).take(columns, 1)

    def place(self, row: int) -> str:
        return f"line {self.lines[row]}"


def blocks(source: Source, records: Records, width: int, decimal: str | None = None) -> Iterator[TextRows]:
    block, size = TextRows(source, [], [], width, decimal), 0
    for number, record in records:
        if record.startswith("#") and record.count(GAP) < width // 2:  # With more fields, `#` starts an id.
            continue
        block.lines.append(number)
        block.records.append(record)
        size += len(record) + 32  # Short lines cost more as objects than as letters.
        if size >= CHUNK and len(block) >= min(width, _FEWEST_ROWS):
            yield block
            block, size = TextRows(source, [], [], width, decimal), 0
    if block.lines:
        yield block


def table(
    source: Source, header: list[str], records: Callable[[], Records], semicolons: bool = False, **known: Any
) -> Table:
    """The table whose rows are `records`. `known` is what its format settles."""
    head = next(blocks(source, records(), len(header)), None)
    if head is None:
        raise source.error("the table has no rows of data.")
    mark: str | None = source.options.decimal
    if not mark and (semicolons or any("," in record for record in head.records)):
        mark, unclear = numbers.decimal_mark(head.cells, semicolons)
        if unclear is not None:
            raise source.error(
                f"{head.cells[unclear].strip()!r} may have a decimal mark or a thousands separator. "
                "Name the decimal mark: --decimal , or --decimal .",
                head.place(unclear // len(header)),
            )
    if mark == ",":
        source.note(f"Read {source.name} with decimal commas.")
    head.decimal = mark
    return Table(source, header, head, lambda: blocks(source, records(), len(header), mark), **known)
