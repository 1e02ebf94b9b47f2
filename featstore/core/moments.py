"""Each column's count, mean and variance in each class, and the effect sizes that follow from them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from featstore.core.compiled import kernel
from featstore.core.execute import run
from featstore.core.matrix import Matrix, Values
from featstore.core.presence import Presence


class Cells(NamedTuple):
    """A block's stored values, column after column: one layout, so one kernel, for dense and sparse."""

    values: np.ndarray  # float64; may be the block's own, so never written to
    rows: np.ndarray  # int32
    starts: np.ndarray  # int64: where each column begins, and where the last ends


def by_column(block: Values) -> Cells:
    n, width = block.shape
    if sp.issparse(block):
        block = block.tocsc()
        values, rows, starts = block.data, block.indices, block.indptr
    else:
        values, rows, starts = block.T, np.tile(np.arange(n, dtype=np.int32), width), np.arange(width + 1) * n
    return Cells(
        np.require(values, np.float64, ["C", "W"]).ravel(),
        np.require(rows, np.int32, ["C", "W"]),
        np.require(starts, np.int64, ["C", "W"]),
    )


def ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """`above / below`, and 0 where `below` is 0."""
    return above / np.where(below == 0, np.inf, below)


@dataclass(frozen=True)
class Moments:
    """Arrays of columns x classes, in `numpy.unique` order. A class with no values has mean 0."""

    count: np.ndarray  # values that are not missing
    mean: np.ndarray  # exact where a class has one distinct value, so `squares` is then exactly 0
    squares: np.ndarray  # summed squared deviations from the class's mean

    def __getitem__(self, columns: np.ndarray) -> "Moments":
        return Moments(self.count[columns], self.mean[columns], self.squares[columns])

    @property
    def variance(self) -> np.ndarray:
        """The sample variance in each class; 0 with fewer than two values."""
        return self.squares / np.maximum(self.count - 1, 1)

    @cached_property
    def overall_mean(self) -> np.ndarray:
        """Each column's mean. It is exact for a constant column."""
        anchor = np.where(self.count > 0, self.mean, -np.inf).max(axis=1)
        anchor[np.isinf(anchor)] = 0
        return anchor + ratio(
            (self.count * (self.mean - anchor[:, None])).sum(axis=1), self.count.sum(axis=1)
        )

    @cached_property
    def offsets(self) -> np.ndarray:
        """Each class's summed deviations from the overall mean."""
        return self.count * (self.mean - self.overall_mean[:, None])

    @property
    def within(self) -> np.ndarray:
        """Each column's sum of squares within classes."""
        return self.squares.sum(axis=1)

    @property
    def between(self) -> np.ndarray:
        """Each column's sum of squares between classes."""
        return ratio(self.offsets**2, self.count).sum(axis=1)

    @property
    def effects(self) -> np.ndarray:
        """Cohen's d of each class against the rest, over the deviation pooled within all classes.

        It is 0 for a constant column, and infinite for one that differs only between classes.
        """
        n = self.count.sum(axis=1, keepdims=True)
        difference = ratio(self.offsets * n, self.count * (n - self.count))
        deviation = np.sqrt(self.within / np.maximum(n[:, 0] - (self.count > 0).sum(axis=1), 1))
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(difference == 0, 0.0, difference / deviation[:, None])

    @property
    def effect(self) -> np.ndarray:
        """Each column's standardised effect size: the largest of `effects`, ignoring the sign."""
        return np.abs(self.effects).max(axis=1)


@kernel
def _accumulate(
    values: np.ndarray,
    rows: np.ndarray,
    starts: np.ndarray,
    labels: np.ndarray,
    sizes: np.ndarray,
    out: np.ndarray,
) -> None:
    """The corrected two-pass algorithm. Zeros add nothing to its sums and are accounted for at the end,
    so dense and sparse columns agree to the last bit.
    """
    k = len(sizes)
    count, zeros, mean, residue, squares = np.empty(k), np.empty(k), np.empty(k), np.empty(k), np.empty(k)
    for column in range(len(starts) - 1):
        own, at = values[starts[column] : starts[column + 1]], rows[starts[column] : starts[column + 1]]
        for c in range(k):
            count[c], mean[c], residue[c], squares[c] = sizes[c], 0, 0, 0
        for i in range(len(own)):
            c = labels[np.uint32(at[i])]
            if np.isnan(own[i]):
                count[c] -= 1
            else:
                mean[c] += own[i]
        for c in range(k):
            mean[c] /= max(count[c], 1)
            zeros[c] = count[c]
        for i in range(len(own)):
            if not np.isnan(own[i]):
                c, nonzero = labels[np.uint32(at[i])], np.float64(own[i] != 0)
                deviation = (own[i] - mean[c]) * nonzero
                zeros[c] -= nonzero
                residue[c] += deviation
                squares[c] += deviation**2
        for c in range(k):
            error = (residue[c] - zeros[c] * mean[c]) / max(count[c], 1)
            total, spurious = squares[c] + zeros[c] * mean[c] ** 2, count[c] * error**2
            out[0, c, column] = count[c]
            out[1, c, column] = mean[c] + error
            out[2, c, column] = 0 if total <= spurious * (1 + 1e-8) else total - spurious


def of_cells(cells: Cells, labels: np.ndarray) -> Moments:
    """The moments of a block. `labels` number the classes from 0."""
    sizes = np.bincount(labels)
    # Classes vary slowest in memory, which makes NumPy's sums over them several times quicker.
    out = np.empty((3, len(sizes), len(cells.starts) - 1))
    _accumulate(*cells, labels.astype(np.uint32), sizes, out)
    return Moments(*out.transpose(0, 2, 1))


def of_counts(counts: np.ndarray, sizes: np.ndarray) -> Moments:
    """The moments of 0/1 columns, from their ones in each class and the classes' sizes."""
    ones = np.asfortranarray(counts, np.float64)
    mean = ones / sizes
    return Moments(np.full_like(ones, sizes), mean, ones * (1 - mean))


def joined(parts: Sequence[Moments]) -> Moments:
    """The moments of consecutive blocks of columns."""
    return Moments(*(np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(Moments)))


def moments(X: Matrix | Presence, y: np.ndarray) -> Moments:
    """The moments of every column, leaving out missing values. Reads a block of columns at a time."""
    _, labels, sizes = np.unique(y, return_inverse=True, return_counts=True)
    if isinstance(X, Presence):
        return of_counts(X.counts, sizes)
    parts = run(lambda block: of_cells(by_column(block.read()), labels), X.column_blocks(), "Class means")
    return joined(list(parts))
