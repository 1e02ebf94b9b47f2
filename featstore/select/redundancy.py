"""How much one column says about others: mutual information between bins, or absolute correlation."""

from functools import partial

import numpy as np
import scipy.sparse as sp

from featstore.core.compiled import kernel
from featstore.core.matrix import Matrix, Values
from featstore.core.moments import by_column
from featstore.core.presence import Presence
from featstore.select.mdl import bin_cells
from featstore.select.products import RARE, SPARSE_BYTES, Tiles
from featstore.select.survey import Survey
from featstore.select.tables import information, xlogx

_AHEAD = 24  # A pass over dense tiles waits on memory, so this many columns cost little more than one.


@kernel
def _set_bits(
    bins: np.ndarray, rows: np.ndarray, cell_starts: np.ndarray, above_zero: np.ndarray, bits: np.ndarray
) -> None:
    for column in range(len(above_zero)):
        for cell in range(cell_starts[column], cell_starts[column + 1]):
            if bins[cell]:
                indicator = above_zero[column] + bins[cell] - (bins[cell] > 0)
                bits[indicator, rows[cell] >> 6] |= np.uint64(1) << np.uint64(rows[cell] & 63)


def _indicators(
    cuts: np.ndarray, starts: np.ndarray, above_zero: np.ndarray, rare: bool, block: Values
) -> Values:
    """A 0/1 column for each bin but the one that holds zero, whose counts follow from the others'."""
    cells, n = by_column(block), block.shape[0]
    bins = bin_cells(cells, cuts, starts)
    if rare:
        at = np.flatnonzero(bins)
        indicators = np.repeat(above_zero, np.diff(cells.starts))[at] + bins[at] - (bins[at] > 0)
        return sp.coo_array((np.ones(len(at)), (cells.rows[at], indicators)), (n, len(cuts)))
    bits = np.zeros((len(cuts), -(-n // 64)), np.uint64)
    _set_bits(bins, cells.rows, cells.starts, above_zero, bits)
    return bits


@kernel
def _pair_information(
    shared: np.ndarray,
    ones: np.ndarray,
    starts: np.ndarray,
    column: int,
    among: np.ndarray,
    logs: np.ndarray,
    table: np.ndarray,
    out: np.ndarray,
) -> None:
    """Complete each pair's table from its indicators' shared counts: zero's bins come last."""
    height, previous = len(shared), (-1, -1)
    for at in range(len(among)):
        first = starts[among[at]]
        width = starts[among[at] + 1] - first
        if height == 1 and width == 1:  # Rare k-grams come in long runs with one and the same table.
            counts = ones[first], int(shared[0, first])
            if counts == previous:
                out[at] = out[at - 1]
                continue
            previous = counts
        else:
            previous = (-1, -1)
        corner = len(logs) - 1
        for j in range(width):
            table[height, j] = ones[first + j]
            corner -= ones[first + j]
        for i in range(height):
            rest = ones[starts[column] + i]
            for j in range(width):
                table[i, j] = shared[i, first + j]
                table[height, j] -= table[i, j]
                rest -= table[i, j]
            table[i, width] = rest
            corner -= rest
        table[height, width] = corner
        out[at] = information(table, height + 1, width + 1, logs)[0]


class MutualInformation:
    """Between the columns that have a cut, which are addressed by their position in `Survey.bins`."""

    def __init__(self, X: Matrix | Presence, columns: Survey) -> None:
        bins = columns.bins
        above_zero = bins.starts[:-1] + np.add.reduceat(bins.cuts < 0, bins.starts[:-1])
        self.ones = np.delete(bins.tables.sum(axis=1), above_zero + np.arange(len(above_zero)))
        self.logs, self.side = xlogx(len(X)), np.diff(bins.starts).max(initial=0) + 1
        if isinstance(X, Presence):
            self.tiles = Tiles.of_presence(X, bins.columns)
            return
        cells, ones = len(X) * len(self.ones), int(self.ones.sum())
        rare = ones < RARE * cells
        make = partial(_indicators, bins.cuts, bins.starts, above_zero, rare)
        size = SPARSE_BYTES * ones if rare else cells // 8
        self.tiles = Tiles.of_matrix(X, bins.columns, columns.means, make, bins.starts, size)

    def __call__(self, column: int, among: np.ndarray) -> np.ndarray:
        own = np.arange(*self.tiles.starts[column : column + 2])
        shared = self.tiles.products(own, among)
        table, out = np.empty((self.side, self.side), np.int64), np.empty(len(among))
        _pair_information(shared, self.ones, self.tiles.starts, column, among, self.logs, table, out)
        return out


def _centred(means: np.ndarray, block: Values) -> Values:
    return block if sp.issparse(block) else block - means


class AbsoluteCorrelation:
    """Between the `candidates`, none of them constant, which are addressed by their position there."""

    def __init__(self, X: Matrix | Presence, columns: Survey, candidates: np.ndarray) -> None:
        means = columns.means[candidates]
        self.among = np.arange(len(candidates))
        self.ahead: dict[int, np.ndarray] = {}
        self.guess = isinstance(X, Matrix) and not X.sparse and len(candidates) > _AHEAD
        self.lengths = np.sqrt(columns.squares[candidates])
        # Centring would fill sparse columns, so their means come out of the products afterwards.
        self.offsets = means * np.sqrt(len(X))
        if isinstance(X, Presence):
            self.tiles = Tiles.of_presence(X, candidates)
            return
        if not X.sparse:
            self.offsets[:] = 0
        starts, size = np.arange(len(candidates) + 1), X.cells * (SPARSE_BYTES if X.sparse else 8)
        self.tiles = Tiles.of_matrix(X, candidates, columns.means, partial(_centred, means), starts, size)

    def __call__(self, column: int, promise: np.ndarray) -> np.ndarray:
        """With every candidate. Those of the highest `promise` are likely to be asked about soon."""
        if column not in self.ahead:
            probes = np.array([column])
            if self.guess:
                probes = np.union1d(probes, np.argpartition(promise, -_AHEAD)[-_AHEAD:])
            self.ahead = dict(zip(probes, self.tiles.products(probes, self.among), strict=True))
        products = self.ahead[column] - self.offsets[column] * self.offsets
        return np.abs(products) / (self.lengths[column] * self.lengths)
