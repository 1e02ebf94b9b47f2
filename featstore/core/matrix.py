"""Samples x features, dense or sparse, read by blocks of rows or of columns."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import scipy.sparse as sp

from featstore.core.blocks import Block, held

Values = Any  # a two-dimensional NumPy array or SciPy sparse array
BLOCK_CELLS = 1 << 21  # stored cells in a block of columns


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
