"""Windows to a sparse matrix: how often each sequence holds each k-gram."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from featstore.core.blocks import Block
from featstore.core.compiled import kernel
from featstore.core.errors import FeatstoreError
from featstore.core.execute import resources, run
from featstore.core.sequences import Sequences
from featstore.generate.scan import Windows
from featstore.generate.vocabulary import Vocabulary

VALUES = {"presence": np.bool_, "count": np.int32, "frequency": np.float64}
_ALWAYS_ALLOWED = 1 << 30  # bytes of result, however low the limit on working memory


@kernel
def _cells(columns: np.ndarray, rows: np.ndarray, bits: int, cells: np.ndarray) -> int:
    """Row and column as one 32-bit number, which NumPy sorts with vector instructions."""
    size = 0
    for shape in range(len(columns)):
        for i in range(len(rows)):
            cells[np.uint64(size)] = rows[i] << bits | columns[shape, i]
            size += columns[shape, i] >= 0
    return size


@kernel
def _runs(cells: np.ndarray, stops: np.ndarray) -> int:
    """Move the distinct sorted cells to the front, and note where each one's run stopped."""
    size, last = 0, -1
    for i in range(len(cells)):
        cell = int(cells[i])
        size += cell != last
        cells[np.uint64(size - 1)], stops[np.uint64(size)], last = cell, i + 1, cell
    return size


class _Rows(NamedTuple):
    sizes: np.ndarray
    columns: list[np.ndarray]
    values: list[np.ndarray]


def _windows_like(vocabulary: Vocabulary, windows: Windows, rows: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """How many valid windows each row has of its key's length."""
    lengths = vocabulary.scan.lengths[vocabulary.scan.shape_of(keys)]
    top = max(vocabulary.lengths, default=0)
    cells = windows.rows * (top + 1) + np.minimum(windows.room, top)
    exactly = np.bincount(cells, minlength=windows.count * (top + 1)).reshape(-1, top + 1)
    return exactly[:, ::-1].cumsum(axis=1)[rows, top - lengths]


def _block_rows(vocabulary: Vocabulary, value: str, block: Block[pa.LargeStringArray]) -> _Rows:
    found = _Rows(np.zeros(len(block), np.int64), [], [])
    bits = len(vocabulary).bit_length()
    for windows in vocabulary.windows(block.read(), most_rows=1 << (32 - bits)):
        cells = np.empty(windows.keys.size, np.uint32)
        cells = cells[: _cells(windows.keys, windows.rows, bits, cells)]
        if (cells[1:] < cells[:-1]).any():  # Positions come in order.
            cells.sort()
        stops = np.zeros(len(cells) + 1, np.int32)
        cells = cells[: _runs(cells, stops)]
        starts = cells.searchsorted(np.arange(windows.count, dtype=np.uint32) << bits)
        found.sizes[windows.start : windows.start + windows.count] += np.diff(starts, append=len(cells))
        columns = (cells & ((1 << bits) - 1)).view(np.int32)
        found.columns.append(columns)
        values = np.ones(len(cells), np.bool_) if value == "presence" else np.diff(stops[: len(cells) + 1])
        if value == "frequency":
            values = values / _windows_like(vocabulary, windows, cells >> bits, vocabulary.keys[columns])
        found.values.append(values)
    return found


def _appended(whole: np.ndarray, size: int, parts: list[np.ndarray], done: float) -> np.ndarray:
    """Write `parts` after the first `size` items, when this share of the work is `done`.

    Pages cost nothing until they are written, so room for the estimated total spares holding it twice.
    """
    stop = size + sum(map(len, parts))
    if stop > len(whole):
        whole, earlier = np.empty(int(1.5 * stop / done), whole.dtype), whole[:size]
        whole[:size] = earlier
    if parts:
        np.concatenate(parts, out=whole[size:stop])
    return whole


def _require_memory(size: float) -> None:
    if size > max(resources().memory, _ALWAYS_ALLOWED):
        raise FeatstoreError(
            f"This matrix of k-grams would take over {size / 1e9:,.1f} GB, more memory than is allowed. "
            "Transform fewer sequences at a time, select features first, or lower k."
        )


def tally(vocabulary: Vocabulary, sequences: Sequences, value: str) -> sp.csr_array:
    """Sequences x k-grams, with sorted indices."""
    blocks, ends = sequences.blocks, np.zeros(len(sequences) + 1, np.int64)
    columns = np.empty(0, np.int32)
    values: np.ndarray = np.empty(0, VALUES[value])
    for i, found in enumerate(run(partial(_block_rows, vocabulary, value), blocks, "Counting k-grams")):
        size, done = ends[blocks[i].start], (i + 1) / len(blocks)
        ends[1:][blocks[i].span] = size + found.sizes.cumsum()
        _require_memory(ends[blocks[i].stop] / done * (columns.itemsize + values.itemsize))
        columns = _appended(columns, size, found.columns, done)
        values = _appended(values, size, found.values, done)
    arrays = values[: ends[-1]], columns[: ends[-1]], ends.astype(sp.get_index_dtype(maxval=ends[-1]))
    return sp.csr_array(arrays, shape=(len(sequences), len(vocabulary)))
