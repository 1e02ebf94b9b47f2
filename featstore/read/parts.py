"""The forms that data takes on its way: as a format's module gives it, and as a finished batch."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np
import polars as pl
import pyarrow as pa

from featstore.core.matrix import Values

Columns = dict[str, pl.Series]


@dataclass(frozen=True)
class Samples:
    """Samples as the file has them, before their labels and ids are settled."""

    ids: pl.Series  # text; null where the file gives none
    columns: Columns = field(default_factory=dict)  # annotations, perhaps with the labels among them
    label: str | None = None  # the column that the file marks as its labels
    sequences: pa.LargeStringArray | None = None
    headers: pl.Series | None = None  # what --label-pattern searches, in place of the ids


@dataclass(frozen=True)
class Measurements:
    """A matrix, whose values are read when they are asked for."""

    samples: Samples
    features: pl.Series
    descriptions: Columns  # of the features
    rows: Callable[[int, int], Values]  # the samples from a start to a stop
    dtype: np.dtype
    stored: int | None = None  # how many values a sparse matrix holds


@dataclass(frozen=True)
class Batch:
    samples: pa.Table  # `id`, `label`, the annotations, and last `sequence` if there is one
    values: Values = None  # samples x features, with NaN for a missing value


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def no_ids(count: int) -> pl.Series:
    return pl.repeat(None, count, dtype=pl.String, eager=True)


def as_text(column: pl.Series) -> pl.Series:
    """Trimmed text, with null for an empty cell."""
    if column.dtype.is_float():
        column = column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")  # pandas: integers with gaps
    elif column.dtype.is_nested():
        column = pl.Series([str(value) for value in column.to_list()], dtype=pl.String)
    return column.cast(pl.String).str.strip_chars().replace("", None)


def distinct(names: Iterable[str], mark: str = "#", key: Callable[[str], str] = str) -> list[str]:
    """Number the repeats of a name, passing over numbers that are taken.

    >>> distinct(["a", "a", "a#2"])
    ['a', 'a#3', 'a#2']
    """
    names = list(names)
    taken = set(map(key, names))
    if len(taken) == len(names):
        return names
    last: dict[str, int] = {}
    for place, name in enumerate(names):
        number = last.get(key(name), 0) + 1
        if number > 1:
            while key(f"{name}{mark}{number}") in taken:
                number += 1
            names[place] = f"{name}{mark}{number}"
            taken.add(key(names[place]))
        last[key(name)] = number
    return names


def named(pairs: Iterable[tuple[str, pl.Series]], reserved: Iterable[str] = ()) -> Columns:
    """Columns under names that differ from each other, and from `reserved`, even in SQL's eyes."""
    pairs, reserved = list(pairs), list(reserved)
    names = distinct([*reserved, *(name or "unnamed" for name, _ in pairs)], "_", str.lower)
    return {name: column for name, (_, column) in zip(names[len(reserved) :], pairs, strict=True)}
