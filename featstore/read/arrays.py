"""Objects in memory that are no tables: NumPy and SciPy matrices, and collections of sequences."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp

from featstore.core.sequences import as_sequences
from featstore.read import fasta, frames
from featstore.read.parts import Measurements, Samples, as_text, no_ids
from featstore.read.sources import Source


def has_own_reader(data: Any) -> bool:
    """Whether what looks like a table is a mapping of ids to sequences, or a sparse pandas frame."""
    if isinstance(data, Mapping):
        return all(isinstance(value, str) for value in data.values())
    return frames.is_pandas(data) and hasattr(data, "sparse") and len(data.columns) > 0


def _names(source: Source, given: Any, count: int, what: str) -> pl.Series:
    if given is None:
        return no_ids(count)
    if len(given) != count:
        raise source.error(f"there are {len(given):,} {what}, where {count:,} are needed.")
    return as_text(frames.series(given))


def _sequences(source: Source, data: Any, ids: Any) -> Callable[[], Iterator[Samples]]:
    if hasattr(next(iter(data)), "seq"):  # Biopython's records
        own = (record.description.startswith(record.id) for record in data)
        headers = pl.Series([r.description if whole else r.id for r, whole in zip(data, own, strict=True)])
        sequences = as_sequences([str(record.seq) for record in data]).to_arrow()
        return lambda: fasta.described(source, iter([(headers, sequences)]))
    blocks = as_sequences(data).blocks
    names = _names(source, ids, len(data), "ids")
    return lambda: (Samples(names[block.span], sequences=block.read()) for block in blocks)


def read(source: Source, ids: Any, feature_names: Any) -> Measurements | Callable[[], Iterator[Samples]]:
    data = source.data
    turned = source.options.genes == "rows"
    if isinstance(data, Mapping):
        ids, data = list(data), list(data.values())
    elif frames.is_pandas(data):
        ids = data.index if frames.has_own_index(data) else None
        if data.ndim == 2:
            ids, feature_names = (data.columns, ids) if turned else (ids, data.columns)
            if any(kind.fill_value != 0 for kind in data.dtypes):
                raise source.error(
                    "a sparse frame must have 0 as its fill value. Convert it with to_dense()."
                )
            data = data.sparse.to_coo()
    elif isinstance(data, Iterator):
        data = list(data)
    with source.parsing("sequences or a matrix"):
        if not sp.issparse(data):
            if not len(data):
                raise source.error("there are no samples.")
            first = next(iter(data))
            if not isinstance(first, list | tuple | np.ndarray) or all(
                isinstance(cell, str) for cell in first
            ):
                return _sequences(source, data, ids)
            data = np.ma.filled(data.astype(float), np.nan) if np.ma.is_masked(data) else np.asarray(data)
            data = data.astype(float) if data.dtype == object else data
        if data.ndim != 2:
            raise source.error(f"a matrix has two dimensions, but this has {data.ndim}.")
        data = data.T if turned else data
        values = sp.csr_array(data) if sp.issparse(data) else data
    source.note(f"Genes are in {'rows, as --genes says' if turned else 'columns'}.")
    return Measurements(
        Samples(_names(source, ids, values.shape[0], "ids")),
        _names(source, feature_names, values.shape[1], "feature_names"),
        {},
        lambda start, stop: values[start:stop],
        values.dtype,
        values.nnz if sp.issparse(values) else None,
    )
