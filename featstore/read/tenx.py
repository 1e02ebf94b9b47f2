"""10x Genomics folders: a Matrix Market file of genes x cells, with its features and barcodes."""

import io
from collections.abc import Callable

import numpy as np
import polars as pl
import scipy.io
import scipy.sparse as sp

from featstore.core.errors import some
from featstore.core.execute import resources
from featstore.core.matrix import Values
from featstore.read import records
from featstore.read.parts import Columns, Measurements, Samples
from featstore.read.sources import Source, tenx_files

_BYTES_A_VALUE = 48  # as text, as a triple, and by rows
_GENES = "Gene Expression"


def measurements(
    source: Source,
    barcodes: pl.Series,
    features: Columns,
    rows: Callable[[int, int], Values],
    dtype: np.dtype,
    stored: int,
) -> Measurements:
    """Genes go by their symbols. Antibody and guide counts are left out: they often are the labels."""
    kinds = features.get("feature_type", pl.Series([_GENES]))
    if (kinds == _GENES).any():
        features.pop("feature_type", None)
        if (kinds != _GENES).any():
            source.note(
                f"Left out the features of type {some(kinds.filter(kinds != _GENES).unique().sort())}."
            )
            kept, every = (kinds == _GENES).arg_true().to_numpy(), rows
            features = {name: cells.gather(kept) for name, cells in features.items()}
            rows = lambda start, stop: every(start, stop)[:, kept]  # noqa: E731
    symbols = features.pop("symbol" if "symbol" in features else "gene_id")
    return Measurements(Samples(barcodes), symbols, features, rows, dtype, stored)


def _columns(source: Source, names: list[str]) -> Columns:
    width = next(source.lines(), (0, ""))[1].count("\t") + 1
    blocks = list(records.blocks(source, records.split(source, source.lines(), "\t"), width))
    if not blocks:
        raise source.error("the file is empty.")
    return {
        name: pl.concat(block.text(column) for block in blocks) for column, name in enumerate(names[:width])
    }


def read(source: Source) -> Measurements:
    matrix, genes, cells = (Source(str(path), source.options, path) for path in tenx_files(source.path))
    features = _columns(genes, ["gene_id", "symbol", "feature_type"])
    barcodes = _columns(cells, ["barcode"])["barcode"]
    with matrix.parsing("a Matrix Market file"):
        height, width, stored, *_ = scipy.io.mminfo(io.BytesIO(matrix.head))
        if (height, width) != (len(features["gene_id"]), len(barcodes)):
            raise matrix.error(
                f"it has {height:,} genes x {width:,} cells, but {genes.path.name} has "
                f"{len(features['gene_id']):,} lines and {cells.path.name} has {len(barcodes):,}."
            )
        if stored * _BYTES_A_VALUE > resources().memory:
            raise matrix.error(
                f"its {stored:,} values do not fit the memory. Load Cell Ranger's .h5 file instead."
            )
        values = sp.csr_array(
            scipy.io.mmread(io.BytesIO("".join(matrix.chunks()).encode()), spmatrix=False).T
        )
    return measurements(
        source, barcodes, features, lambda start, stop: values[start:stop], values.dtype, values.nnz
    )
