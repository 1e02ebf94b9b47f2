"""Telling formats apart by their content, and handing each source to its module.

A format's module is imported when a file needs it, since some bring heavy or optional libraries.
"""

import re
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import scipy.sparse as sp

from featstore.read import arrays, frames, matrix_table, sequence_table
from featstore.read.bed import Intervals
from featstore.read.parts import Measurements, Samples
from featstore.read.sources import Source
from featstore.read.table import Table

Parts = Callable[[], Iterator[Samples]]  # Each call reads the sequences from their start.

_READERS = {
    "fasta": "fasta.read",
    "fastq": "fastq.read",
    "bed": "bed.read",
    "table": "delimited.read",
    "excel": "excel.read",
    "parquet": "frames.parquet",
    "arff": "arff.read",
    "gct": "gct.read",
    "geo": "geo.read",
    "10x": "tenx.read",
    "10x-h5": "hdf5.tenx",
    "h5ad": "hdf5.h5ad",
}
_MAGIC = {b"PAR1": "parquet", b"PK\x03\x04": "excel", b"\xd0\xcf\x11\xe0": "excel", b"\x89HDF": "hdf5"}
_SIGNS = {
    "gct": r'\A"?#1\.[23]\b',
    "geo": r'\A"?!(Series|Sample|series_matrix)_',
    "10x": r"\A%%MatrixMarket",
    "arff": r"(?i)\A(\s*%.*\n)*\s*@relation\b",
    "fastq": r"\A@.*\n([^@>\t,\n]*\n)+?\+",
    "cls": r"\A(\d+[ \t]+\d+[ \t]+1\s*\n\s*#|#numeric)",
    "motifs": r"\AMEME version",
    "fasta": r"\A(([;#!].*|(?![;#!])[^\t,;\n]*)\n)*?[ \t]*>",
    "bed": r"\A((track|browser|#).*\n)*chr\w+\t\d+\t\d+\s",
}
_ENDINGS = {  # for text that bears none of these signs
    **dict.fromkeys([".fa", ".fasta", ".fna", ".faa"], "fasta"),
    **dict.fromkeys([".fq", ".fastq"], "fastq"),
    **dict.fromkeys([".bed", ".narrowpeak", ".broadpeak"], "bed"),
}
_REFUSED = {
    "cls": "a CLS file holds labels. Give it after --labels, with its matrix.",
    "motifs": "it holds motifs, not samples.",
}


def detect(source: Source) -> str:
    if source.options.input_format:
        return source.options.input_format
    if source.path.is_dir():
        return "10x"
    if found := _MAGIC.get(source.head[:4]):
        return found
    if not (start := source.start.lstrip()):
        raise source.error("the file is empty.")
    endings = (_ENDINGS.get(ending.lower()) for ending in source.path.suffixes[-2:])
    named = next(filter(None, endings), "bed" if source.options.genome else "table")
    return next((name for name, sign in _SIGNS.items() if re.match(sign, start + "\n")), named)


def _reader(source: Source) -> tuple[str, Callable[[Source], Any]]:
    format = detect(source)
    if format in _REFUSED:
        raise source.error(_REFUSED[format])
    module, _, function = _READERS.get(format, "hdf5.read").partition(".")
    return format, getattr(import_module(f"featstore.read.{module}"), function)


def is_frame(data: Any) -> bool:
    return isinstance(data, dict | pl.LazyFrame | pa.RecordBatchReader) or hasattr(data, "columns")


def is_array(data: Any) -> bool:
    """Whether `data` is in memory and has no names of its own."""
    return isinstance(
        data, list | tuple | np.ndarray | pl.Series | pa.Array | pa.ChunkedArray
    ) or sp.issparse(data)


def side_table(source: Source) -> Table:
    """A source of labels or descriptions."""
    if source.data is not None:
        return frames.in_memory(source)
    format, reader = _reader(source)
    if format not in ("table", "excel", "parquet", "arff"):
        raise source.error(f"expected a table with a column of ids, but this is {format}.")
    return reader(source)


def content(source: Source, ids: Any, feature_names: Any) -> Measurements | Intervals | Parts:
    if source.data is None:
        format, reader = _reader(source)
        found = partial(reader, source) if format in ("fasta", "fastq") else reader(source)
    elif hasattr(source.data, "obs_names"):
        found = import_module("featstore.read.hdf5").annotated(source, source.data)
    elif is_frame(source.data) and not arrays.has_own_reader(source.data):
        found = frames.in_memory(source)
    else:
        found = arrays.read(source, ids, feature_names)
    if not isinstance(found, Table):
        return found
    column = sequence_table.sequence_column(found)
    return matrix_table.read(found) if column is None else partial(sequence_table.read, found, column)
