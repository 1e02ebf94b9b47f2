"""How to read a dataset. The command line and the spec file take their options from this class."""

import re
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Literal, get_args

from featstore.core.errors import FeatstoreError, unknown

Format = Literal[
    "fasta", "fastq", "bed", "table", "excel", "parquet", "arff", "gct", "geo", "10x", "10x-h5", "h5ad"
]


@dataclass(frozen=True, kw_only=True)
class Options:
    """How to read a dataset. Most files need none of these.

    Attributes
    ----------
    labels
        A table of sample ids and labels, joined by id, or a CLS file. Other columns become annotations.
    label_column
        The column, row or FASTA header field that holds the labels.
    label_pattern
        A regular expression whose first group is the label, searched in each FASTA header or sample id.
    positive
        The class that evaluations and reports take as positive. By default the first LABEL=FILE.
    id_column
        The column that holds the ids of a table's rows.
    sequence_column
        The column that holds the sequences.
    annotations
        Columns or rows of a matrix that hold numbers but no measurements, such as a dose.
    genes
        Whether a matrix has its genes in rows or in columns.
    feature_annotations
        A table that describes the genes, joined by gene id.
    alphabet
        dna, rna, protein, or the letters of another alphabet. By default the letters decide.
    genome
        The FASTA file that BED and narrowPeak intervals refer to.
    width
        Cut each interval to this many bases, around its summit or else its middle.
    background
        Add negatives to one class: matched intervals of the genome, or shuffles that keep dinucleotides.
        auto is genome for intervals of one class, and else adds nothing.
    seed
        For the background, and in run for the folds and the steps too.
    input_format
        The format of the input files. By default their content decides.
    sheet
        The sheet of an Excel workbook.
    labels_sheet
        The sheet of a workbook of labels or feature annotations.
    layer
        The layer of an AnnData file, or raw, to read in place of X.
    header
        Whether a text table starts with column names. By default its first rows decide.
    decimal
        The decimal mark of a text table.
    encoding
        The encoding of text files that are not UTF-8, UTF-16 or Windows-1252.
    """

    labels: Path | None = None  # From Python also an array, a mapping or a frame.
    label_column: str | None = None
    label_pattern: str | None = None
    positive: str | None = None
    id_column: str | None = None
    sequence_column: str | None = None
    annotations: tuple[str, ...] = ()
    genes: Literal["rows", "columns"] | None = None
    feature_annotations: Path | None = None  # From Python also a mapping or a frame.
    alphabet: str | None = None
    genome: Path | None = None
    width: int | None = None
    background: Literal["genome", "shuffle", "auto"] | None = None
    seed: int = 0
    input_format: Format | None = None
    sheet: str | None = None
    labels_sheet: str | None = None
    layer: str | None = None
    header: bool | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        for field in fields(self):
            choices = [word for part in get_args(field.type) for word in get_args(part)]
            value = getattr(self, field.name)
            if choices and value is not None and value not in choices:
                raise unknown(f"--{field.name.replace('_', '-')}", str(value), choices)
        if isinstance(self.annotations, str):
            object.__setattr__(self, "annotations", (self.annotations,))
        if self.width is not None and self.width < 1:
            raise FeatstoreError(f"--width must be at least 1, not {self.width}.")
        if self.seed < 0:
            raise FeatstoreError(f"--seed must not be negative, but is {self.seed}.")
        if self.label_column and self.label_pattern:
            raise FeatstoreError("Give --label-column or --label-pattern, not both.")
        try:
            re.compile(self.label_pattern or "")
        except re.error as error:
            raise FeatstoreError(f"--label-pattern is no regular expression: {error}.") from None
