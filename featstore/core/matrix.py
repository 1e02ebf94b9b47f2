"""Samples x features, dense or sparse, read by blocks of rows or of columns."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from featstore.core.blocks import Block, held
from featstore.core.errors import FeatstoreError

Values = Any  # a two-dimensional NumPy array or SciPy sparse array
BLOCK_CELLS = 1 << 21  # stored cells in a block of columns


def stacked(parts: Sequence[Values], axis: int = 0, layout: str = "csr") -> Values:
    """Blocks of samples, or with `axis=1` of columns, as one. Several sparse ones take this `layout`."""
    if len(parts) == 1:
        return parts[0]
    if sp.issparse(parts[0]):
        return (sp.hstack if axis else sp.vstack)(parts, format=layout)
    return np.concatenate(parts, axis)


def row_spans(values: Values, cells: int) -> list[slice]:
    """Runs of at least 64 samples, with about this many stored cells each."""
    samples = values.shape[0]
    step = max(64, cells * samples // max(values.size, 1))
    return [slice(start, start + step) for start in range(0, max(samples, 1), step)]


def row_slices(values: Values, cells: int) -> Iterator[Values]:
    """The values in those runs. A single one is no copy."""
    spans = row_spans(values, cells)
    return (values if len(spans) == 1 else values[span] for span in spans)


def dense(values: Values) -> np.ndarray:
    return values.toarray() if sp.issparse(values) else values


class Matrix(ABC):
    """Missing values are NaN. Blocks depend on the data alone, never on the number of threads."""

    shape: tuple[int, int]
    names: np.ndarray | None  # of the columns, if they have any
    sparse: bool
    dtype: np.dtype
    cells: int  # how many values are stored

    @abstractmethod
    def row_blocks(self) -> list[Block[Values]]:
        """Blocks of samples, each with every column."""

    @abstractmethod
    def column_blocks(self) -> list[Block[Values]]:
        """Blocks of columns, each with every sample. Sparse ones are CSC."""

    @abstractmethod
    def take(self, columns: np.ndarray) -> Values:
        """These columns, in this order, in memory."""

    @abstractmethod
    def load(self) -> Values:
        """Everything, in memory."""

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> "Matrix":
        """The rows at these positions or under this mask, in memory."""
        return HeldMatrix(self.load()[rows], self.names)


class HeldMatrix(Matrix):
    """A matrix that is already in memory."""

    def __init__(self, values: Values, names: np.ndarray | None = None) -> None:
        self.values, self.names = values, names
        self.shape, self.dtype, self.sparse = values.shape, values.dtype, sp.issparse(values)
        self.cells = values.nnz if self.sparse else values.size

    def row_blocks(self) -> list[Block[Values]]:
        return [held(0, len(self), self.values)]

    def column_blocks(self) -> list[Block[Values]]:
        values = sp.csc_array(self.values) if self.sparse else self.values
        columns = self.shape[1]
        step = max(1, BLOCK_CELLS * columns // max(self.cells, 1))
        return [
            held(start, min(start + step, columns), values[:, start : start + step])
            for start in range(0, columns, step)
        ]

    def take(self, columns: np.ndarray) -> Values:
        return self.values[:, columns]

    def load(self) -> Values:
        return self.values


def as_matrix(X: Any) -> Matrix:
    """Any table of numbers as a `Matrix`: NumPy, SciPy, pandas, Polars, Arrow or nested lists.

    Nulls become NaN and columns keep their names. Arrays keep their type and are not copied.
    """
    if isinstance(X, Matrix):
        return X
    from sklearn.utils import check_array

    columns = X.column_names if hasattr(X, "column_names") else getattr(X, "columns", None)
    names = None if columns is None else np.array([str(name) for name in columns])
    try:
        values = check_array(X, accept_sparse=("csr", "csc"), ensure_all_finite="allow-nan", input_name="X")
        if values.dtype == object:  # Lists with None in them.
            values = check_array(values, ensure_all_finite="allow-nan", input_name="X")
    except ValueError as error:
        raise FeatstoreError(f"X must be a table of numbers, with a row for each sample. {error}") from None
    if sp.issparse(values):
        values = sp.csr_array(values) if values.format == "csr" else sp.csc_array(values)
        if not values.has_canonical_format:
            values = values.copy()
            values.sum_duplicates()
    return HeldMatrix(values, names)
