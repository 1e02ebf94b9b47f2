"""Windows to a sparse matrix: how often each sequence holds each k-gram."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from featstore.core.blocks import Block
from featstore.core.compiled import kernel
from featstore.core.execute import run
from featstore.core.sequences import Sequences
from featstore.generate.scan import Windows
from featstore.generate.vocabulary import Vocabulary

VALUES = {"presence": np.bool_, "count": np.int32, "frequency": np.float64}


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
        cell = np.int64(cells[i])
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
        if value != "presence":
            counts = np.diff(stops[: len(cells) + 1])
            if value == "frequency":
                counts = counts / _windows_like(vocabulary, windows, cells >> bits, vocabulary.keys[columns])
            found.values.append(counts)
    return found


def _drained(parts: list[np.ndarray], dtype: type) -> np.ndarray:
    """Concatenate, freeing each part once it is copied, so that the whole is never held twice."""
    whole: np.ndarray = np.empty(sum(map(len, parts)), dtype)
    stop = len(whole)
    while parts:
        part = parts.pop()
        whole[stop - len(part) : stop] = part
        stop -= len(part)
    return whole


def tally(vocabulary: Vocabulary, sequences: Sequences, value: str) -> sp.csr_array:
    """Sequences x k-grams, with sorted indices."""
    sizes, columns, values = [np.zeros(1, np.int64)], [], []
    for found in run(partial(_block_rows, vocabulary, value), sequences.blocks, "Counting k-grams"):
        sizes.append(found.sizes)
        columns += found.columns
        values += found.values
    ends = np.concatenate(sizes).cumsum()
    index = sp.get_index_dtype(maxval=ends[-1])
    data = np.ones(ends[-1], np.bool_) if value == "presence" else _drained(values, VALUES[value])
    shape = len(sequences), len(vocabulary)
    return sp.csr_array((data, _drained(columns, index), ends.astype(index)), shape=shape)
