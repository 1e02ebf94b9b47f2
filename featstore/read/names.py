"""The words that files use for their special columns and rows, and for paths that stand in for samples."""

import re
from collections import Counter

import polars as pl


def _words(pattern: str) -> re.Pattern[str]:
    """A space in `pattern` stands for any way of joining two words."""
    return re.compile("#?(?:{})".format(pattern.replace(" ", "[-_. ]?")), re.IGNORECASE)


_THING = "sample|patient|subject|cell|gene|ensgene|ensembl|entrez|hugo|probe|probeset|feature|transcript|seq"
_HANDLE = "ids?|names?|symbol|accession|number|barcode|ref"

LABEL = _words(r"labels?|class|class label|target|(?:class|label)[-_:]\S+")
SEQUENCE = _words("(?:dna |rna |protein |peptide )?(?:seq|sequence)s?")
ID = _words(
    f"|(?:(?:{_THING})s? )*(?:{_HANDLE})(?: (?:{_HANDLE}))?|(?!seq)(?:{_THING})s?|index|unnamed: 0|row names?"
)
DESCRIPTION = _words("(?:gene )?(?:description|title)")
# Numbers that describe a gene or a sample, and would otherwise pass for a sample or a gene.
ABOUT_GENES = _words(
    "(?:gene )?(?:chr|chrom|chromosome|start|end|stop|strand|length|width)|effective length|entrez.*"
)
ABOUT_SAMPLES = _words(
    "(?:batch|patient|subject|donor|replicate|group|fold|split|sample)(?: id)?|cell id|age|sex|unnamed: 0"
    # What Scanpy and Seurat compute:
    "|n counts|n genes(?: by counts)?|total counts(?: mt)?|pct counts mt|percent (?:mito|mt)|(?:s|g2m) score"
    "|n(?:count|feature) rna|louvain|leiden|seurat clusters"
)
QUALITY = _words("(?:.*[^a-z])?(?:detection|p val(?:ue)?)(?:[^a-z].*)?")
TOTAL = _words("(?:grand )?totals?:?|sum")
HTSEQ_TOTALS = [
    f"{prefix}{name}"
    for name in ("no_feature", "ambiguous", "too_low_aQual", "not_aligned", "alignment_not_unique")
    for prefix in ("__", "")
]

ALIGNMENT = re.compile(r".+\.(?:bam|sam|cram)", re.IGNORECASE)
_ENDINGS = re.compile(
    r"(?:[._]?Aligned\.(?:sortedByCoord\.)?out|[._]sorted"
    r"|\.(?:bam|sam|cram|txt|tsv|csv|tab|counts?|htseq|gz|bz2|xz))+$",
    re.IGNORECASE,
)


def among(cells: pl.Series, words: re.Pattern[str]) -> pl.Series:
    """A mask of the cells that are one of these words."""
    return cells.str.contains(f"(?i)^{words.pattern}$").fill_null(False)


def stems(paths: list[str]) -> list[str]:
    """File names without their endings. Names that clash take as many folders as tell them apart.

    >>> stems(["/runs/a.sorted.bam", "/runs/b/hits.bam", "/runs/c/hits.bam"])
    ['a', 'b_hits', 'c_hits']
    """
    folders = [re.split(r"[/\\]", _ENDINGS.sub("", path)) for path in paths]
    found = [parts.pop() for parts in folders]
    while True:
        counts = Counter(found)
        clashing = [place for place, stem in enumerate(found) if counts[stem] > 1 and folders[place]]
        if not clashing:
            return found
        for place in clashing:
            found[place] = "_".join(filter(None, [folders[place].pop(), found[place]]))
