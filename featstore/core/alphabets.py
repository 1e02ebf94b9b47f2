"""Letters: which ones count, and their integer codes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

OUTSIDE = 255  # the code of a letter that is not in the alphabet
_NUCLEOTIDE_SHARE = 0.9


@dataclass(frozen=True)
class Alphabet:
    name: str
    letters: str  # upper case and sorted; a letter's code is its place here

    @cached_property
    def codes(self) -> np.ndarray:
        """The code of each of the 256 bytes. Case is ignored, and U is T in nucleotides."""
        table = np.full(256, OUTSIDE, np.uint8)
        for code, letter in enumerate(self.letters):
            for spelling in "TU" if (self.name, letter) == ("dna", "T") else letter:
                table[[ord(spelling), ord(spelling.lower())]] = code
        return table


DNA = Alphabet("dna", "ACGT")
PROTEIN = Alphabet("protein", "ACDEFGHIKLMNPQRSTVWY")


def named(name: str) -> Alphabet:
    """`dna`, `rna`, `protein`, or the letters of any other alphabet."""
    letters = "".join(sorted(set(name.upper())))
    return {"dna": DNA, "rna": DNA, "protein": PROTEIN}.get(name.lower(), Alphabet(letters, letters))


def detect(byte_counts: np.ndarray) -> Alphabet:
    """DNA or protein, by the share of ACGTUN among all letters. Takes the count of each byte."""
    upper = byte_counts[ord("A") : ord("Z") + 1] + byte_counts[ord("a") : ord("z") + 1]
    nucleotides = sum(upper[ord(letter) - ord("A")] for letter in "ACGTUN")
    return DNA if nucleotides >= _NUCLEOTIDE_SHARE * upper.sum() else PROTEIN
