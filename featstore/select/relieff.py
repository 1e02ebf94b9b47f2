"""Kononenko's ReliefF: columns that differ between near neighbours of different classes, not of the same."""

from functools import partial
from typing import ClassVar

import numpy as np
import scipy.sparse as sp

from featstore.core.blocks import Block
from featstore.core.compiled import kernel
from featstore.core.execute import run
from featstore.core.matrix import HeldMatrix, Matrix, Values
from featstore.core.moments import Cells, by_column, ratio
from featstore.core.presence import Presence
from featstore.select.base import COUNT, SEED, Ranker
from featstore.select.subsample import subsample
from featstore.select.survey import Survey, survey

_PANEL = 256  # columns whose values, for every sample, stay in the cache
_DIFFERENCES = 1 << 17  # computed at once


def _scaled(block: Values) -> Values:
    """Each column over its range. Dense ones also start from 0, which keeps a large mean out of the sums."""
    block = block.astype(np.float64, copy=False)
    low, high = block.min(axis=0), block.max(axis=0)
    if sp.issparse(block):
        return block @ sp.diags_array(ratio(np.ones(1), (high - low).toarray()))
    return (block - low) * ratio(np.ones(1), high - low)


@kernel(fastmath=True)
def _add_dense_overlaps(x: np.ndarray, out: np.ndarray) -> None:
    """Two samples by four at a time, so that each value is loaded once for several pairs."""
    last = len(x) - 1
    for i in range(0, len(x), 2):
        p, q = x[i], x[min(i + 1, last)]
        for j in range(i, len(x), 4):
            a, b, c, d = x[j], x[min(j + 1, last)], x[min(j + 2, last)], x[min(j + 3, last)]
            pa = pb = pc = pd = qa = qb = qc = qd = 0.0
            for f in range(len(p)):
                pa += min(p[f], a[f])
                pb += min(p[f], b[f])
                pc += min(p[f], c[f])
                pd += min(p[f], d[f])
                qa += min(q[f], a[f])
                qb += min(q[f], b[f])
                qc += min(q[f], c[f])
                qd += min(q[f], d[f])
            for at, (above, below) in enumerate(((pa, qa), (pb, qb), (pc, qc), (pd, qd))):
                out[i, j + at] += above
                out[i + 1, j + at] += below


@kernel
def _add_sparse_overlaps(cells: Cells, out: np.ndarray) -> None:
    for column in range(len(cells.starts) - 1):
        stop = cells.starts[column + 1]
        for i in range(cells.starts[column], stop):
            a, row = cells.values[i], out[cells.rows[i]]
            for j in range(i, stop):
                b = cells.values[j]
                row[cells.rows[j]] += (abs(a) + abs(b) - abs(a - b)) / 2


def _overlaps(block: Block[Values]) -> np.ndarray:
    """The upper triangle of `(|a| + |b| - |a - b|) / 2`, summed over columns, for each pair of samples.

    It is 0 where either value is 0, so sparse columns are cheap, and `min(a, b)` where neither is negative.
    """
    values = block.read()
    n = values.shape[0]
    out = np.zeros((n + 1, n + 3))  # The dense kernel's last steps overhang.
    if sp.issparse(values):
        _add_sparse_overlaps(by_column(_scaled(values).tocsc().sorted_indices()), out)
    else:
        for start in range(0, values.shape[1], _PANEL):
            _add_dense_overlaps(np.ascontiguousarray(_scaled(values[:, start : start + _PANEL])), out)
    return out[:n, :n]


def _distances(blocks: list[Block[Values]]) -> np.ndarray:
    parts = run(_overlaps, blocks, "Finding neighbours")
    overlaps = np.triu(sum(parts, next(parts)))
    lengths = overlaps.diagonal()
    distances = lengths[:, None] + lengths - 2 * (overlaps + overlaps.T)
    np.fill_diagonal(distances, np.inf)
    return distances.round(7)  # Equal distances must be equal in whatever order the columns were added.


def _pair_weights(distances: np.ndarray, labels: np.ndarray, neighbours: int) -> sp.coo_array:
    """What each pair's difference adds to a score: negative for hits, by class prior for misses."""
    n, sizes = len(labels), np.bincount(labels)
    rows, columns, weights = [], [], []
    for c, size in enumerate(sizes):
        members = np.flatnonzero(labels == c)
        own = distances[:, members]
        found = np.minimum(neighbours, size - (labels == c))
        reach = np.partition(own, min(neighbours, size) - 1)[:, [min(neighbours, size) - 1]]
        nearer, level = own < reach, own == reach
        wanted = (found - nearer.sum(axis=1))[:, None]
        row, column = np.nonzero(nearer | (level & (level.cumsum(axis=1) <= wanted)))  # the earlier of equals
        rows.append(row)
        columns.append(members[column])
        weights.append(np.where(labels[row] == c, -1, size / (n - sizes[labels[row]])) / (n * found[row]))
    first, second = np.sort([np.concatenate(rows), np.concatenate(columns)], axis=0)
    return sp.csr_array((np.concatenate(weights), (first, second)), (n, n)).tocoo()


def _weighted_differences(pairs: sp.coo_array, block: Block[Values]) -> np.ndarray:
    values = _scaled(block.read())
    values = values.tocsr() if sp.issparse(values) else np.ascontiguousarray(values)
    step = max(1, max(_DIFFERENCES, 8 * values.shape[1]) * values.shape[0] // max(values.size, 1))
    spans = (slice(start, start + step) for start in range(0, pairs.nnz, step))
    return sum(
        (pairs.data[at] @ abs(values[pairs.row[at]] - values[pairs.col[at]]) for at in spans),
        np.zeros(values.shape[1]),
    )


class ReliefF(Ranker):
    """The `n` columns that best tell each sample from its nearest neighbours in other classes.

    Distances are Manhattan, with each column scaled to its range. It can find columns that matter only
    together. The cost is the number of columns times the square of the number of samples.

    Parameters
    ----------
    n : int
        How many columns to choose.
    n_neighbors : int
        The nearest hits, and misses of each other class. A smaller class gives all that it has.
    max_samples : int
        With more samples than this, the scores come from this many, drawn by class.
    random_state : int
        The seed of that draw.
    """

    _parameter_constraints: ClassVar = {
        "n": COUNT,
        "n_neighbors": COUNT,
        "max_samples": COUNT,
        "random_state": SEED,
    }

    def __init__(
        self, n: int = 100, n_neighbors: int = 10, max_samples: int = 4_000, random_state: int | None = 0
    ) -> None:
        self.n, self.n_neighbors = n, n_neighbors
        self.max_samples, self.random_state = max_samples, random_state

    def _score(self, X: Matrix | Presence, labels: np.ndarray) -> tuple[Survey, np.ndarray]:
        columns, scores = survey(X, labels), np.zeros(X.shape[1])
        varying = np.flatnonzero(columns.squares)
        if len(varying):
            values, labels = subsample(X, labels, varying, columns.means, self.max_samples, self.random_state)
            blocks = HeldMatrix(values).column_blocks()
            pairs = _pair_weights(_distances(blocks), labels, self.n_neighbors)
            parts = run(partial(_weighted_differences, pairs), blocks, "Weighing features")
            scores[varying] = np.concatenate(list(parts)).round(12)  # Hits and misses cancel, errors don't.
        return columns, scores
