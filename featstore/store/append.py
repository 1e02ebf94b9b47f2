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
from featstore.core.matrix import dense
from featstore.read import Batch, Reading
from featstore.store import lineage
from featstore.store.catalogue import Catalogue
from featstore.store.commit import drafting, publish
from featstore.store.dataset import Dataset
from featstore.store.expressions import evaluated
from featstore.store.manifest import Version
from featstore.store.parts import Parts, store_reading
from featstore.store.scale import check_joinable, magnitudes
from featstore.store.spec import SIDE_FILES

_SAMPLES_FOR_SCALE = 1000  # so that the cost of an append does not follow the size of the dataset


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
    for key in ("classes", "columns"):
        spelling = {name.lower(): name for name in before[key]}
        for name in (name for name in now[key] if spelling.get(name.lower(), name) != name):
            raise FeatstoreError(
                f"The {key} {name!r} here and {spelling[name.lower()]!r} in {old.name} differ only in case. "
                "Spell them alike."
            )


def _check_annotations(old: Dataset, new: Dataset) -> None:
    """Numbers widen and text takes in other plain values. No other two types make one column."""
    before, now = old.samples.schema, new.samples.schema
    for name in before.keys() & now.keys():
        pair = {before[name], now[name]}
        numbers = all(kind.is_numeric() or kind == pl.Boolean for kind in pair)
        text = pl.String in pair and not any(kind.is_nested() for kind in pair)
        if len(pair) > 1 and not (numbers or text):
            raise FeatstoreError(
                f"The column {name!r} is {now[name]} here but {before[name]} in {old.name}. Give it one type."
            )


def inherited(old: Dataset, options: dict[str, Any]) -> dict[str, Any]:
    """The options that appended samples are read with: the dataset's genes, and its kind of background."""
    if old.is_matrix:
        return {**options, "known_features": old.feature_names.tolist()}
    background = old.details["background"]
    possible = background == "shuffle" or options.get("genome")
    return {**options, "background": options.get("background") or (background if possible else None)}


def _check_groups(old: Dataset, new: Dataset, given: str | None) -> None:
    if {*new.details["groups"], given} - {None, *old.details["groups"]}:
        raise FeatstoreError(
            f"Appended samples keep the groups of {old.name}. Leave out --groups and --background shuffle."
        )
    for expression in old.details["groups"]:
        try:
            evaluated(new.stored.files("samples"), expression, f"the groups of {old.name},")
        except FeatstoreError as error:
            raise FeatstoreError(f"{error} A table after --labels can give more.") from None


def _check_background(old: Dataset, new: Dataset) -> None:
    if new.details["background"] and new.details["classes"].keys() - old.details["classes"].keys():
        raise FeatstoreError(
            f"{old.name} has the classes {some(old.details['classes'])}, but these samples and their "
            f"background would be {some(new.details['classes'])}. Name their class, as in LABEL=FILE."
        )


def _check_new_files(old: Dataset, new: Dataset, request: dict[str, Any]) -> None:
    """Labels, annotations and a genome may serve many loads. The samples' own files may not."""
    shared = {Path(request[key]).absolute() for key in SIDE_FILES if request.get(key)}
    own = {
        path: each["sha256"]
        for each in new.stored.manifest["sources"]
        if (path := Path(each["path"])) not in shared
    }
    if own and set(own.values()) <= {each["sha256"] for each in old.stored.manifest["sources"]}:
        raise FeatstoreError(f"{some(path.name for path in own)} is in {old.name} already.")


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
    if old.is_matrix:
        order = np.argsort(new.feature_names)
        columns = order[np.searchsorted(new.feature_names, old.feature_names, sorter=order)]
        # SQL would bring int64 and float32 together as float32.
        dtype = np.result_type(old.details["dtype"], new.details["dtype"])
        scale = magnitudes(old.matrix().where(np.arange(len(old)) < _SAMPLES_FOR_SCALE))
    for index, path in enumerate(new.stored.files("samples")):
        samples, values = parquet.read(path).remove_column(0), None
        samples = samples.set_column(
            0, "id", ids[start : start + len(samples)].to_arrow().cast(samples["id"].type)
        )
        start += len(samples)
        if old.is_matrix:
            values = new.matrix().row_blocks()[index].read()[:, columns].astype(dtype, copy=False)
            check_joinable(values, scale, old.name)
            values = sp.csr_array(values) if old.details["sparse"] else dense(values)
        yield Batch(samples, values)


def append(old: Dataset, reading: Reading, request: dict[str, Any]) -> Version:
    # The stamp carries over, so a spec run keeps these samples while its own files are unchanged.
    catalogue, before = Catalogue(old.store.path, old.stored.manifest["stamp"]), old.details
    with drafting(catalogue, old.name, "dataset") as draft:
        aside = Catalogue(draft.path.with_name("appended"))
        new = Dataset(old.store, store_reading(aside, old.name, reading, {}))
        _check_alike(old, new)
        _check_new_files(old, new, request)
        _check_annotations(old, new)
        _check_background(old, new)
        _check_groups(old, new, request["groups"])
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
            inputs={
                each["ref"] if each["pinned"] else each["ref"].partition("@")[0]: catalogue.get(each["ref"])
                for each in old.stored.manifest["inputs"]
            },
            sources=[*old.stored.manifest["sources"], *new.stored.manifest["sources"]],
            follows=old.stored,
        )
