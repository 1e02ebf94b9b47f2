"""The keys that occur in the training sequences, and each key's number among them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from featstore.core.blocks import Block
from featstore.core.compiled import kernel
from featstore.core.errors import FeatstoreError
from featstore.core.execute import run
from featstore.core.sequences import Sequences
from featstore.generate.scan import Scan, Windows

MOST_KGRAMS = 50_000_000
_MOST_FLAGS = 1 << 25  # Up to here, a flag for every possible key is cheaper than sorting those that occur.


@kernel
def _flag(keys: np.ndarray, flags: np.ndarray) -> int:
    """Returns how many flags are new."""
    new = 0
    for key in keys:
        new += not flags[np.uint64(key)]
        flags[np.uint64(key)] = True
    return new


def _merged(parts: list[np.ndarray], none: int) -> np.ndarray:
    keys = np.concatenate([*parts, [none]])
    keys.sort()
    keys = keys[:-1][keys[:-1] != keys[1:]]
    if len(keys) > MOST_KGRAMS:
        raise FeatstoreError(
            f"These sequences hold more than {MOST_KGRAMS:,} different k-grams, which is the limit. "
            "Use a lower k, fewer gaps or wider bins."
        )
    return keys


def distinct(scan: Scan, parts: Iterable[np.ndarray]) -> np.ndarray:
    """The sorted keys among these, in memory that follows how many are distinct."""
    none = scan.none
    if none <= _MOST_FLAGS:
        flags = np.zeros(none + 1, np.bool_)
        flags[none] = True
        unseen = scan.possible
        for keys in parts:
            unseen -= _flag(keys, flags)
            if not unseen:  # Short k-grams all turn up early.
                break
        return np.flatnonzero(flags[:none])
    held, size = [np.empty(0, np.int64)], 0
    for keys in parts:
        held.append(keys)
        size += len(keys)
        if size > max(len(held[0]), 1 << 23):
            held, size = [_merged(held, none)], 0
    return _merged(held, none)


def _in_block(scan: Scan, block: Block[pa.LargeStringArray]) -> np.ndarray:
    return distinct(scan, (windows.keys.ravel() for windows in scan.windows(block.read())))


def occurring(scan: Scan, sequences: Sequences) -> np.ndarray:
    """The sorted keys of all valid windows."""
    return distinct(scan, run(partial(_in_block, scan), sequences.blocks, "Finding k-grams"))


@kernel
def _list_flags(known: np.ndarray, directory: np.ndarray) -> None:
    for number in range(len(known) - 1, -1, -1):
        key = known[number]
        directory[key >> 5] = number << 32 | directory[key >> 5] & 0xFFFFFFFF | 1 << (key & 31)


@kernel
def _rank(keys: np.ndarray, directory: np.ndarray) -> None:
    """An entry has a flag for each of 32 keys, under the number of its first flagged one."""
    for i in range(len(keys)):
        entry, bit = directory[np.uint64(keys[i] >> 5)], keys[i] & 31
        below = np.uint64(entry & ((1 << bit) - 1))
        count = 0
        while below:  # The compiler makes this one instruction.
            below &= below - np.uint64(1)
            count += 1
        keys[i] = ((entry >> 32) + count) | ((entry >> bit & 1) - 1)


@kernel
def _search(keys: np.ndarray, known: np.ndarray, shift: int, directory: np.ndarray) -> None:
    """An entry is where the keys with those leading bits start."""
    for i in range(len(keys)):
        key = keys[i]
        low, high = directory[key >> shift], directory[(key >> shift) + 1]
        while high - low > 1:
            middle = (low + high) >> 1
            low, high = (middle, high) if known[middle] <= key else (low, middle)
        keys[i] = low if low < high and known[low] == key else -1


class Vocabulary:
    """Sorted keys, with a directory small enough that a look-up seldom leaves the processor's cache."""

    def __init__(self, scan: Scan, keys: np.ndarray) -> None:
        self.scan, self.keys = scan, keys
        self.sizes = np.diff(keys.searchsorted([*scan.firsts, scan.none]))  # of each shape
        self.lengths = set(scan.lengths[self.sizes > 0])
        if scan.none <= _MOST_FLAGS:
            self._directory = np.zeros(scan.none // 32 + 1, np.int64)
            _list_flags(keys, self._directory)
        else:
            self._shift = (scan.none // min(max(len(keys), 1 << 14), 1 << 22)).bit_length()
            self._directory = keys.searchsorted(np.arange((scan.none >> self._shift) + 2) << self._shift)

    def __len__(self) -> int:
        return len(self.keys)

    def find(self, keys: np.ndarray) -> np.ndarray:
        """Overwrite these keys with their numbers, or with -1 where they are unknown."""
        if self.scan.none <= _MOST_FLAGS:
            _rank(keys.reshape(-1), self._directory)
        else:
            _search(keys.reshape(-1), self.keys, self._shift, self._directory)
        return keys

    def windows(self, array: pa.LargeStringArray, most_rows: int = 1 << 30) -> Iterator[Windows]:
        """The scan, for the lengths in use, with numbers in place of keys."""
        for windows in self.scan.windows(array, self.lengths, most_rows):
            yield replace(windows, keys=self.find(windows.keys))
