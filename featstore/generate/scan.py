"""The one scan: every window of every sequence becomes an integer key.

A window has a shape, such as `xxx` or `xx..x`, where a dot is any letter. Its key is the shape's first
key, plus its place if it is located, plus its letters' codes packed into bits. So keys sort by length,
shape, place and letters.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby, pairwise
from re import finditer
from typing import Any

import numpy as np
import pyarrow as pa
from numba.extending import register_jitable

from featstore.core.alphabets import OUTSIDE, Alphabet
from featstore.core.compiled import kernel
from featstore.core.errors import FeatstoreError
from featstore.core.sequences import buffers

ANCHORS = {"start": 0, "center": 1, "end": 2}  # in halves of the sequence's length
KEY_BITS = 62
_CHUNK_KEYS = 1 << 16  # Small enough to stay in the processor's cache for whoever reads them next.


@kernel
def _pack(
    letters: np.ndarray,
    offsets: np.ndarray,
    codes: np.ndarray,
    bits: int,
    packed: np.ndarray,
    room: np.ndarray,
    rows: np.ndarray,
) -> None:
    """For each letter: it and those after it as one integer, how many of them are valid, and its row."""
    for row in range(len(offsets) - 1):
        word = valid = 0
        for back in range(offsets[row + 1] - offsets[row]):
            i = np.uint64(offsets[row + 1] - 1 - back)
            code = codes[letters[i]]
            word = word >> bits | (code & ((1 << bits) - 1)) << (KEY_BITS - bits)
            valid = 0 if code == OUTSIDE else valid + 1
            packed[i], room[i], rows[i] = word, valid, row


@kernel
def _locate(offsets: np.ndarray, origins: np.ndarray, size: int, last: int, places: np.ndarray) -> None:
    """Count along each sequence, which spares a division for each letter."""
    for row in range(len(origins)):
        place, step = divmod(-origins[row], size)
        for i in range(offsets[row], offsets[row + 1]):
            places[np.uint64(i)] = min(max(place, 0), last)
            place, step = (place + 1, 0) if step + 1 == size else (place, step + 1)


@register_jitable
def reverse_complement(code: Any, width: Any) -> Any:
    """Of `width` bits of packed bases: numbers in a kernel, or arrays outside."""
    code = ~code
    code = (code >> 2 & 0x3333333333333333) | (code & 0x3333333333333333) << 2
    code = (code >> 4 & 0x0F0F0F0F0F0F0F0F) | (code & 0x0F0F0F0F0F0F0F0F) << 4
    code = (code >> 8 & 0x00FF00FF00FF00FF) | (code & 0x00FF00FF00FF00FF) << 8
    code = (code >> 16 & 0x0000FFFF0000FFFF) | (code & 0x0000FFFF0000FFFF) << 16
    code = (code >> 32 & 0x00000000FFFFFFFF) | code << 32
    return np.int64(np.uint64(code) >> np.uint64(64 - width))


@kernel
def _keys(
    packed: np.ndarray, room: np.ndarray, places: np.ndarray, shapes: np.ndarray, none: int, keys: np.ndarray
) -> None:
    """Each loop is over all letters and free of branches, so that it compiles to vector instructions."""
    for s in range(len(shapes)):
        shape, out = shapes[s], keys[s]
        length, width, first, mirror = shape[0], shape[1], shape[2], shape[3]
        for i in range(len(out)):
            out[i] = np.uint64(packed[i]) >> np.uint64(KEY_BITS - shape[5])
        for run in range(6, len(shape), 2):
            later, size = packed[shape[run] :], shape[run + 1]
            for i in range(len(later) if size else 0):
                out[i] = out[i] << size | later[i] >> (KEY_BITS - size)
        if mirror >= 0:
            for i in range(len(out)):
                out[i] = min(out[i], mirror - first + reverse_complement(out[i], width))
        for i in range(len(places)):
            out[i] += places[i] << width
        for i in range(len(out)):
            out[i] = first + out[i] if room[i] >= length else none


@dataclass(frozen=True)
class Windows:
    """The windows that start at each letter of some consecutive sequences."""

    start: int  # the first sequence
    count: int  # how many sequences
    rows: np.ndarray  # each letter's sequence, from 0
    room: np.ndarray  # the longest valid window that starts at each letter
    keys: np.ndarray  # shapes x letters; `Scan.none` where there is no valid window


class Scan:
    """Windows of the given shapes, over an alphabet whose letters are put in `groups`.

    With a `bin` size, windows are located by where they start, within sequences as long as `longest`.
    """

    def __init__(
        self,
        alphabet: Alphabet,
        groups: Sequence[str],
        shapes: Sequence[str],
        both_strands: bool = False,
        bin: int | None = None,
        anchor: str = "start",
        longest: int = 0,
    ) -> None:
        self.groups, self.shapes, self.both_strands = groups, shapes, both_strands
        self.bin, self.anchor = bin, anchor
        self.bits = max(1, (len(groups) - 1).bit_length())
        self.codes = np.full(256, OUTSIDE, np.uint8)
        for code, group in enumerate(groups):
            self.codes[np.isin(alphabet.codes, [alphabet.letters.index(letter) for letter in group])] = code

        # A spare place at either end takes the windows of longer sequences, and so never has a feature.
        before = longest * ANCHORS[anchor] // 2
        self.places = range(-before // bin - 1, (longest - before) // bin + 2) if bin else range(1)
        self.possible = sum(  # no more keys than this can occur in the training sequences
            len(groups) ** shape.count("x")
            * (len(range(-before // bin, (longest - before - len(shape)) // bin + 1)) if bin else 1)
            for shape in shapes
        )
        widths = [self.bits * shape.count("x") for shape in shapes]
        *firsts, self.none = accumulate((len(self.places) << width for width in widths), initial=0)
        if self.none >> KEY_BITS:
            raise FeatstoreError(
                f"k = {max(widths) // self.bits} is too long for these settings. Lower k: the limit is "
                f"{60 // self.bits} for {len(groups)} letters, and less with gaps or bins."
            )
        self.firsts, self.widths = np.array(firsts), np.array(widths)
        self.lengths = np.array([len(shape) for shape in shapes])

        # For the kernel: length, width, first key, its mirror image's, then each run's offset and width.
        first_of = dict(zip(shapes, firsts, strict=True))
        runs = [[(run.start(), len(run[0]) * self.bits) for run in finditer("x+", shape)] for shape in shapes]
        self._table = np.zeros((len(shapes), 4 + 2 * max(map(len, runs))), np.int64)
        for row, shape, width, parts in zip(self._table, shapes, widths, runs, strict=True):
            row[:4] = len(shape), width, first_of[shape], first_of[shape[::-1]] if both_strands else -1
            row[4 : 4 + 2 * len(parts)] = np.ravel(parts)

    def windows(
        self, array: pa.LargeStringArray, lengths: Collection[int] | None = None, most_rows: int = 1 << 30
    ) -> Iterator[Windows]:
        """Scan in chunks of whole sequences, for windows of all `lengths` or only the given ones.

        A sequence too long for a chunk comes by itself, once for each length, shortest first.
        """
        table = self._table if lengths is None else self._table[np.isin(self.lengths, list(lengths))]
        cuts = accumulate((len(list(same)) for _, same in groupby(table[:, 0])), initial=0)
        by_length = [table[low:high] for low, high in pairwise(cuts)]
        most_letters = max(_CHUNK_KEYS // max(len(table), 1), _CHUNK_KEYS // 4)
        letters, offsets = buffers(array)
        start = 0
        while start < len(array):
            full = int(offsets.searchsorted(offsets[start] + most_letters, side="right")) - 1
            stop = max(start + 1, min(full, start + most_rows))
            text, ends = letters[offsets[start] : offsets[stop]], offsets[start : stop + 1] - offsets[start]
            packed = np.empty(len(text), np.int64)
            room, rows = np.empty((2, len(text)), np.int32)
            _pack(text, ends, self.codes, self.bits, packed, room, rows)
            places = self._places(ends)
            for shapes in by_length if len(text) > most_letters else [table]:
                keys = np.empty((len(shapes), len(text)), np.int64)
                _keys(packed, room, places, shapes, self.none, keys)
                yield Windows(start, stop - start, rows, room, keys)
            start = stop

    def _places(self, offsets: np.ndarray) -> np.ndarray:
        """Each letter's place, from 0."""
        if not self.bin:
            return offsets[:0]
        origins = np.diff(offsets) * ANCHORS[self.anchor] // 2 + self.places.start * self.bin
        places = np.empty(offsets[-1], np.int64)
        _locate(offsets, origins, self.bin, len(self.places) - 1, places)
        return places

    def keys(self, shapes: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """The keys of packed k-grams that have neither gaps nor a place."""
        if self.both_strands:
            codes = np.minimum(codes, reverse_complement(codes, self.widths[shapes]))
        return self.firsts[shapes] + codes

    def shape_of(self, keys: np.ndarray) -> np.ndarray:
        return self.firsts.searchsorted(keys, side="right") - 1

    def split(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each key's shape, bin (0 starts at the anchor) and packed letters."""
        shapes = self.shape_of(keys)
        rest, widths = keys - self.firsts[shapes], self.widths[shapes]
        return shapes, (rest >> widths) + self.places.start, rest & ((1 << widths) - 1)

    def letters(self, keys: np.ndarray) -> np.ndarray:
        """Keys x positions: a group's code, `len(groups)` for any letter, and one more past the end."""
        shapes, _, codes = self.split(keys)
        letters = np.full((len(keys), self.lengths.max()), len(self.groups) + 1, np.uint8)
        for position in reversed(range(letters.shape[1])):
            marks = np.array([shape[position : position + 1] for shape in self.shapes])
            fixed = (marks == "x")[shapes]
            np.copyto(letters[:, position], codes & ((1 << self.bits) - 1), "unsafe", where=fixed)
            np.copyto(letters[:, position], len(self.groups), where=(marks == ".")[shapes])
            codes >>= fixed * self.bits
        return letters
