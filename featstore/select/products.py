"""Inner products between a few columns and the others, summed over tiles of samples in one pass.

A tile is bits (columns x words), a dense array (samples x columns), or a sparse matrix. Sparse tiles
are kept in both orientations, so that a pass touches only the samples that have the column.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from numba import types
from numba.extending import intrinsic

from featstore.core.blocks import Block
from featstore.core.compiled import kernel
from featstore.core.execute import run
from featstore.core.matrix import Matrix, Values, row_slices
from featstore.core.moments import Cells, by_column
from featstore.core.presence import Presence
from featstore.core.scratch import Kept, Scratch
from featstore.select.survey import filled, narrowed

Tile = np.ndarray | tuple[Cells, Cells]
SPARSE_BYTES = 24  # for each stored value
RARE = 1 / (8 * SPARSE_BYTES)  # Below this share of ones, a sparse tile is smaller than bits.
_TILE_CELLS = 1 << 22  # stored cells that become one tile
_SMALL = 1 << 25  # bytes of bits that are quicker to pass over as one tile


def _ctpop(typing_context: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, signature, args: builder.ctpop(args[0])


_popcount: Any = intrinsic(_ctpop)


@kernel
def _count_shared(
    bits: np.ndarray, starts: np.ndarray, probes: np.ndarray, among: np.ndarray, out: np.ndarray
) -> None:
    for group in among:
        for column in range(starts[group], starts[group + 1]):
            for at, probe in enumerate(probes):
                shared = 0
                for word in range(bits.shape[1]):
                    shared += _popcount(bits[probe, word] & bits[column, word])
                out[at, column] = shared


@kernel
def _multiply_sparse(columns: Cells, samples: Cells, probes: np.ndarray, out: np.ndarray) -> None:
    """For a rare column, SciPy's product spends far longer on checks than on arithmetic."""
    for at, probe in enumerate(probes):
        for cell in range(columns.starts[probe], columns.starts[probe + 1]):
            value, sample = columns.values[cell], columns.rows[cell]
            for other in range(samples.starts[sample], samples.starts[sample + 1]):
                out[at, samples.rows[other]] += value * samples.values[other]


def _products(
    starts: np.ndarray, probes: np.ndarray, among: np.ndarray, read: Callable[[], Tile]
) -> np.ndarray:
    tile = read()
    if isinstance(tile, np.ndarray) and tile.dtype != np.uint64:
        return tile[:, probes].T @ tile
    out = np.zeros((len(probes), starts[-1]))
    if isinstance(tile, tuple):
        _multiply_sparse(*tile, probes, out)
    else:
        _count_shared(np.ascontiguousarray(tile), starts, probes, among, out)
    return out


def _read(kept: Kept) -> Tile:
    arrays = kept.read()
    return arrays[0] if len(arrays) == 1 else (Cells(*arrays[:3]), Cells(*arrays[3:]))


def _keep(scratch: Scratch, tile: Values) -> Kept:
    return scratch.keep(*by_column(tile), *by_column(tile.T)) if sp.issparse(tile) else scratch.keep(tile)


def _tile_block(
    scratch: Scratch, columns: np.ndarray, means: np.ndarray, make: Callable[[Values], Values], block: Block
) -> list[Kept]:
    values = block.read()
    values = values.tocsr() if sp.issparse(values) else values
    parts = row_slices(values, _TILE_CELLS)
    return [_keep(scratch, make(filled(narrowed(part, columns), means))) for part in parts]


class Tiles:
    """Columns in groups: group `i` is the columns from `starts[i]` to `starts[i + 1]`."""

    def __init__(self, reads: list[Callable[[], Tile]], starts: np.ndarray, owner: object = None) -> None:
        self.reads, self.starts = reads, starts
        self._owner = owner  # The tiles' files last as long as it does.

    @classmethod
    def of_presence(cls, X: Presence, columns: np.ndarray) -> "Tiles":
        starts = np.arange(len(columns) + 1)
        if not len(columns):
            return cls([], starts)
        ones = int(X.counts[columns].sum())
        if ones < RARE * len(X) * len(columns):
            scratch = Scratch(SPARSE_BYTES * ones)
            return cls([partial(_read, _keep(scratch, X.take(columns)))], starts, scratch)
        blocks = X.bits(columns)
        return cls([block.read for block in blocks], starts, blocks)._merged()

    @classmethod
    def of_matrix(
        cls,
        X: Matrix,
        columns: np.ndarray,
        means: np.ndarray,
        make: Callable[[Values], Values],
        starts: np.ndarray,
        size: int,
    ) -> "Tiles":
        """`make` turns some samples of `columns`, with no value missing, into a tile; `size` bytes in all."""
        if not len(columns):
            return cls([], starts)
        scratch = Scratch(size)
        task = partial(_tile_block, scratch, columns, means[columns], make)
        kept = run(task, X.row_blocks(), "Indexing features")
        return cls([partial(_read, tile) for tiles in kept for tile in tiles], starts, scratch)._merged()

    def _merged(self) -> "Tiles":
        first = self.reads[0]()
        if isinstance(first, tuple) or first.dtype != np.uint64 or first.nbytes * len(self.reads) > _SMALL:
            return self
        bits = np.hstack([read() for read in self.reads])
        return Tiles([lambda: bits], self.starts)

    def products(self, probes: np.ndarray, among: np.ndarray) -> np.ndarray:
        """`probes` x all columns. Only the columns of the groups `among` are sure to be filled in."""
        task = partial(_products, self.starts, probes, among)
        if len(self.reads) == 1:
            return task(self.reads[0])
        parts = run(task, self.reads)
        return sum(parts, next(parts))
