"""Letters: which ones count, and their integer codes."""

from dataclasses import dataclass
from functools import cached_property
from string import ascii_uppercase

import numpy as np

from featstore.core.errors import FeatstoreError, unknown

OUTSIDE = 255  # the code of a letter that is not in the alphabet
_NUCLEOTIDE_SHARE = 0.9

# Amino acids that replace each other: Murphy, Wallqvist and Levy 2000, and Dayhoff's six classes.
REDUCTIONS = {
    "murphy2": "ACFGILMPSTVWY/DEHKNQR",
    "murphy4": "AGPST/CILMV/DEHKNQR/FWY",
    "murphy8": "AG/CILMV/DENQ/FWY/H/KR/P/ST",
    "murphy10": "A/C/DENQ/FWY/G/H/ILMV/KR/P/ST",
    "murphy15": "A/C/D/E/FY/G/H/ILMV/KR/N/P/Q/S/T/W",
    "dayhoff6": "AGPST/C/DENQ/FWY/HKR/ILMV",
}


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
    if len(letters) < 2 or not letters.isascii():
        raise FeatstoreError(
            f"The alphabet {name!r} must be dna, rna, protein, or two or more ASCII letters."
        )
    return {"dna": DNA, "rna": DNA, "protein": PROTEIN}.get(name.lower(), Alphabet(letters, letters))


def detect(byte_counts: np.ndarray) -> Alphabet:
    """DNA or protein, by the share of ACGTUN among all letters. Takes the count of each byte."""
    upper = byte_counts[ord("A") : ord("Z") + 1] + byte_counts[ord("a") : ord("z") + 1]
    nucleotides = sum(upper[ord(letter) - ord("A")] for letter in "ACGTUN")
    return DNA if nucleotides >= _NUCLEOTIDE_SHARE * upper.sum() else PROTEIN


def resembles(byte_counts: np.ndarray) -> str:
    """`dna` or `protein` where the letters leave no doubt, else '', as for a short or masked sequence."""
    count = {
        letter: byte_counts[ord(letter)] + byte_counts[ord(letter.lower())] for letter in ascii_uppercase
    }
    total = sum(count.values())
    if sum(count[letter] for letter in "EFILPQ") >= max(2, total / 10):  # No nucleotide code uses these.
        return "protein"
    bases = [count["A"], count["C"], count["G"], count["T"] + count["U"]]
    return "dna" if sum(bases) >= 10 and np.count_nonzero(bases) > 2 and detect(byte_counts) is DNA else ""


def reduced(alphabet: Alphabet, reduce: str | None) -> list[str]:
    """The groups of letters that count as one, in the order of their names: single letters come first."""
    text = REDUCTIONS.get(reduce or "", reduce or "").upper()
    if reduce and "/" not in text:
        raise unknown("reduced alphabet", reduce, [*REDUCTIONS, "ILMV/FWY/KR (your own groups)"])
    letters = text.replace("/", "")
    if len(set(letters)) < len(letters) or not set(letters) <= set(alphabet.letters):
        raise FeatstoreError(f"reduce={reduce!r} must use only the letters {alphabet.letters}, each once.")
    groups = [*filter(None, text.split("/")), *set(alphabet.letters) - set(letters)]
    return sorted(("".join(sorted(group)) for group in groups), key=lambda group: (len(group) > 1, group))
