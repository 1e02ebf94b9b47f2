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
from featstore.read import Reading
from featstore.store.columns import distinct
from featstore.store.dataset import Dataset
from featstore.store.lineage import files_in
from featstore.store.load import reading_of
from featstore.store.manifest import Version
from featstore.store.parts import store_reading
from featstore.store.views import Session

if TYPE_CHECKING:
    from featstore.store.store import Store

_MEANINGFUL = ("id", "label", "sequence", "feature", "value")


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


def _matrix(samples: pl.DataFrame, values: Values, genes: pl.DataFrame, options: dict[str, Any]) -> Reading:
    """Through the reader, so that labels and values are held to the same rules as a file's."""
    if samples["id"].is_duplicated().any():
        raise FeatstoreError(
            "The query must give each sample one id, one label and one value of each annotation."
        )
    if "label" not in samples.columns:
        samples = samples.with_columns(label=pl.lit(None, pl.String))
    names = {"ids": samples["id"], "feature_names": genes["feature"], "labels": samples}
    described = {"feature_annotations": genes} if genes.width > 1 else {}
    return reading_of([values], names | described | options)


def _from_long(rows: pl.DataFrame, sparse: bool, options: dict[str, Any]) -> Reading:
    """A cell that the query leaves out is zero if it read sparse data, and otherwise missing."""
    rows = rows.cast({"feature": pl.String})
    if rows["feature"].has_nulls() or not (
        rows["value"].dtype.is_numeric() or rows["value"].dtype == pl.Boolean
    ):
        raise FeatstoreError("Each row of the query must name its feature, and its value must be a number.")
    if len(twice := rows.filter(rows["id", "feature"].is_duplicated())):
        raise FeatstoreError(
            f"The query gives several values of {twice['feature'][0]!r} for {twice['id'][0]!r}."
        )
    samples = rows.drop("feature", "value").unique(maintain_order=True)
    genes = rows.select("feature").unique(maintain_order=True)
    at = tuple(
        rows[key].cast(pl.Enum(known[key].unique(maintain_order=True))).to_physical().to_numpy()
        for key, known in (("id", samples), ("feature", genes))
    )
    cells, shape = rows["value"].cast(pl.Float64).to_numpy(), (len(samples), len(genes))
    if sparse:
        return _matrix(samples, sp.csr_array((cells, at), shape=shape), genes, options)
    values = np.full(shape, np.nan)
    values[at] = cells
    return _matrix(samples, values, genes, options)


def _from_samples(rows: pl.DataFrame, matrices: list[Dataset], options: dict[str, Any]) -> Reading:
    """Some of a matrix's samples, perhaps with new labels. Their values come along by id."""
    if len(matrices) > 1:
        raise FeatstoreError(
            f"The query gives samples but reads the matrices {some(each.name for each in matrices)}. "
            "Say which values to take: select id, label, feature and value from their long views."
        )
    [source] = matrices
    ids = source.columns("id")["id"]
    if len(strangers := rows["id"].filter(~rows["id"].is_in(ids.implode()))):
        raise FeatstoreError(
            f"The query gives the ids {some(strangers)}, which are no samples of {source.name}."
        )
    mask = ids.is_in(rows["id"].implode())
    rows = ids.filter(mask).to_frame().join(rows, on="id", maintain_order="left")
    return _matrix(rows, source.matrix().where(mask.to_numpy()).load(), source.genes, options)


def _reading(rows: pl.DataFrame, inputs: list[Any], query: str, options: dict[str, Any]) -> Reading:
    if "sequence" in rows.columns or "id" not in rows.columns:
        return reading_of([rows], options)
    if rows["id"].has_nulls():
        raise FeatstoreError("The query gives a row whose id is NULL. Give each sample an id.")
    rows = rows.cast({"id": pl.String})
    if {"feature", "value"} <= set(rows.columns):
        return _from_long(rows, any(item.details["sparse"] for item in inputs), options)
    matrices = [item for item in inputs if item.details.get("data") == "matrix"]
    annotations = {"label", *(name for item in inputs for name in item.details.get("columns", []))}
    numbers = any(kind.is_numeric() for name, kind in rows.schema.items() if name not in annotations)
    reads_values = re.search(r"\blong\W*\.", query.lower()) or any(item.kind == "table" for item in inputs)
    if matrices and not (numbers and reads_values):
        return _from_samples(rows, matrices, options)
    return reading_of([rows], options)


def _with_groups(
    rows: pl.DataFrame, sources: list[Dataset], regrouped: bool
) -> tuple[pl.DataFrame, list[str]]:
    """The rows and their columns of groups. Groups that the query leaves out are brought along by id."""
    columns = []
    for source in sources:
        if set(source.details["groups"]) <= set(rows.columns):
            columns += source.details["groups"]
            continue
        groups = f"{source.name}:" + pl.Series(source.groups()).cast(pl.String)
        ids = rows.get_column("id", default=pl.Series([None])).cast(pl.String)
        carried = ids.replace_strict(source.columns("id")["id"], groups, default=None)
        if carried.count():
            columns += distinct([f"{source.name}_group"], rows.columns, str.lower)
            rows = rows.with_columns(carried.alias(columns[-1]))
        elif not regrouped and source.is_matrix != ("sequence" in rows.columns):
            raise FeatstoreError(
                f"The samples of {source.name} are grouped by {some(source.details['groups'])}, and the "
                "query loses that. Keep their ids or that column, or give --groups."
            )
    return rows, columns


def _chosen_by(inputs: list[Any], query: str) -> str | None:
    """What has seen the labels, among the things that the query reads."""
    seen = [item.ref if item.details.get("supervised") else item.details.get("chosen_by") for item in inputs]
    seen += re.findall(r"meta\W+(?:features|selections|predictions)", query.lower())
    return next(filter(None, seen), None)


def _rows(session: Session, query: str) -> pl.DataFrame:
    if len(session.connection.extract_statements(query)) != 1 and "pivot" not in query.lower():
        raise FeatstoreError("--sql takes one query, such as SELECT id, label, sequence FROM ...")
    relation = session.sql(query)
    try:
        rows = pl.DataFrame() if relation is None else relation.pl()
    except pl.exceptions.PolarsError:
        raise FeatstoreError("The query gives a type that cannot be stored. Cast it to text.") from None
    if rows.is_empty():
        raise FeatstoreError("The query gives no rows, so there is nothing to store.")
    return rows.rename({name: name.lower() for name in rows.columns if name.lower() in _MEANINGFUL})


def derive(
    store: "Store", name: str, query: str, options: dict[str, Any], request: dict[str, Any]
) -> Version:
    # One thread, so that joins and groupings give their rows in the same order every time.
    session = store.session(query, threads=1)
    with session.explained():
        rows, inputs = _rows(session, query), _inputs(session, query)
    items = [store[version.ref] for version in inputs.values()]
    items = list({item.ref: item for item in items if item.kind in ("dataset", "table")}.values())
    sources = list({each.ref: each for each in (getattr(item, "dataset", item) for item in items)}.values())
    rows, groups = _with_groups(rows, sources, bool(request["groups"]))
    reading = _reading(rows, items, query, options)
    reading.files += files_in(query)
    inherited = {
        "groups": groups,
        "positives": [source.details["positive"] for source in sources],
        "background": next(filter(None, (source.details["background"] for source in sources)), None),
        "chosen_by": _chosen_by(items, query) if reading.kind == "matrix" else None,
    }
    return store_reading(store.catalogue, name, reading, request, inputs, inherited)
