"""Single-cell data in HDF5: AnnData files and objects, and Cell Ranger's `.h5`. Values are read by blocks."""

import warnings
from functools import partial
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp

from featstore.core.errors import FeatstoreError, unknown
from featstore.core.matrix import Values
from featstore.read import frames, names
from featstore.read import tenx as folders
from featstore.read.parts import Measurements, Samples, as_text
from featstore.read.sources import Source

try:
    import anndata
    import h5py
except ImportError:
    raise FeatstoreError(
        "Reading .h5ad and .h5 files needs anndata and h5py. "
        'In your clone of featstore, run: pip install ".[singlecell]"'
    ) from None

_GENES_AT_ONCE = 500  # of a matrix that is stored by gene


def _open(source: Source) -> h5py.File:
    """The file stays open for as long as one of its arrays is in use."""
    with source.parsing("HDF5"):
        return h5py.File(source.path, "r")


def read(source: Source) -> Measurements:
    with source.parsing("HDF5"), _open(source) as file:
        is_annotated = "obs" in file
    return h5ad(source) if is_annotated else tenx(source)


def _rows(values: Any, start: int, stop: int) -> Values:
    if getattr(values, "format", None) != "csc" or sp.issparse(values):
        return values[start:stop]
    # Asked for rows, anndata would load the whole file.
    steps = range(0, values.shape[1], _GENES_AT_ONCE)
    return sp.hstack([values[:, first : first + _GENES_AT_ONCE][start:stop] for first in steps])


def _measurements(source: Source, values: Any, obs: Any, var: Any) -> Measurements:
    if values is None:
        raise source.error("it has no matrix X. If the values are in a layer, name it with --layer.")
    if tuple(values.shape) != (len(obs), len(var)):
        raise source.error(
            f"the matrix has shape {values.shape}, for {len(obs):,} cells and {len(var):,} genes."
        )
    ids, features = (as_text(frames.series(frame.index.astype(str))) for frame in (obs, var))
    columns = frames.pandas_columns(obs)
    stored = (
        values.nnz if sp.issparse(values) else len(values.group["data"]) if hasattr(values, "group") else None
    )
    samples = Samples(ids, columns, next(filter(names.LABEL.fullmatch, columns), None))
    return Measurements(
        samples, features, frames.pandas_columns(var), partial(_rows, values), values.dtype, stored
    )


def _layer(source: Source, layers: list[str], has_raw: bool) -> str | None:
    choices, wanted = [name for name in layers if name] + ["raw"] * has_raw, source.options.layer
    if wanted and wanted not in choices:
        raise source.error(str(unknown("--layer", wanted, choices)))
    if choices and not wanted:
        source.note(f"Read X; --layer can name {' or '.join(map(repr, choices))}.")
    return wanted


def annotated(source: Source, data: Any) -> Measurements:
    layer = _layer(source, list(data.layers), data.raw is not None)
    if layer and layer not in data.layers:
        return _measurements(source, data.raw.X, data.obs, data.raw.var)
    return _measurements(source, data.layers[layer] if layer else data.X, data.obs, data.var)


def h5ad(source: Source) -> Measurements:
    file = _open(source)
    with source.parsing("AnnData"), warnings.catch_warnings(action="ignore"):  # They are about old versions.
        if isinstance(file["obs"], h5py.Dataset):  # Before anndata 0.7; only its own reader knows the layout.
            return annotated(source, anndata.read_h5ad(source.path))
        # Not `read_h5ad`, which loads every layer even when it leaves X on disk.
        layers = file.get("layers", {})
        layer = _layer(source, list(layers), "raw/X" in file)
        group = file["raw"] if layer and layer not in layers else file
        values = layers[layer] if layer and layer in layers else group.get("X")
        if isinstance(values, h5py.Group):
            values = anndata.io.sparse_dataset(values)
        return _measurements(
            source, values, anndata.io.read_elem(file["obs"]), anndata.io.read_elem(group["var"])
        )


def tenx(source: Source) -> Measurements:
    file = _open(source)
    with source.parsing("Cell Ranger's output"):
        groups = [group for group in file.values() if isinstance(group, h5py.Group) and "barcodes" in group]
        if len(groups) != 1:
            raise source.error(
                f"expected AnnData or one 10x matrix, but this HDF5 file has {len(groups)} of those."
            )
        [group] = groups
        old = {"gene_id": "genes", "symbol": "gene_names"}
        new = {"gene_id": "features/id", "symbol": "features/name", "feature_type": "features/feature_type"}

        def text(path: str) -> pl.Series:
            return pl.Series(group[path].asstr("utf-8")[:].tolist(), dtype=pl.String)

        features = {name: text(path) for name, path in (new if "features" in group else old).items()}
        barcodes, data, genes, ends = text("barcodes"), group["data"], group["indices"], group["indptr"][:]
        width = len(features["gene_id"])

    def rows(start: int, stop: int) -> Values:
        span = slice(ends[start], ends[stop])
        block = sp.csr_array(
            (data[span], genes[span], ends[start : stop + 1] - ends[start]), (stop - start, width)
        )
        block.check_format()
        return block

    return folders.measurements(source, barcodes, features, rows, np.dtype(data.dtype), len(data))
