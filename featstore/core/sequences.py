"""Sequences as blocks of Arrow strings, in memory or in a store's files."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from featstore.core.blocks import Block, held
from featstore.core.errors import FeatstoreError

BLOCK_SEQUENCES = 1 << 14
BLOCK_LETTERS = 1 << 22  # A longer sequence is a block by itself.


@dataclass(frozen=True)
class Sequences:
    """Each block reads as a `large_string` array without nulls."""

    blocks: tuple[Block[pa.LargeStringArray], ...]
    letters: int  # in all blocks together
    alphabet: str | None = None  # where a load has already decided it

    def __len__(self) -> int:
        return self.blocks[-1].stop if self.blocks else 0

    @property
    def shape(self) -> tuple[int]:
        return (len(self),)

    def __getitem__(self, rows: Any) -> "Sequences":
        """The rows at these positions or under this mask, in memory."""
        return in_memory(self.to_arrow().take(np.arange(len(self))[rows]), self.alphabet)

    def where(self, mask: np.ndarray) -> "Sequences":
        """The rows under `mask`, still unread. `letters` becomes an estimate."""
        blocks, start = [], 0
        for block in self.blocks:
            if rows := int(mask[block.span].sum()):
                blocks.append(Block(start, start + rows, partial(_filtered, block, mask[block.span])))
                start += rows
        return Sequences(tuple(blocks), int(self.letters * mask.mean()), self.alphabet)

    def to_arrow(self) -> pa.LargeStringArray:
        return pa.chunked_array([block.read() for block in self.blocks], pa.large_string()).combine_chunks()


def _filtered(block: Block[pa.LargeStringArray], mask: np.ndarray) -> pa.LargeStringArray:
    return block.read().filter(mask)


def buffers(array: pa.LargeStringArray) -> tuple[np.ndarray, np.ndarray]:
    """A block's bytes and offsets, without a copy: sequence i is `bytes[offsets[i]:offsets[i + 1]]`."""
    _, offsets, letters = array.buffers()
    offsets = np.frombuffer(offsets, np.int64)[array.offset : array.offset + len(array) + 1]
    letters = np.frombuffer(letters or b"", np.uint8)[offsets[0] : offsets[-1]]
    letters.flags.writeable = False  # One array type, so that each kernel is compiled once.
    return letters, offsets - offsets[0]


def spans(offsets: np.ndarray) -> Iterator[tuple[int, int]]:
    """Cut the sequences with these offsets into blocks."""
    start = 0
    while start < len(offsets) - 1:
        full = int(np.searchsorted(offsets, offsets[start] + BLOCK_LETTERS, side="right")) - 1
        stop = max(start + 1, min(full, start + BLOCK_SEQUENCES))
        yield start, stop
        start = stop


def in_memory(array: pa.LargeStringArray, alphabet: str | None = None) -> Sequences:
    letters, offsets = buffers(array)
    blocks = tuple(held(start, stop, array[start:stop]) for start, stop in spans(offsets))
    return Sequences(blocks, len(letters), alphabet)


def as_sequences(X: Any) -> Sequences:
    """Take a list, a NumPy, pandas, Polars or Arrow column, or a table with a `sequence` column."""
    if isinstance(X, Sequences):
        return X
    if isinstance(X, str | bytes):
        raise FeatstoreError("Expected a list of sequences but got one string. Pass [sequence].")
    if hasattr(X, "columns"):
        names = list(X.column_names if isinstance(X, pa.Table | pa.RecordBatch) else X.columns)
        if len(names) != 1 and "sequence" not in names:
            raise FeatstoreError("Expected a table with one column, or with a column named 'sequence'.")
        X = X["sequence" if "sequence" in names else names[0]]
    elif isinstance(X, np.ndarray) and X.shape[1:] == (1,):
        X = X[:, 0]
    try:
        # Arrow's own pool would hold on to the buffers that a growing array outgrows.
        streams = hasattr(X, "__arrow_c_stream__")
        array = pa.chunked_array(X if streams else [pa.array(X, memory_pool=pa.system_memory_pool())])
    except (pa.ArrowException, TypeError) as error:
        raise FeatstoreError(f"Expected one string for each sample: {error}.") from None
    if len(array) and not any(text in str(array.type) for text in ("string", "binary")):
        raise FeatstoreError(f"Expected one string for each sample, but got {array.type} values.")
    if array.null_count:
        raise FeatstoreError(f"{array.null_count} of the sequences are missing. Drop those samples.")
    array = array.cast(pa.large_string())
    return in_memory(array.chunk(0) if array.num_chunks == 1 else array.combine_chunks())
