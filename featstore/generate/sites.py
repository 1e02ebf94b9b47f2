"""The best window of each sequence under each weight matrix, and the letters found in those windows."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from featstore.core.alphabets import Alphabet
from featstore.core.compiled import kernel
from featstore.core.sequences import buffers

_STRIDE = 16  # columns of a matrix that one pass of the scan adds
_BARRED = -1e6  # the weight of a letter outside the alphabet, and of the void past a sequence's end


@dataclass(frozen=True)
class Coded:
    """Sequences as letter codes. `size`, one past the alphabet's last code, stands for any other letter."""

    codes: np.ndarray
    starts: np.ndarray
    stops: np.ndarray
    size: int

    @classmethod
    def of(cls, array: pa.LargeStringArray, alphabet: Alphabet) -> "Coded":
        letters, offsets = buffers(array)
        size = len(alphabet.letters)
        return cls(np.minimum(alphabet.codes, size)[letters], offsets[:-1], offsets[1:], size)

    def __getitem__(self, rows: np.ndarray) -> "Coded":
        return Coded(self.codes, self.starts[rows], self.stops[rows], self.size)

    def spelled(self, letters: str) -> pa.LargeStringArray:
        """A whole block as text, with a null character for any other letter."""
        text = np.frombuffer(letters.encode() + b"\0", np.uint8)[self.codes]
        offsets = np.append(self.starts, len(text))
        return pa.LargeStringArray.from_buffers(len(self.starts), pa.py_buffer(offsets), pa.py_buffer(text))


@dataclass(frozen=True)
class Sites:
    """Sequences x matrices. Without a valid window, the start is -1 and the score far below 0."""

    scores: np.ndarray
    starts: np.ndarray
    reverse: np.ndarray
    widths: np.ndarray  # one for each matrix


@kernel
def _scan(
    codes: np.ndarray, starts: np.ndarray, stops: np.ndarray, size: int, table: np.ndarray, bonus: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`table` is pairs of columns x pairs of letters x matrices, so that one addition serves two columns of
    eight or more matrices."""
    steps, _, count = table.shape
    best = np.full((len(starts), count), _BARRED / 2, np.float32)
    where = np.full((len(starts), count), -1, np.int32)
    total = np.zeros(count, np.float32)
    for row in range(len(starts)):
        start, length = starts[row], stops[row] - starts[row]
        pairs = np.full(length + 2 * steps, size * (size + 2), np.uint16)
        for i in range(length):
            pairs[i] = codes[start + i] * (size + 1) + (codes[start + i + 1] if i + 1 < length else size)
        for place in range(length):
            region = place * len(bonus) // length
            for j in range(0, steps, _STRIDE // 2):
                i, ends = place + 2 * j, j + _STRIDE // 2 == steps
                a, b, c, d = pairs[i], pairs[i + 2], pairs[i + 4], pairs[i + 6]
                e, f, g, h = pairs[i + 8], pairs[i + 10], pairs[i + 12], pairs[i + 14]
                for m in range(count):
                    left = table[j, a, m] + table[j + 1, b, m] + table[j + 2, c, m] + table[j + 3, d, m]
                    right = table[j + 4, e, m] + table[j + 5, f, m] + table[j + 6, g, m] + table[j + 7, h, m]
                    score = left + right + (total[m] if j else bonus[region, m])
                    if ends:
                        record, at = best[row, m], where[row, m]
                        where[row, m] = np.int32(place) if score > record else at
                        best[row, m] = max(score, record)
                    else:
                        total[m] = score
    return best, where


@kernel
def _tally(
    codes: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    firsts: np.ndarray,
    reverse: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
) -> None:
    count, width, size = sums.shape
    for row in range(len(starts)):
        sequence = codes[starts[row] : stops[row]]
        for m in range(count):
            weight, first, step = weights[row, m], firsts[row, m], -1 if reverse[row, m] else 1
            for j in range(width if weight else 0):
                i = first + step * j
                if 0 <= i < len(sequence) and sequence[i] < size:
                    sums[m, j, sequence[i] if step == 1 else size - 1 - sequence[i]] += weight


def best_sites(
    sequences: Coded,
    weights: np.ndarray,
    both_strands: bool,
    widths: np.ndarray | None = None,
    bonus: np.ndarray | None = None,
) -> Sites:
    """Scan with `weights`, matrices x columns x letters. Ties go to the forward strand, then the first.

    `widths` gives the columns in use where they differ; the rest must be zero. `bonus`, regions x
    matrices, is added to the windows that start in each equal part of a sequence.
    """
    count, width, size = weights.shape
    strands = 1 + both_strands
    table = np.zeros((-(-width // _STRIDE) * _STRIDE, size + 1, strands, count), np.float32)
    widths = np.full(count, width) if widths is None else widths
    columns = np.arange(width)[:, None]
    table[:width, :size, 0] = weights.transpose(1, 2, 0)
    if both_strands:
        table[:width, :size, 1] = weights[np.arange(count), widths - 1 - columns, ::-1].transpose(0, 2, 1)
    table[:width, size] = np.where(columns < widths, _BARRED, 0)[:, None]
    bonus = np.zeros((1, count), np.float32) if bonus is None else bonus
    pairs = table[0::2, :, None] + table[1::2, None, :]
    scores, starts = _scan(
        sequences.codes,
        sequences.starts,
        sequences.stops,
        size,
        pairs.reshape(len(pairs), (size + 1) ** 2, strands * count),
        np.concatenate([bonus] * strands, axis=1),
    )
    other = slice((strands - 1) * count, None)
    reverse = scores[:, other] > scores[:, :count]
    return Sites(
        np.maximum(scores[:, other], scores[:, :count]),
        np.where(reverse, starts[:, other], starts[:, :count]),
        reverse,
        widths,
    )


def letter_sums(sequences: Coded, sites: Sites, weights: np.ndarray, margin: int = 0) -> np.ndarray:
    """Matrices x columns x letters: the summed `weights` of the sites that have that letter in that column.

    The columns start `margin` letters before the sites, and end that far past the widest.
    """
    sums = np.zeros((len(sites.widths), sites.widths.max() + 2 * margin, sequences.size), np.float32)
    firsts = np.where(sites.reverse, sites.starts + (sites.widths - 1 + margin), sites.starts - margin)
    weights = np.ascontiguousarray(weights, np.float32)
    _tally(sequences.codes, sequences.starts, sequences.stops, firsts, sites.reverse, weights, sums)
    return sums
