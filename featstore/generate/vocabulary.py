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
        unseen = len(scan.places) * sum(len(scan.groups) ** shape.count("x") for shape in scan.shapes)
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
def _direct(known: np.ndarray, shift: int, directory: np.ndarray) -> None:
    for key in known:
        directory[(key >> shift) + 1] += 1
    for bucket in range(1, len(directory)):
        directory[bucket] += directory[bucket - 1]


@kernel
def _find(keys: np.ndarray, known: np.ndarray, shift: int, directory: np.ndarray) -> None:
    """Replace each key by its place in `known`, or by -1."""
    if shift == 0:  # A bucket is one key, so the directory has the answer.
        for i in range(len(keys)):
            low, high = directory[np.uint64(keys[i])], directory[np.uint64(keys[i] + 1)]
            keys[i] = low | (high - low - 1)
        return
    for i in range(len(keys)):
        key = keys[i]
        low, high = np.int64(directory[key >> shift]), np.int64(directory[(key >> shift) + 1])
        while high - low > 1:
            middle = (low + high) >> 1
            low, high = (middle, high) if known[middle] <= key else (low, middle)
        keys[i] = low if low < high and known[low] == key else -1


class Vocabulary:
    """Sorted keys, with a directory of where each run of leading bits starts among them."""

    def __init__(self, scan: Scan, keys: np.ndarray) -> None:
        self.scan, self.keys = scan, keys
        self.lengths = set(scan.lengths[np.diff(keys.searchsorted([*scan.firsts, scan.none])) > 0])
        buckets = min(max(4 * len(keys), 1 << 17), _MOST_FLAGS)
        self._shift = (scan.none // buckets).bit_length()
        self._directory = np.zeros((scan.none >> self._shift) + 2, np.int32)
        _direct(keys, self._shift, self._directory)

    def __len__(self) -> int:
        return len(self.keys)

    def find(self, keys: np.ndarray) -> np.ndarray:
        """Overwrite these keys with their numbers, or with -1 where they are unknown."""
        _find(keys.reshape(-1), self.keys, self._shift, self._directory)
        return keys

    def windows(self, array: pa.LargeStringArray, most_rows: int = 1 << 30) -> Iterator[Windows]:
        """The scan, for the lengths in use, with numbers in place of keys."""
        for windows in self.scan.windows(array, self.lengths, most_rows):
            yield replace(windows, keys=self.find(windows.keys))
