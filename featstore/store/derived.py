"""A dataset defined by SQL over the store."""

import re
from typing import TYPE_CHECKING, Any

import duckdb
import numpy as np
import polars as pl
import scipy.sparse as sp

from featstore.core.errors import FeatstoreError, some
from featstore.core.matrix import Values
from featstore.core.queries import identifier
from featstore.read import Batch, Reading
from featstore.store.dataset import Dataset
from featstore.store.load import reading_of
from featstore.store.manifest import Version
from featstore.store.parts import store_reading
from featstore.store.views import Session

if TYPE_CHECKING:
    from featstore.store.store import Store


def _inputs(session: Session, query: str) -> dict[str, Version]:
    """The versions that `query` reads: those without whose views it does not bind."""
    used, connection = {}, session.connection
    for ref, version in session.opened.items():
        name = identifier(ref)
        connection.execute(f"BEGIN; DROP VIEW IF EXISTS {name}; DROP VIEW IF EXISTS long.{name}")
        try:
            connection.sql(query)
        except duckdb.CatalogException:
            used[ref] = version
        connection.execute("ROLLBACK")
        if "meta" in query.lower() and f"'{ref}'" in query:
            used[ref] = version
    return used


def _matrix(samples: pl.DataFrame, values: Values, genes: pl.DataFrame) -> Reading:
    samples = samples.with_columns(label=pl.col("label") if "label" in samples.columns else None)
    samples = samples.select(pl.col("id", "label").cast(pl.String), pl.exclude("id", "label"))
    if samples["id"].is_duplicated().any() or samples["id"].has_nulls():
        raise FeatstoreError(
            "The query must give each sample one id, one label and one value of each annotation."
        )
    reading = Reading("matrix", [], features=genes.to_arrow())
    reading.summary = [f"{len(samples):,} samples x {len(genes):,} features"]
    reading.batches = iter([Batch(samples.to_arrow(), values)])
    return reading


def _from_long(rows: pl.DataFrame, sparse: bool) -> Reading:
    """A cell that the query leaves out is zero if it read sparse data, and otherwise missing."""
    rows = rows.cast({"feature": pl.String})
    if len(twice := rows.filter(rows["id", "feature"].is_duplicated())):
        raise FeatstoreError(
            f"The query gives several values of {twice['feature'][0]!r} for {twice['id'][0]!r}."
        )
    samples = rows.drop("feature", "value").unique(maintain_order=True)
    genes = rows.select("feature").unique(maintain_order=True)
    at = tuple(
        rows[key]
        .cast(pl.String)
        .cast(pl.Enum(known[key].cast(pl.String).unique(maintain_order=True)))
        .to_physical()
        .to_numpy()
        for key, known in (("id", samples), ("feature", genes))
    )
    cells, shape = rows["value"].cast(pl.Float64).to_numpy(), (len(samples), len(genes))
    if sparse:
        return _matrix(samples, sp.csr_array((cells, at), shape=shape), genes)
    values = np.full(shape, np.nan)
    values[at] = cells
    return _matrix(samples, values, genes)


def _from_samples(rows: pl.DataFrame, source: Dataset) -> Reading:
    """Some of a matrix's samples, perhaps with new labels. Their values come along by id."""
    ids = source.columns("id")["id"]
    wanted = rows["id"].cast(pl.String)
    if len(strangers := wanted.filter(~wanted.is_in(ids.implode()))):
        raise FeatstoreError(
            f"The query gives the ids {some(strangers)}, which are no samples of {source.name}."
        )
    mask = ids.is_in(wanted.implode())
    rows = ids.filter(mask).to_frame().join(rows.with_columns(wanted), on="id", maintain_order="left")
    return _matrix(rows, source.matrix().where(mask.to_numpy()).load(), source.genes)


def _reading(store: "Store", rows: pl.DataFrame, inputs: list[Version], options: dict[str, Any]) -> Reading:
    columns = set(rows.columns)
    if "sequence" not in columns and "id" in columns:
        if {"feature", "value"} <= columns:
            return _from_long(rows, any(version.details.get("sparse") for version in inputs))
        matrices = [version for version in inputs if version.details.get("data") == "matrix"]
        if len(matrices) == len(inputs) == 1:
            return _from_samples(rows, Dataset(store, matrices[0]))
    return reading_of([rows], options)


def derive(
    store: "Store", name: str, query: str, options: dict[str, Any], request: dict[str, Any]
) -> Version:
    # One thread, so that joins and groupings give their rows in the same order every time.
    session = store.session(query, threads=1)
    with session.explained():
        statements = session.connection.extract_statements(query)
        if len(statements) != 1 and "pivot" not in query.lower():
            raise FeatstoreError("--sql takes one query, such as SELECT id, label, sequence FROM ...")
        relation = session.sql(query)
        if relation is None or (rows := relation.pl()).is_empty():
            raise FeatstoreError("The query gives no rows, so there is nothing to store.")
        inputs = _inputs(session, query)
    versions = list(inputs.values())
    reading = _reading(store, rows, versions, options)
    inherited = {
        "groups": [each for v in versions for each in v.details.get("groups", []) if each in rows.columns],
        "background": next(filter(None, (v.details.get("background") for v in versions)), None),
    }
    if reading.kind == "matrix":
        tainted = [
            v.details.get("chosen_by") or v.ref
            for v in versions
            if v.details.get("supervised") or v.details.get("chosen_by")
        ]
        tainted += re.findall(r"meta\W+(?:features|selections|predictions)", query.lower())
        inherited["chosen_by"] = next(iter(tainted), None)
    return store_reading(store.catalogue, name, reading, request, inputs, inherited)
