"""Text to numbers. No sniffer chooses a type: a cell is a number, missing, or wrong."""

import numpy as np
import polars as pl

MISSING = ["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?"]
_POINT = r"^[-+]?(?:(?:\d+|[1-9]\d{0,2}(?:,\d{3})+)(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?$"
_COMMA = r"^[-+]?(?:(?:\d+|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d*)?|,\d+)(?:[eE][-+]?\d+)?$"
_TYPESET = {"\N{MINUS SIGN}": "-", "\N{NO-BREAK SPACE}": "", "\N{NARROW NO-BREAK SPACE}": ""}
# Not 007, 1e5 or 20 digits: those may be names, which a number would not give back.
_INTEGER = r"^(?:0|-?[1-9][0-9]{0,14})$"
_DECIMAL = r"^-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?(?:[eE][-+][0-9]{1,2})?$"


def are_codes(cells: pl.Series) -> bool:
    """Whether there are names such as 007 and 2310009E13 here, which only pass for numbers."""
    return cells.str.contains(r"^(?:0\d+|\d+[eE]\d+)$").any()


def _plain(cells: pl.Series) -> pl.Series:
    return cells.str.strip_chars().str.replace_many(_TYPESET)


def is_missing(cells: pl.Series) -> pl.Series:
    return cells.str.to_lowercase().is_in(MISSING).fill_null(True)


def parse(cells: pl.Series, decimal: str | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The values, with NaN where there is none, and a mask of the cells that are neither number nor missing.

    Thousands may be grouped only once the `decimal` mark is known.
    """
    plain = cells.clear(len(cells)) if decimal == "," else cells
    numbers = plain.cast(pl.Float64, strict=False)
    values = numbers.to_numpy(writable=True)
    wrong = np.isinf(values)
    if numbers.null_count():
        again = numbers.is_null().arg_true().to_numpy()
        text = _plain(cells.gather(again))
        missing = is_missing(text).to_numpy()
        if decimal:
            pattern, thousands = (_POINT, ",") if decimal == "." else (_COMMA, ".")
            text = text.str.extract(pattern, 0).str.replace_many([thousands, decimal], ["", "."])
        values[again] = text.cast(pl.Float64, strict=False).to_numpy()
        wrong[again] = ~np.isfinite(values[again]) & ~missing
    return values, wrong


def decimal_mark(cells: pl.Series, semicolons: bool) -> tuple[str | None, int | None]:
    """The mark that these cells show; or else the place of a cell, such as 1,234, that fits either.

    Where `semicolons` separate the cells, a comma is decimal, and 1.234 among whole numbers is in doubt.
    """
    cells = _plain(cells)
    point, comma = cells.str.contains(_POINT), cells.str.contains(_COMMA)
    points, commas = int((point & ~comma).sum()), int((comma & ~point).sum())
    if points or commas:
        return "." if points >= commas else ",", None
    unclear = (point & cells.str.contains(",", literal=True)).arg_true()
    if semicolons:
        if len(unclear):
            return ",", None
        unclear = (point & cells.str.contains(".", literal=True)).arg_true()
        if 2 * len(unclear) > point.sum():
            return ".", None
    return None, next(iter(unclear), None)


def with_points(column: pl.Series) -> pl.Series:
    """An annotation of numbers with decimal commas, as it would be with points. Other text stays as it is."""
    if not (column.str.contains(r"^-?\d+(?:,\d+)?$") | is_missing(column)).all():
        return column
    return column.str.replace(",", ".", literal=True)


def narrowest(column: pl.Series) -> pl.DataType:
    """The type for an annotation: a number where that loses nothing, and Null where nothing tells."""
    if column.dtype != pl.String:
        return column.dtype
    if not column.head(100).drop_nulls().str.contains(r"^(?:[-\d]|.{0,4}$)").all():
        return pl.String()  # Spares most text the checks below.
    present = column.filter(~is_missing(column))
    if present.is_empty():
        return pl.Null()
    if present.str.contains(_INTEGER).all():
        return pl.Int64()
    if present.str.contains(_DECIMAL).all() and present.cast(pl.Float64).n_unique() == present.n_unique():
        return pl.Float64()
    return pl.String()


def looks_like_classes(cells: pl.Series) -> bool:
    """Whether cells named `label` are labels, and not the values of a gene with that name."""
    values, wrong = parse(cells)
    values = values[~np.isnan(values)]
    kinds = set(values.tolist())
    few = len(kinds) <= 0.75 * len(values) or kinds <= {-1, 0, 1}
    return bool(wrong.any() or (few and (values % 1 == 0).all()))
