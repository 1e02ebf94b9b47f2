"""The sequences to learn from, where all of them would not fit in memory or repay the time."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa

from featstore.core.blocks import Block
from featstore.core.sequences import Sequences, buffers

_LEAST = 200  # sequences, however long they are


def evenly(
    sequences: Sequences, labels: np.ndarray, most_letters: int, seed: int, groups: np.ndarray | None = None
) -> np.ndarray:
    """The sorted rows of about `most_letters` letters. The largest classes lose rows, a group at a time."""
    most = max(_LEAST, most_letters * len(labels) // max(sequences.letters, 1))
    if most >= len(labels):
        return np.arange(len(labels))
    lots = np.random.default_rng(seed).permutation(len(labels))
    if groups is not None:
        lots = lots[np.unique(groups, return_inverse=True)[1]]
    order = np.lexsort([lots, labels])
    turns = np.arange(len(labels)) - labels[order].searchsorted(labels[order])
    return np.sort(order[np.argsort(turns, kind="stable")[:most]])


def pieces(block: Block[pa.LargeStringArray], letters: int) -> Iterator[pa.LargeStringArray]:
    """A block's sequences, in runs of about this many letters."""
    array = block.read()
    _, starts = np.unique(buffers(array)[1][:-1] // letters, return_index=True)
    return (array[start:stop] for start, stop in pairwise([*starts, len(array)]))


def _taken(block: Block[pa.LargeStringArray], rows: np.ndarray) -> pa.LargeStringArray:
    return block.read().take(rows - block.start)


def subset(sequences: Sequences, rows: np.ndarray) -> Sequences:
    """The sorted `rows`, read a block at a time and only when needed. The count of letters is an estimate."""
    blocks = []
    for block in sequences.blocks:
        start, stop = rows.searchsorted([block.start, block.stop]).tolist()
        if stop > start:
            blocks.append(Block(start, stop, partial(_taken, block, rows[start:stop])))
    return Sequences(tuple(blocks), sequences.letters * len(rows) // len(sequences), sequences.alphabet)
