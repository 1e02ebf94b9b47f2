"""Rows as plain, aligned text."""

import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def cell(value: Any) -> str:
    match value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case float():
            return f"{value:.4g}" if abs(value) < 1000 else f"{value:.1f}"
        case dict():
            return ", ".join(f"{cell(key)}={cell(item)}" for key, item in value.items())
        case list() | tuple():
            return ", ".join(map(cell, value))
    return printable(str(value))


def aligned(columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    """Numbers go right and text left. Nothing is cut or wrapped."""
    texts = [list(map(cell, row)) for row in [columns, *rows]]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    numeric = [any(type(row[at]) in (int, float, Decimal) for row in rows) for at in range(len(columns))]
    texts.insert(1, ["-" * width for width in widths])
    layout = "  ".join(
        f"{{:{'>' if right else '<'}{width}}}" for width, right in zip(widths, numeric, strict=True)
    )
    return "\n".join(layout.format(*row).rstrip() for row in texts)
