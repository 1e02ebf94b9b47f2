"""Patterns of letters, as names and as motifs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa

from featstore.core.sequences import buffers

ANY = "any"  # A set of letters is in upper case, so this is none.
_COMPLEMENT = str.maketrans("ACGT", "TGCA")
_BATCH = 1 << 18  # patterns spelled at once


def symbol(letters: str) -> str:
    if letters == ANY:
        return "."
    text = re.escape("".join(sorted(letters)))
    return f"[{text}]" if len(letters) > 1 else text


def _spelled(cells: np.ndarray, sets: Sequence[str]) -> pl.Series:
    """Symbols laid end to end are already the names' text, so no Python string is made."""
    symbols, names = pa.array(map(symbol, sets), pa.large_string()), [pl.Series([], dtype=pl.String)]
    for start in range(0, len(cells), _BATCH):
        text, offsets = buffers(symbols.take(cells[start : start + _BATCH].ravel()))
        ends = offsets[:: cells.shape[1]].copy()
        names.append(
            pl.Series(pa.LargeStringArray.from_buffers(len(ends) - 1, *map(pa.py_buffer, (ends, text))))
        )
    return pl.concat(names)


@dataclass(frozen=True)
class Patterns:
    cells: np.ndarray  # patterns x positions: a place in `sets`
    sets: Sequence[str]  # the letters allowed at a position, `ANY`, or none past the pattern's end

    def forward(self) -> pl.Series:
        """Each pattern as a regular expression."""
        return _spelled(self.cells, self.sets)

    def reverse(self) -> pl.Series:
        """The same for its reverse complement."""
        return _spelled(self.cells[:, ::-1], [letters.translate(_COMPLEMENT) for letters in self.sets])

    def names(self, both_strands: bool) -> pl.Series:
        """On both strands, `AAC|GTT`; a pattern that is its own reverse complement stands alone."""
        forward = self.forward()
        if not both_strands:
            return forward
        reverse = self.reverse()
        return forward.zip_with(forward == reverse, forward + "|" + reverse)

    def motifs(self, alphabet: str) -> list[np.ndarray]:
        """Width x letters, with equal shares for the letters that a position allows."""
        allowed = np.array([[letters == ANY or one in letters for one in alphabet] for letters in self.sets])
        sizes = allowed.sum(axis=1)
        shares = allowed / np.maximum(sizes, 1)[:, None]
        return [shares[cells[sizes[cells] > 0]] for cells in self.cells]
