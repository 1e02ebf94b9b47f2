"""Printing rows as a table, CSV or JSON."""

import csv
import json
import math
import sys
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import islice
from typing import Any

from featstore.core.errors import log
from featstore.core.spreadsheets import as_text
from featstore.core.terminal import aligned

_SCREEN_ROWS = 1000


def _plain(value: Any) -> Any:
    """As JSON can hold it."""
    match value:
        case float() if not math.isfinite(value):
            return None
        case Decimal():
            return float(value)
        case dict():
            return {str(key): _plain(item) for key, item in value.items()}
        case list() | tuple():
            return list(map(_plain, value))
    return value


def _csv_cell(value: Any) -> Any:
    if isinstance(value, dict | list):
        return json.dumps(_plain(value), default=str, ensure_ascii=False)
    return as_text(value) if isinstance(value, str) else value


def print_rows(columns: Sequence[str], rows: Iterable[Sequence[Any]], format: str) -> None:
    if format == "csv":
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(map(as_text, columns))
        writer.writerows(map(_csv_cell, row) for row in rows)
    elif format == "json":
        keys = [name if name not in columns[:at] else f"{name}_{at}" for at, name in enumerate(columns)]
        sys.stdout.write("[")
        for at, row in enumerate(rows):
            sys.stdout.write(
                ",\n " * bool(at) + json.dumps(_plain(dict(zip(keys, row, strict=True))), default=str)
            )
        print("]")
    else:
        remaining = iter(rows)
        print(aligned(columns, list(islice(remaining, _SCREEN_ROWS if sys.stdout.isatty() else None))))
        if next(remaining, None) is not None:
            log.info(
                "These are the first %s rows. For all, use --format csv or send them to a file.", _SCREEN_ROWS
            )


def print_records(records: Sequence[dict[str, Any]], format: str) -> None:
    if records or format == "json":
        print_rows(list(records[0]) if records else [], [list(record.values()) for record in records], format)


def print_frame(frame: Any, format: str) -> None:
    print_rows(frame.columns, frame.iter_rows(), format)
