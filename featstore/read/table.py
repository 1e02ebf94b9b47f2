"""A table of any format, as blocks of rows, before anything is known of what its columns mean."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from featstore.core.errors import unknown
from featstore.read.parts import as_text
from featstore.read.sources import Source


class Rows(ABC):
    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def column(self, column: int) -> pl.Series:
        """One column, in the type that the file gives it."""

    @abstractmethod
    def row(self, row: int) -> pl.Series:
        """One row, as text."""

    @abstractmethod
    def numbers(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """These columns' values, and a mask of the cells that are neither number nor missing."""

    @abstractmethod
    def place(self, row: int) -> str:
        """Where the user finds this row."""

    def text(self, column: int) -> pl.Series:
        return as_text(self.column(column))


@dataclass(frozen=True)
class Table:
    source: Source
    header: list[str]
    head: Rows  # the first block
    blocks: Callable[[], Iterator[Rows]]  # Each call starts again, with the head.
    headed: bool = True  # If not, the names in `header` are made up.
    # What the format itself settles:
    genes: str | None = None
    ids: int | None = None
    label: int | None = None
    text_columns: frozenset[int] | None = None
    text_rows: int | None = None

    @cached_property
    def census(self) -> tuple[np.ndarray, np.ndarray]:
        """Masks of the head's cells that hold numbers, and that hold words."""
        values, wrong = self.head.numbers(np.arange(len(self.header)))
        return ~np.isnan(values), wrong & np.isnan(values)

    @cached_property
    def is_text(self) -> np.ndarray:
        """For each column, whether it holds words, with at most a stray number among them."""
        numbers, words = (mask.sum(axis=0) for mask in self.census)
        return words > 9 * numbers

    def matching(self, pattern: re.Pattern[str]) -> list[int]:
        return [column for column, name in enumerate(self.header) if pattern.fullmatch(name)]

    def find(self, name: str) -> int:
        """The column that an option names."""
        if name not in self.header:
            raise self.source.error(str(unknown("column", name, self.header)))
        return self.header.index(name)

    def variety(self, column: int) -> float:
        """The share of distinct values in the head of a column: 1 for ids, little for labels."""
        return self.head.text(column).drop_nulls().n_unique() / len(self.head)
