"""Weight matrices from MEME and JASPAR files.

Biopython reads JASPAR. Its MEME reader rounds each probability to a whole number of sites, which leaves
only zeros and ones in a database that states `nsites= 1`, and it takes no proteins.
"""

import io
import re
from collections import Counter
from collections.abc import Iterator
from os import PathLike

import numpy as np
from xopen import xopen

from featstore.core.errors import FeatstoreError

# The heading's fields, then each following line that starts with a number.
_MEME_MATRIX = re.compile(r"^[ \t]*letter-probability matrix:(.*)((?:\s*\n[ \t]*[-.\d].*)+)", re.MULTILINE)


def motif_text(path: str | PathLike) -> str:
    try:
        with xopen(path, encoding="utf-8-sig", threads=0) as file:
            return file.read()
    except (OSError, EOFError, ValueError) as error:
        raise FeatstoreError(f"Cannot read the motifs in {path}: {error}") from None


def is_one_stranded(text: str) -> bool:
    """Whether a MEME file says that its motifs are for the given strand alone."""
    return bool(re.search(r"^strands:[ \t]*\+[ \t]*$", text, re.MULTILINE))


def read_motifs(path: str | PathLike, text: str | None = None) -> dict[str, np.ndarray]:
    """Each motif's probabilities, columns x letters, with the letters in alphabetical order.

    A motif goes by its identifier and its other name, if it has one: `MA0139.1 CTCF`.
    `text` is the file's content, if that has been read.
    """
    text = motif_text(path) if text is None else text
    try:
        found = list(_jaspar(text) if text.lstrip().startswith(">") else _meme(text))
    except ValueError as error:
        raise FeatstoreError(f"Cannot read the motifs in {path}: {error}") from None
    if not found:
        raise FeatstoreError(f"{path} holds no motif. Give a file in MEME's text format or JASPAR's.")
    motifs, seen = {}, Counter[str]()
    for name, matrix in found:
        if not (matrix.size and np.isfinite(matrix).all() and matrix.min() >= 0 and matrix.sum(1).all()):
            raise FeatstoreError(f"Motif {name!r} in {path} needs counts or probabilities in every column.")
        seen[name] += 1
        motifs[name if seen[name] == 1 else f"{name} ({seen[name]})"] = matrix / matrix.sum(1, keepdims=True)
    return motifs


def _meme(text: str) -> Iterator[tuple[str, np.ndarray]]:
    for record in re.split(r"^MOTIF[ \t]+", text, flags=re.MULTILINE)[1:]:
        name = " ".join(record.partition("\n")[0].partition("\t")[0].split()[:2])
        match = _MEME_MATRIX.search(record)
        if not match:
            raise ValueError(f"{name!r} has no letter-probability matrix.")
        matrix = np.loadtxt(io.StringIO(match[2]), ndmin=2)
        stated = re.search(r"\bw=\s*(\d+)", match[1])
        if stated and int(stated[1]) != len(matrix):
            raise ValueError(f"{name!r} states a width of {stated[1]} but has {len(matrix)} rows.")
        yield name, matrix


def _jaspar(text: str) -> Iterator[tuple[str, np.ndarray]]:
    from Bio import motifs

    try:
        records = motifs.parse(io.StringIO(text), "jaspar")
    except Exception as error:  # Biopython raises a bare `Exception` for rows of unequal length.
        raise ValueError(error) from None
    if len(records) != len(re.findall(r"^\s*>", text, re.MULTILINE)):
        raise ValueError("each JASPAR motif needs four rows of counts, for A, C, G and T.")
    for motif in records:
        name = " ".join(dict.fromkeys([motif.matrix_id, motif.name]))
        yield name, np.array([motif.counts[letter] for letter in "ACGT"], float).T
