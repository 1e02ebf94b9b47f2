"""A matrix in Parquet: one file (a tile) for each block of samples, and in it one row for each feature.

Row groups cut every tile at the same features. So a block of samples is one file, a block of features is
the same few row groups of each file, and neither read touches the rest.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import scipy.sparse as sp

from featstore.core.blocks import Block
from featstore.core.errors import FeatstoreError
from featstore.core.execute import locally, resources, run
from featstore.core.matrix import BLOCK_CELLS, Matrix, Values, stacked
from featstore.core.parquet import CHECKED, opened
from featstore.core.scratch import Scratch


def _stride(features: int) -> int:
    """Features in a row group: at most 128 groups, and none so small that its overhead counts."""
    return max(16, -(-features // 128))


def write_tile(path: Path, values: Values, first: int) -> None:
    """Write the samples numbered from `first`. A sparse tile leaves out features that it does not hold."""
    samples, features = values.shape
    if sp.issparse(values):
        values = sp.csc_array(values)
        positions = np.flatnonzero(np.diff(values.indptr))
        offsets = np.append(values.indptr[positions], values.nnz).astype(np.int32)
        lists = {"values": values.data, "rows": values.indices.astype(np.int32, copy=False)}
    else:
        positions = np.arange(features)
        offsets = np.arange(features + 1, dtype=np.int32) * samples
        lists = {"values": values.ravel(order="F")}
    columns = {name: pa.ListArray.from_arrays(offsets, pa.array(flat)) for name, flat in lists.items()}
    table = pa.table({"position": positions, "first": np.full(len(positions), first), **columns})
    cuts = np.unique(np.searchsorted(positions, np.arange(0, features, _stride(features))))
    with pq.ParquetWriter(
        path,
        table.schema,
        compression="lz4",
        use_dictionary=False,
        write_statistics=["position"],
        write_batch_size=1 << 14,
        **CHECKED,
    ) as writer:
        for start, stop in zip(cuts, [*cuts[1:], len(table)], strict=True):
            if stop > start:
                writer.write_table(table[start:stop], row_group_size=stop - start)


@dataclass(frozen=True)
class Tile:
    path: Path
    samples: int
    kept: np.ndarray | None = None  # a mask over its samples

    def __len__(self) -> int:
        return self.samples if self.kept is None else int(self.kept.sum())

    def where(self, mask: np.ndarray) -> "Tile":
        kept = np.ones(self.samples, bool) if self.kept is None else self.kept.copy()
        kept[kept] = mask
        return replace(self, kept=kept)

    def read(self, start: int, stop: int, dtype: np.dtype) -> Values:
        """Features `start` to `stop`, which must lie on the row groups' cuts."""
        with opened(self.path) as file:
            lowest = (file.metadata.row_group(i).column(0).statistics.min for i in range(file.num_row_groups))
            groups = [i for i, position in enumerate(lowest) if start <= position < stop]
            table = file.read_row_groups(groups, use_threads=False)

        def flat(name: str) -> np.ndarray:
            return np.require(pc.list_flatten(table[name]).to_numpy(), requirements="W")

        data = flat("values").astype(dtype, copy=False)
        if "rows" in table.column_names:
            lengths = np.zeros(stop - start + 1, np.int32)
            lengths[table["position"].to_numpy() - start + 1] = pc.list_value_length(table["rows"])
            parts = data, flat("rows"), lengths.cumsum(dtype=np.int32)
            values = sp.csc_array(parts, shape=(self.samples, stop - start))
        else:
            values = data.reshape(stop - start, self.samples).T
        return values if self.kept is None else values[self.kept]


def _columns(tiles: Sequence[Tile], start: int, stop: int, dtype: np.dtype) -> Values:
    return stacked([tile.read(start, stop, dtype) for tile in tiles], layout="csc")


def _rows(tile: Tile, features: int, dtype: np.dtype) -> Values:
    values = tile.read(0, features, dtype)
    return values.tocsr() if sp.issparse(values) else values


@dataclass(eq=False)
class TiledMatrix(Matrix):
    tiles: tuple[Tile, ...]
    features: int
    names: np.ndarray | None
    sparse: bool
    dtype: np.dtype
    cells: int
    owner: Any = field(default=None, repr=False)  # keeps scratch files alive

    def __post_init__(self) -> None:
        self.shape = sum(map(len, self.tiles)), self.features

    def where(self, mask: np.ndarray) -> "TiledMatrix":
        """The samples under `mask`, still unread."""
        parts = zip(self.tiles, self.row_blocks(), strict=True)
        tiles = tuple(tile.where(mask[b.span]) for tile, b in parts if mask[b.span].any())
        return replace(self, tiles=tiles, cells=int(self.cells * mask.mean()))

    def row_blocks(self) -> list[Block[Values]]:
        stops = np.cumsum([len(tile) for tile in self.tiles]).tolist()
        return [
            Block(stop - len(tile), stop, partial(_rows, tile, self.features, self.dtype))
            for tile, stop in zip(self.tiles, stops, strict=True)
        ]

    def _column_blocks(self, width: int) -> list[Block[Values]]:
        spans = [(start, min(start + width, self.features)) for start in range(0, self.features, width)]
        return [Block(*span, partial(_columns, self.tiles, *span, self.dtype)) for span in spans]

    def column_blocks(self) -> list[Block[Values]]:
        stride = _stride(self.features)
        return self._column_blocks(stride * max(1, BLOCK_CELLS * self.features // (self.cells + 1) // stride))

    def take(self, columns: np.ndarray) -> Values:
        if len(columns) == 0:
            return (sp.csc_array if self.sparse else np.zeros)((len(self), 0), dtype=self.dtype)
        wanted, order = np.unique(columns, return_inverse=True)
        self.check_room(self.cells * len(wanted) // self.features)
        stride = _stride(self.features)
        blocks = self._column_blocks(stride)

        def pick(group: int) -> Values:
            return blocks[group].read()[:, wanted[wanted // stride == group] % stride]

        with locally():
            return stacked(list(run(pick, np.unique(wanted // stride))), 1, "csc")[:, order]

    def load(self) -> Values:
        self.check_room(self.cells)
        with locally():
            return stacked(list(run(lambda block: block.read(), self.row_blocks())))

    def check_room(self, cells: int) -> None:
        size = 2 * cells * (self.dtype.itemsize + 4 * self.sparse)  # the parts, then the whole
        if size > resources().memory:
            raise FeatstoreError(
                f"Holding these {cells:,} values takes {size / 1e9:.1f} GB, which is over the memory limit. "
                "Select features first (`materialize --select` streams), or raise --memory-limit."
            )


def spill(blocks: Iterable[Values], names: np.ndarray | None) -> Matrix:
    """Blocks of samples as one matrix in scratch files."""
    scratch = Scratch(None)
    assert scratch.folder is not None
    tiles: list[Tile] = []
    cells = 0
    for values in blocks:
        tiles.append(Tile(scratch.folder / f"{len(tiles)}.parquet", values.shape[0]))
        write_tile(tiles[-1].path, values, 0)
        cells += values.size
    return TiledMatrix(
        tuple(tiles), values.shape[1], names, sp.issparse(values), values.dtype, cells, scratch
    )
