"""FASTQ, wrapped or not, through Biopython. Qualities are checked for length and left out."""

from collections.abc import Iterator

import polars as pl
import pyarrow as pa
from Bio.SeqIO.QualityIO import FastqGeneralIterator

from featstore.read import fasta
from featstore.read.parts import Samples
from featstore.read.sources import CHUNK, Source


def _records(source: Source) -> Iterator[tuple[pl.Series, pa.LargeStringArray]]:
    with source.parsing("FASTQ"), source.text() as text:
        records = FastqGeneralIterator(text)
        while True:
            headers, sequences, size = [], [], 0
            for header, sequence, _ in records:
                headers.append(header.strip())
                sequences.append(sequence)
                size += len(header) + len(sequence) + 32
                if size >= CHUNK:
                    break
            if not headers:
                return
            yield pl.Series(headers, dtype=pl.String), pa.array(sequences, pa.large_string())


def read(source: Source) -> Iterator[Samples]:
    return fasta.described(source, _records(source))
