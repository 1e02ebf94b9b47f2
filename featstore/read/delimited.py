"""CSV, TSV and their relatives: finding the separator, and the header among titles and comments."""

import re
from collections import Counter
from collections.abc import Callable

import polars as pl

from featstore.read import names, numbers, records
from featstore.read.records import Records
from featstore.read.sources import Source
from featstore.read.table import Table

_SAMPLE = 40  # rows that settle the separator and the header
_NUMBER = re.compile(r"[-+]?[\d.,]*\d(?:[eE][-+]?\d+)?")
_NO_SEPARATORS = re.compile(r'"[^"]*"|(?<=[,;])\t+')  # quoted text, and padding
_LETTERS = re.compile(r"[A-Z*-]{8,}|[a-z*-]{20,}|[ACGTUNacgtun]{4,}")


def read(source: Source) -> Table:
    separator = separator_of([line for line in source.start.split("\n") if line.strip()])
    return headed(
        source, lambda: records.split(source, source.lines(), separator), "," if separator == ";" else None
    )


def separator_of(lines: list[str]) -> str:
    """The separator that cuts the most lines into the same number of fields, or the header into one less."""
    if lines and (declared := re.fullmatch(r"sep=(.)", lines[0])):
        return declared[1]
    data = [line for line in lines if not line.startswith("#")] or lines
    bare = [_NO_SEPARATORS.sub("", line) for line in data[:_SAMPLE]]

    def agreement(separator: str) -> int:
        counts = [line.count(separator) for line in bare]
        usual = Counter(reversed(counts)).most_common(1)[0][0] if counts else 0
        return (
            sum(count > 0 and count in (usual, usual - 1) for count in counts) + counts.count(usual)
            if usual
            else 0
        )

    best = max("\t;,|", key=agreement)
    return (
        best if agreement(best) else " " if sum(" " in line.strip() for line in bare) > len(bare) / 2 else ","
    )


def _is_header(row: list[str], below: list[list[str]]) -> bool:
    """Whether `row` names the columns, and is not itself data."""
    special = (names.LABEL, names.SEQUENCE, names.ID, names.DESCRIPTION)
    columns = list(zip(row[:200], zip(*below, strict=False), strict=False))
    if not row[0] or any(
        word.fullmatch(cell) for word in special for cell, under in columns if cell and cell not in under
    ):
        return True
    numeric = [
        cell for cell, under in columns if 2 * sum(bool(_NUMBER.fullmatch(c)) for c in under) >= len(under)
    ]
    if any(cell.lower() not in numbers.MISSING and not _NUMBER.fullmatch(cell) for cell in numeric):
        return True
    if any(all(map(_LETTERS.fullmatch, [cell, *filter(None, under)])) for cell, under in columns):
        return False
    if numeric:  # Samples may be numbered 1, 2, 3.
        return (
            len(numeric) > 2
            and all(map(str.isdigit, numeric))
            and pl.Series(numeric).cast(pl.Float64).diff().eq(1).all()
        )
    return not any(cell in under for cell, under in columns)


def _start(rows: list[list[str]], width: int) -> int:
    """The first row that is no title or comment."""
    filled = max(sum(map(bool, row)) for row in rows[len(rows) // 2 :])
    for place, row in enumerate(rows[:-1]):
        fits = len(row) >= width - 1 and 2 * sum(map(bool, row)) > filled
        remark = row[0].startswith(("#", "sep="))
        if remark:
            fits = fits and len(row) == width > 1 and not _is_header(rows[place + 1], rows[place + 2 :])
        elif filled == 2 and sum(map(bool, row)) == 1:  # R's header over one column, or a title
            fits = not row[0] or (len(row) == 1 and not _is_header(rows[place + 1], rows[place + 2 :]))
        elif width == 1:
            fits = " " not in row[0] or not _is_header(rows[place + 1], rows[place + 2 :])
        if fits:
            return place
    return len(rows) - 1


def headed(source: Source, read_records: Callable[[], Records], decimal: str | None = None) -> Table:
    """The table in these records, from its header on."""
    sample: list[tuple[int, list[str]]] = []
    wanted = _SAMPLE
    for number, record in read_records():
        sample.append((number, records.cells(record)))
        wanted -= 0 if record.startswith("#") else 1 + len(record) // 20_000
        if (wanted <= 0 and len(sample) >= 8) or len(sample) > 100 * _SAMPLE:
            break
    rows = [row for _, row in sample]
    if not rows:
        raise source.error("the file is empty.")
    data = [row for row in rows if not row[0].startswith("#")] or rows
    width = Counter(map(len, data[1:] or data)).most_common(1)[0][0]
    start = _start(rows, width)
    if any(not row[0].startswith(("#", "sep=")) for row in rows[:start]):
        source.note(f"Left out the lines above line {sample[start][0]} of {source.name}, as a title.")
    header, below = rows[start], rows[start + 1 :]

    def is_empty(column: int) -> bool:
        return not any(row[column] for row in below if column < len(row))

    # R writes no name over its row names. A separator that ends only the rows looks much the same.
    short = all(len(row) == len(header) + 1 for row in below[:3]) and len(header) + 1 == width
    if short and not (header[-1] and is_empty(width - 1)):
        header = ["", *header]
    while not header[-1] and is_empty(len(header) - 1):
        header = header[:-1]
    has_header = source.options.header
    if has_header is None:
        has_header = _is_header(header, below) if below else not any(map(_LETTERS.fullmatch, header))
    first = sample[start][0] + has_header
    again = records.GAP.join(rows[start]) if has_header else None  # `cat` repeats the header.
    if not has_header:
        header = [f"column{column + 1}" for column in range(len(header))]

    def body() -> Records:
        return ((number, record) for number, record in read_records() if number >= first and record != again)

    return records.table(source, header, body, decimal, headed=has_header)
