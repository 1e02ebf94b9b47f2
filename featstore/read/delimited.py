"""CSV, TSV and their relatives: finding the separator, and the header among titles and comments."""

import re
from collections import Counter
from collections.abc import Callable
from itertools import pairwise

from featstore.read import names, numbers, records
from featstore.read.records import Records
from featstore.read.sources import Source
from featstore.read.table import Table

_SAMPLE = 40  # rows that settle the separator and the header; fewer if they are long
_WIDEST = 200  # columns that are searched for signs of a header
_REMARKS = ("#", "sep=")
_NO_SEPARATORS = re.compile(r'"[^"]*"|(?<=[,;])\t+')  # quoted text, and padding
_NUMBER = re.compile(r"[-+]?[0-9.,]*[0-9](?:[eE][-+]?[0-9]+)?")
_LETTERS = re.compile(r"[A-Z*-]{8,}|[a-z*-]{20,}|[ACGTUNacgtun]{4,}")
_SPECIAL = (names.LABEL, names.SEQUENCE, names.ID, names.DESCRIPTION)

Row = list[str]


def read(source: Source) -> Table:
    separator = _separator([line for line in source.start.split("\n") if line.strip()])
    return headed(source, lambda: records.split(source, source.lines(), separator), separator == ";")


def _separator(lines: list[str]) -> str:
    """The separator that cuts the most lines into the same number of fields, or into one less."""
    if lines and (declared := re.fullmatch(r"sep=(.)", lines[0])):
        return declared[1]
    data = [line for line in lines if not line.startswith("#")]
    bare = [_NO_SEPARATORS.sub("", line) for line in (data if len(data) > 1 else lines)[:_SAMPLE]]

    def agreement(separator: str) -> int:
        counts = Counter(line.count(separator) for line in reversed(bare))
        usual = max(counts, key=counts.__getitem__, default=0)
        return 2 * counts[usual] + counts[usual - 1] * (usual > 1) if usual else 0

    best = max("\t;,|", key=agreement)
    spaced = 2 * sum(" " in line.strip() for line in bare) > len(bare)
    return best if agreement(best) else " " if spaced else "\t"


def _is_header(row: Row, below: list[Row]) -> bool:
    """Whether `row` names the columns, and is not itself data."""
    below = [other for other in below if other != row]
    columns = list(zip(row[:_WIDEST], zip(*below, strict=False), strict=False))
    fresh = [cell for cell, under in columns if cell and cell not in under]
    if not row[0] or any(word.fullmatch(cell) for word in _SPECIAL for cell in fresh):
        return True
    if not below:
        return not any(map(_LETTERS.fullmatch, row))
    form, *forms = (re.sub("[0-9]+", "0", other[0]) for other in (row, *below))
    if "0" in form and 2 * forms.count(form) > len(forms):  # S1 over S2 and S3
        return False
    numeric = [cell for cell, under in columns if 2 * len([*filter(_NUMBER.fullmatch, under)]) >= len(under)]
    if any(cell.lower() not in numbers.MISSING and not _NUMBER.fullmatch(cell) for cell in numeric):
        return True
    if any(all(map(_LETTERS.fullmatch, [cell, *filter(None, under)])) for cell, under in columns):
        return False
    if len(numeric) > 2 and all(map(str.isdecimal, numeric)):  # Samples may be numbered 1, 2, 3.
        return all(float(second) - float(first) == 1 for first, second in pairwise(numeric))
    return not numeric and len(fresh) == len(columns)


def _outranks(row: Row, cells: int) -> bool:
    """Whether `row` is plainly the header, so that a row of so many `cells` above it is not."""
    starts = bool(names.ID.fullmatch(row[0]) or names.SEQUENCE.fullmatch(row[0]))
    return starts and sum(map(bool, row)) > cells and not any(map(_NUMBER.fullmatch, row))


def _start(rows: list[Row], width: int) -> int:
    """The first row that is no title or comment."""
    filled = max(sum(map(bool, row)) for row in rows[len(rows) // 2 :])
    for place, row in enumerate(rows[:-1]):
        cells = sum(map(bool, row))
        if row[0].startswith(_REMARKS):
            fits = len(row) == width and cells > 1 and not _is_header(rows[place + 1], rows[place + 2 :])
        elif cells == 1 and filled <= 2:  # One cell may be a title, or R's header over one column.
            above_header = any(word.fullmatch(cell) for word in _SPECIAL for cell in rows[place + 1] if cell)
            fits = not row[0] or not (" " in row[0] or above_header)
        else:
            fits = len(row) >= width - 1 and 2 * cells > filled and not _outranks(rows[place + 1], cells)
        if fits:
            return place
    return len(rows) - 1


def _sample(source: Source, first: Records) -> tuple[list[int], list[Row]]:
    lines, rows, size = [], [], 0.0
    for number, record in first:
        lines.append(number)
        rows.append(records.cells(record))
        size += 0.01 if record.startswith("#") else min(1 + len(record) / 2000, _SAMPLE / 8)
        if size >= _SAMPLE:
            break
    if not rows:
        raise source.error("the file is empty.")
    return lines, rows


def _whole_header(header: Row, below: list[Row], width: int) -> Row:
    """With a name for R's row names, and none for the empty columns that trailing separators make."""

    def is_empty(column: int) -> bool:
        return not any(row[column] for row in below if column < len(row))

    short = len(header) + 1 == width and all(len(row) == width for row in below[:3])
    if short and not (header[-1] and is_empty(width - 1)):
        header = ["", *header]
    while len(header) > 1 and not header[-1] and is_empty(len(header) - 1):
        header = header[:-1]
    return header


def headed(source: Source, every: Callable[[], Records], semicolons: bool = False) -> Table:
    """The table in these records, from its header on."""
    lines, rows = _sample(source, every())
    data = [row for row in rows if not row[0].startswith("#")] or rows
    width = Counter(map(len, data[1:] or data)).most_common(1)[0][0]
    start = _start(rows, width)
    if any(not row[0].startswith(_REMARKS) for row in rows[:start]):
        source.note(f"Left out the title above line {lines[start]} of {source.name}.")
    header = _whole_header(rows[start], rows[start + 1 :], width)
    has_header = source.options.header
    if has_header is None:
        has_header = _is_header(header, rows[start + 1 :]) or (len(header) > 2 and source.known.fill(header))
    first = lines[start] + has_header
    again = records.GAP.join(rows[start]) if has_header else None  # `cat` repeats the header.
    if not has_header:
        header = [f"column{column + 1}" for column in range(len(header))]

    def body() -> Records:
        return ((number, record) for number, record in every() if number >= first and record != again)

    return records.table(source, header, body, semicolons, headed=has_header)
