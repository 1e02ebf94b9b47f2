"""The Broad Institute's GCT matrices, versions 1.2 and 1.3, and their CLS labels."""

from dataclasses import replace
from itertools import islice

import polars as pl

from featstore.core.errors import some
from featstore.read import matrix_table, names, records
from featstore.read.parts import Columns, Measurements
from featstore.read.sources import Source

_NOTHING = "-666"  # GCT 1.3's missing annotation


def _cleaned(columns: Columns) -> Columns:
    return {name: cells.replace(_NOTHING, None) for name, cells in columns.items()}


def read(source: Source) -> Measurements:
    _, first = next(source.lines())
    separator = "," if "," in first else "\t"

    def rows() -> records.Records:
        return records.split(source, source.lines(), separator)

    top = [(number, records.cells(record)) for number, record in islice(rows(), 3)]
    if len(top) < 3:
        raise source.error("a GCT file has a version, a shape and a header, but this one ends before them.")
    (_, version), (number, shape), (_, header) = top
    sizes = " ".join(shape).split()
    if len(sizes) not in (2, 4) or not all(size.isascii() and size.isdigit() for size in sizes):
        raise source.error(
            f"expected the numbers of genes and samples, but found {some(sizes)}.", f"line {number}"
        )
    genes, samples, described, text_rows = [*map(int, sizes), int(version[0] != "#1.3"), 0][:4]
    while not header[-1]:
        header.pop()
    text = frozenset(range(min(described + 1, len(header))))
    table = records.table(
        source,
        header,
        lambda: islice(rows(), 3, None),
        genes="rows",
        ids=0,
        text_columns=text,
        text_rows=text_rows,
    )
    matrix = matrix_table.read(table)
    found = len(matrix.features), len(matrix.samples.ids)
    if found != (genes, samples):
        raise source.error(
            f"it states {genes:,} genes x {samples:,} samples, but has {found[0]:,} x {found[1]:,}.",
            f"line {number}",
        )
    columns = _cleaned(matrix.samples.columns)
    about = replace(matrix.samples, columns=columns, label=next(filter(names.LABEL.fullmatch, columns), None))
    return replace(matrix, samples=about, descriptions=_cleaned(matrix.descriptions))


def classes(source: Source) -> pl.Series:
    """The labels of a CLS file, in the order of the matrix's samples."""
    lines = [line.split() for _, line in source.lines() if line.strip()]
    if lines[0][0].startswith("#"):
        raise source.error("this CLS file holds numbers, not classes.")
    declared = " ".join(lines[1]).removeprefix("#").split()
    words = [word for line in lines[2:] for word in line]
    stated = int(lines[0][0]), int(lines[0][1])
    if stated != (len(words), len(declared)) or len(set(words)) > len(declared):
        raise source.error(
            f"it states {stated[0]:,} samples in {stated[1]:,} classes, but has {len(words):,} labels "
            f"of {len(set(words)):,} kinds and names {len(declared):,} classes."
        )
    by_appearance = dict(zip(dict.fromkeys(words), declared, strict=False))
    by_index = {str(index): name for index, name in enumerate(declared)}
    if set(words) <= set(declared):
        return pl.Series(words, dtype=pl.String)
    # GenePattern takes 0 for the first name; GSEA takes the first label that appears. Some count from 1.
    if not set(words) <= set(by_index):
        by_index = {str(index): name for index, name in enumerate(declared, 1)}
    for word, name in by_appearance.items():
        other = word if word in declared else by_index.get(word, name)
        if other != name:
            raise source.error(
                f"{word} means {other!r} by its number or name but {name!r} by order of appearance, and "
                "programs differ. Write the class names in place of these labels."
            )
    return pl.Series([by_appearance[word] for word in words], dtype=pl.String)
