"""`--groups` and `--fit-on`: a column of a dataset, or a SQL expression over its columns."""

from collections.abc import Sequence
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from featstore.core import parquet, queries
from featstore.core.errors import FeatstoreError, some
from featstore.store.columns import ROW


def read_columns(parts: Sequence[Path], names: Sequence[str]) -> pl.DataFrame:
    """Columns of a version's samples. One that an appended part lacks is null there."""
    frames = (pl.DataFrame(parquet.read(path, list(names))) for path in parts)
    return pl.concat(frames, how="diagonal_relaxed")


def evaluated(parts: Sequence[Path], expression: str, option: str) -> pl.Series:
    """The value for each sample. The SQL may come from a colleague's store, so it can open no file."""
    known: dict[str, None] = {}
    for path in parts:
        with parquet.opened(path) as file:
            known |= dict.fromkeys(name for name in file.schema_arrow.names if name != ROW)
    if expression in known:
        return read_columns(parts, [ROW, expression])[expression]
    samples = read_columns(parts, [ROW, *(name for name in known if name.lower() in expression.lower())])
    with queries.connect(enable_external_access=False) as connection:
        connection.register("samples", samples.to_arrow())
        try:
            values = connection.sql(f"SELECT ({expression}\n) FROM samples ORDER BY {ROW}").pl().to_series()
        except duckdb.Error as error:
            cause = (
                str(error)
                .splitlines()[0]
                .rstrip("!.")
                .partition("Error: ")[2]
                .removesuffix(" in FROM clause")
            )
            raise FeatstoreError(
                f"Cannot use {option} {expression!r}. {cause}. The columns are {some(known, 20)}."
            ) from None
    if len(values) != len(samples):
        raise FeatstoreError(f"{option} {expression!r} must give one value for each sample.")
    return values


def linked(columns: Sequence[pl.Series]) -> np.ndarray:
    """Group numbers under which samples that share a value in any column are together. Nulls link nothing."""
    samples = len(columns[0])
    rows, values, nodes = [], [], samples
    for column in columns:
        rows.append(column.is_not_null().arg_true().to_numpy())
        values.append(column.drop_nulls().rank("dense").to_numpy().astype(np.int64) + nodes - 1)
        nodes += column.n_unique()
    edges = np.concatenate(rows), np.concatenate(values)
    graph = sp.coo_array((np.ones(len(edges[0]), bool), edges), shape=(nodes, nodes))
    return connected_components(graph, directed=False)[1][:samples]
