"""Adding samples to a dataset. The new version shares the old parts, so its tables can be extended."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp

from featstore.core import alphabets, parquet
from featstore.core.errors import FeatstoreError, log, some
from featstore.read import Batch, Reading
from featstore.store import lineage
from featstore.store.catalogue import Catalogue
from featstore.store.commit import drafting, publish
from featstore.store.dataset import Dataset
from featstore.store.manifest import Version
from featstore.store.parts import Parts, store_reading


def _check_alike(old: Dataset, new: Dataset) -> None:
    before, now = old.details, new.details
    if before["data"] != now["data"]:
        raise FeatstoreError(f"{old.name} holds {before['data']} data, so {now['data']} data cannot join it.")
    if not old.is_matrix and alphabets.named(before["alphabet"]) != alphabets.named(now["alphabet"]):
        raise FeatstoreError(
            f"{old.name} holds {before['alphabet']} sequences, but these are {now['alphabet']}. "
            f"If they are not, read them with --alphabet {before['alphabet']}."
        )
    if old.is_matrix and len(odd := np.setxor1d(old.feature_names, new.feature_names)):
        raise FeatstoreError(
            f"Appended samples need the same genes as {old.name}. Only one side has {some(odd)}."
        )
    known = {source["sha256"] for source in old.stored.manifest["sources"]}
    if (sources := new.stored.manifest["sources"]) and all(source["sha256"] in known for source in sources):
        raise FeatstoreError(
            f"{some(Path(source['path']).name for source in sources)} is in {old.name} already."
        )
    for key in ("classes", "columns"):
        spelling = {name.lower(): name for name in before[key]}
        for name in (name for name in now[key] if spelling.get(name.lower(), name) != name):
            raise FeatstoreError(
                f"The {key} {name!r} here and {spelling[name.lower()]!r} in {old.name} differ only in case. "
                "Spell them alike."
            )


def _new_ids(old: Dataset, new: Dataset) -> pl.Series:
    """Sequence ids often only number a file's records. The same id with the same content is a mistake."""
    taken, ids = old.columns("id")["id"], new.columns("id")["id"]
    if not (clash := ids.is_in(taken.implode())).any():
        return ids
    key = ["id"] if old.is_matrix else ["id", "sequence"]
    if len(again := new.columns(*key).join(old.columns(*key), on=key, how="semi")):
        raise FeatstoreError(
            f"{old.name} already holds the samples {some(again['id'])}. Nothing was appended."
        )
    suffix = f"_{old.version + 1}"
    while (ids.filter(clash) + suffix).is_in(pl.concat([taken, ids]).implode()).any():
        suffix += "_"
    log.warning("%s ids are in %s already, so here they end in %r.", clash.sum(), old.name, suffix)
    return (ids + suffix).zip_with(clash, ids)


def _batches(old: Dataset, new: Dataset) -> Iterator[Batch]:
    """The new samples in the old ones' form: the same order of genes, and dense or sparse alike."""
    ids, start = _new_ids(old, new), 0
    for index, path in enumerate(new.stored.files("samples")):
        samples, values = parquet.read(path).remove_column(0), None
        samples = samples.set_column(
            0, "id", ids[start : start + len(samples)].to_arrow().cast(samples["id"].type)
        )
        start += len(samples)
        if old.is_matrix:
            order = np.argsort(new.feature_names)
            columns = order[np.searchsorted(new.feature_names, old.feature_names, sorter=order)]
            values = new.matrix().row_blocks()[index].read()[:, columns]
            if old.details["sparse"] != sp.issparse(values):
                values = values.toarray() if sp.issparse(values) else sp.csr_array(values)
        yield Batch(samples, values)


def append(old: Dataset, reading: Reading, request: dict[str, Any]) -> Version:
    # The stamp carries over, so a spec run keeps these samples while its own files are unchanged.
    catalogue, before = Catalogue(old.store.path, old.stored.manifest["stamp"]), old.details
    with drafting(catalogue, old.name, "dataset") as draft:
        aside = Catalogue(draft.path.with_name("appended"))
        new = Dataset(old.store, store_reading(aside, old.name, reading, {}))
        _check_alike(old, new)
        if new.details["groups"] or request.get("groups"):
            raise FeatstoreError(
                f"Appended samples keep the groups of {old.name}. "
                "Leave out --groups and --background shuffle."
            )
        parts = Parts(
            files=draft.share(old.stored, "samples", "values", "genes"),
            sizes=list(before["parts"]),
            classes=Counter(before["classes"]),
            columns=dict.fromkeys(before["columns"]),
            letters=before["letters"],
            cells=before["cells"],
            dtypes=set(filter(None, [before["dtype"]])),
        )
        parts.write(draft, _batches(old, new))
        details = {
            **before,
            **parts.details(),
            "summary": new.details["summary"],
            "earlier_commands": lineage.commands(catalogue, old.stored),
        }
        return publish(
            catalogue,
            draft,
            old.name,
            "dataset",
            files=parts.files,
            details=details,
            request={**request, "append": True},
            inputs={ref: catalogue.get(ref) for ref in old.stored.inputs},
            sources=[*old.stored.manifest["sources"], *new.stored.manifest["sources"]],
            follows=old.stored,
        )
