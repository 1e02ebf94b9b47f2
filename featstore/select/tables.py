"""Scores of contingency tables. Every information score in the package goes through `information`."""

from functools import lru_cache

import numpy as np
from scipy.special import xlogy

from featstore.core.compiled import kernel


@lru_cache(maxsize=1)
def xlogx(n: int) -> np.ndarray:
    """`i * log2(i)` for every count up to `n`, so that no inner loop takes a logarithm."""
    counts = np.arange(n + 1.0)
    return xlogy(counts, counts) / np.log(2)


@kernel
def information(table: np.ndarray, height: int, width: int, logs: np.ndarray) -> tuple[float, float, float]:
    """Mutual information of `table[:height, :width]`, and the entropies of its rows and columns, in bits.

    `logs` is `xlogx` of at least the table's total.
    """
    n, cells, rows, columns = 0, 0.0, 0.0, 0.0
    for i in range(height):
        total = 0
        for j in range(width):
            total += table[i, j]
            cells += logs[table[i, j]]
        rows += logs[total]
        n += total
    for j in range(width):
        total = 0
        for i in range(height):
            total += table[i, j]
        columns += logs[total]
    whole = logs[n]
    return max(whole - rows - columns + cells, 0.0) / n, (whole - rows) / n, (whole - columns) / n


@kernel
def _information_of_each(tables: np.ndarray, starts: np.ndarray, logs: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(starts) - 1):
        out[0, i], out[1, i], out[2, i] = information(
            tables[starts[i] :], starts[i + 1] - starts[i], tables.shape[1], logs
        )


def class_information(tables: np.ndarray, starts: np.ndarray, n: int) -> np.ndarray:
    """The three results of `information`, a row each, for bin-by-class tables stacked at `starts`."""
    out = np.empty((3, len(starts) - 1))
    _information_of_each(tables, starts, xlogx(n), out)
    return out


def chi_squared(tables: np.ndarray, starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Pearson's statistic, uncorrected, for bin-by-class tables stacked at `starts`."""
    expected = np.outer(tables.sum(axis=1), sizes / sizes.sum())
    return np.add.reduceat(((tables - expected) ** 2 / expected).sum(axis=1), starts[:-1])
