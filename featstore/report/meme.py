"""Sequence features as a file in MEME's minimal motif format."""

from collections.abc import Iterator
from os import PathLike
from pathlib import Path

from featstore.core import alphabets
from featstore.core.errors import FeatstoreError, log
from featstore.report.motifs import coded, holders, ranked_motifs
from featstore.report.page import destination
from featstore.report.study import Study
from featstore.store import Store
from featstore.store.motifs import origins

MOST_MOTIFS = 10_000


def _lines(study: Study) -> Iterator[str]:
    _, letters, background = coded(study)
    motifs = list(ranked_motifs(study, MOST_MOTIFS))
    if not motifs:
        raise FeatstoreError(
            f"{study.item.name} has no weight matrix, and no pattern with a column of its own. "
            "Make some with --features pwm or msg."
        )
    if len(study.ranked) > MOST_MOTIFS:
        log.warning(
            "Only the best %s of %s features are written.", f"{MOST_MOTIFS:,}", f"{len(study.ranked):,}"
        )
    yield from ("MEME version 4", "")
    supervised = study.holder is None or study.holder.details["supervised"]
    for line in origins(study.recipe, study.dataset if supervised else None):
        yield from (line, "")
    if letters in (alphabets.DNA.letters, alphabets.PROTEIN.letters):
        yield f"ALPHABET= {letters}"
    else:
        yield from ('ALPHABET "custom"', *letters, "END ALPHABET")
    if letters == alphabets.DNA.letters:
        yield from (
            "",
            "strands: + -" if any(motif.both_strands for motif in motifs) else "strands: +",
        )
    yield from ("", "Background letter frequencies")
    yield " ".join(f"{letter} {share:.5f}" for letter, share in zip(letters, background, strict=True))
    for motif, counts in zip(motifs, holders(study, motifs), strict=True):
        width, size = motif.matrix.shape
        sites = max(sum(counts.values()), size)  # Readers round to whole sites, and need one for a column.
        yield from ("", f"MOTIF {'_'.join(motif.name.split())}")
        yield f"letter-probability matrix: alength= {size} w= {width} nsites= {sites} E= 0"
        yield from (" ".join(f"{share:.5f}" for share in column) for column in motif.matrix)


def write_motifs(store: Store, name: str, path: str | PathLike[str]) -> Path:
    """Write the motifs among the features of `name`, best first."""
    path = destination(path)
    with store.working():
        path.write_text("\n".join(_lines(Study(store[name]))) + "\n", "utf-8")
    return path
