"""Minimizers: a sample of each sequence's words, such that a long shared stretch always shares one."""

from dataclasses import dataclass
from functools import partial
from math import log2
from typing import Any

import numpy as np
import pyarrow as pa

from featstore.core import alphabets
from featstore.core.alphabets import DNA, OUTSIDE, Alphabet
from featstore.core.blocks import Block
from featstore.core.compiled import kernel
from featstore.core.execute import run
from featstore.core.sequences import Sequences, buffers

_WORD_BITS = 44  # Words this long are rarely shared by chance, and their codes fit in 64 bits.
_MOST_WORDS = 8_000_000  # Past this the sample thins, so memory stays flat and stretches get longer.
_LONGEST_PERIOD = 6


@kernel
def _is_simple(codes: np.ndarray) -> bool:
    """Whether three quarters of a word repeat with a short period, as in poly-A or a microsatellite."""
    for period in range(1, min(_LONGEST_PERIOD, len(codes) // 3) + 1):
        same = 0
        for i in range(period, len(codes)):
            same += codes[i] == codes[i - period]
        if 4 * same >= 3 * (len(codes) - period):
            return True
    return False


@kernel
def _hashes(codes: np.ndarray, size: int, k: int, stranded: bool, out: np.ndarray) -> None:
    """Scramble the word that starts at each letter. A word with a letter outside the alphabet is skipped."""
    top = size ** (k - 1)
    forward = reverse = filled = 0
    for i in range(len(codes)):
        code: Any = np.int64(codes[i])
        if code == OUTSIDE:
            forward = reverse = filled = 0
            continue
        if filled >= k:
            forward -= codes[i - k] * top
        forward, reverse, filled = forward * size + code, (reverse >> 2) + (3 - code) * top, filled + 1
        if filled >= k:
            word = np.uint64(min(forward, reverse) if stranded else forward) * np.uint64(0x9E3779B97F4A7C15)
            out[i - k + 1] = (word ^ (word >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)


@kernel
def _minimizers(
    codes: np.ndarray, hashes: np.ndarray, offsets: np.ndarray, k: int, window: int
) -> np.ndarray:
    """Where the least hash of each `window` words in a row starts, or of all, if a sequence has fewer."""
    places, found = np.empty(len(codes), np.int64), 0
    for row in range(len(offsets) - 1):
        first, words = offsets[row], offsets[row + 1] - offsets[row] - k + 1
        span, least = min(window, words), -1
        for start in range(first, first + words - span + 1 if words > 0 else first):
            before = least
            if least < start:
                least = start
                for i in range(start + 1, start + span):
                    if hashes[i] < hashes[least]:
                        least = i
            elif hashes[start + span - 1] < hashes[least]:
                least = start + span - 1
            if least != before and ~hashes[least] and not _is_simple(codes[least : least + k]):
                places[found] = least
                found += 1
    return places[:found]


def _sketch_block(
    alphabet: Alphabet, k: int, window: int, block: Block[pa.LargeStringArray]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    letters, offsets = buffers(block.read())
    codes, hashes = alphabet.codes[letters], np.full(len(letters), ~np.uint64(0))
    _hashes(codes, len(alphabet.letters), k, alphabet == DNA, hashes)
    places = _minimizers(codes, hashes, offsets, k, window)
    rows = np.repeat(np.arange(len(block)), np.diff(np.searchsorted(places, offsets)))
    return hashes[places], (rows + block.start).astype(np.int32), (places - offsets[rows]).astype(np.int32)


@dataclass(frozen=True)
class Sketch:
    """The sampled words, in the order in which they occur. DNA's two strands give the same words."""

    hashes: np.ndarray
    rows: np.ndarray
    places: np.ndarray
    k: int
    stretch: int  # Sequences that share this many letters in a row share a word.


def alphabet_of(X: Sequences) -> Alphabet:
    if X.alphabet:
        return alphabets.named(X.alphabet)
    return alphabets.detect(np.bincount(buffers(X.blocks[0].read())[0], minlength=256))


def sketch(X: Sequences, alphabet: Alphabet) -> Sketch:
    k = round(_WORD_BITS / log2(len(alphabet.letters)))
    window = max(k // 2, 2 * X.letters // _MOST_WORDS)
    parts = run(partial(_sketch_block, alphabet, k, window), X.blocks, "Finding near-copies")
    hashes, rows, places = map(np.concatenate, zip(*parts, strict=True))
    return Sketch(hashes, rows, places, k, k + window - 1)
