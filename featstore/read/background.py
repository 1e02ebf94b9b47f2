"""Negatives for a user who has only positives: shuffles, or matched intervals of the genome."""

from collections.abc import Callable

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from featstore.core.compiled import kernel
from featstore.core.sequences import buffers

_MARGIN = 100  # bases kept free on each side of a peak
_GC_GAP = 0.01  # A candidate this near to its peak's GC share ends the search.
_ROUNDS, _DRAWS = 64, 64  # The GC of a CpG island takes hundreds of draws to meet.


@kernel
def _shuffle(letters: np.ndarray, offsets: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """Each sequence as a random Euler path over its own dinucleotides (Altschul and Erickson 1985).

    The last exit from each letter forms a tree towards the final letter, drawn by Wilson's algorithm.
    The other exits may then come in any order, and every path is equally likely.
    """
    out, exits = letters.copy(), letters.copy()
    for sequence in range(len(offsets) - 1):
        start, stop = offsets[sequence], offsets[sequence + 1]
        if stop - start < 4:
            continue
        np.random.seed(seeds[sequence])
        ends = np.zeros(129, np.int64)
        for at in range(start, stop - 1):
            ends[letters[at] + 1] += 1
        ends[0] = start
        for letter in range(128):
            ends[letter + 1] += ends[letter]
        firsts = ends.copy()
        for at in range(start, stop - 1):
            exits[ends[letters[at]]] = letters[at + 1]
            ends[letters[at]] += 1

        last, in_tree = np.zeros(128, np.int64), np.zeros(128, np.int64)
        in_tree[letters[stop - 1]] = 1
        for origin in range(128):
            letter = origin
            while ends[letter] > firsts[letter] and not in_tree[letter]:
                last[letter] = np.random.randint(firsts[letter], ends[letter])
                letter = exits[last[letter]]
            letter = origin
            while ends[letter] > firsts[letter] and not in_tree[letter]:
                in_tree[letter] = 2
                letter = exits[last[letter]]
        for letter in range(128):
            if in_tree[letter] == 2:
                ends[letter] -= 1
                exits[last[letter]], exits[ends[letter]] = exits[ends[letter]], exits[last[letter]]

        for at in range(start + 1, stop):
            letter = out[at - 1]
            first = firsts[letter]
            pick = np.random.randint(first, ends[letter]) if first < ends[letter] else first
            out[at], exits[pick] = exits[pick], exits[first]
            firsts[letter] += 1
    return out


def shuffled(sequences: pa.LargeStringArray, seed: int, before: int) -> pa.LargeStringArray:
    """A shuffle of each ASCII sequence with the same dinucleotides. `before` sequences came earlier."""
    letters, offsets = buffers(pc.ascii_upper(sequences))
    first = np.random.default_rng(seed).integers(2**32) + before
    out = _shuffle(letters, offsets, (first + np.arange(len(sequences))) % 2**32)
    return pa.LargeStringArray.from_buffers(len(sequences), pa.py_buffer(offsets), pa.py_buffer(out))


def _counter(mask: np.ndarray) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """Counts the marked bases of any intervals. Running totals for whole words keep it to 2 bits a base."""
    words = np.zeros(len(mask) // 64 + 1, "<u8")
    packed = np.packbits(mask, bitorder="little")
    words.view(np.uint8)[: len(packed)] = packed
    totals = np.append(0, np.cumsum(np.bitwise_count(words), dtype=np.int64))

    def before(at: np.ndarray) -> np.ndarray:
        low = (np.uint64(1) << (at % 64).astype(np.uint64)) - np.uint64(1)
        return totals[at // 64] + np.bitwise_count(words[at // 64] & low)

    return lambda first, last: before(last) - before(first)


def _among(letters: np.ndarray, wanted: str) -> np.ndarray:
    table = np.zeros(256, bool)
    table[list((wanted + wanted.lower()).encode())] = True
    return table[letters]


def matched(
    peaks: pl.DataFrame, avoid: pl.DataFrame, letters: np.ndarray, rng: np.random.Generator
) -> pl.DataFrame:
    """The `peaks` of one chromosome, each moved to a random place with like GC, no N and nothing to `avoid`.

    A peak for which there is no such place is dropped. `gc_gap` is how far the GC shares are apart.
    """
    barred = ~_among(letters, "ACGT")
    for first, last in avoid.select(
        pl.min_horizontal("start", "first"), pl.max_horizontal("end", "last")
    ).iter_rows():
        barred[max(first - _MARGIN, 0) : last + _MARGIN] = True
    count_barred = _counter(barred)
    del barred
    count_gc = _counter(_among(letters, "GC"))
    first, last = peaks["first"].to_numpy(), peaks["last"].to_numpy()
    lengths, gc = last - first, count_gc(first, last)
    best, gaps = first.copy(), np.full(len(peaks), np.inf)
    for _ in range(_ROUNDS):
        open = np.flatnonzero(gaps > _GC_GAP)
        length = lengths[open, None]
        starts = rng.integers(len(letters) - length + 1, size=(len(open), _DRAWS))
        gap = np.abs(count_gc(starts, starts + length) - gc[open, None]) / np.maximum(length, 1)
        gap[count_barred(starts, starts + length) > 0] = np.inf
        pick = np.arange(len(open)), gap.argmin(axis=1)
        better = gap[pick] < gaps[open]
        best[open[better]], gaps[open[better]] = starts[pick][better], gap[pick][better]
    return peaks.with_columns(first=best, last=best + lengths, gc_gap=gaps).filter(np.isfinite(gaps))
