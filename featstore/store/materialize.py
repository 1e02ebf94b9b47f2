"""Making a feature table: fit a recipe, then write each block of samples' features."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags

from featstore.core import parquet
from featstore.core.blocks import Block
from featstore.core.errors import FeatstoreError, log
from featstore.core.execute import run
from featstore.core.matrix import Values, stacked
from featstore.core.tiles import write_tile
from featstore.recipes import FittedFeatures, Recipe, fit_features, grid
from featstore.recipes.calls import native_threads
from featstore.recipes.features import blocks
from featstore.recipes.union import cross_fits
from featstore.store import motifs
from featstore.store.columns import ROW, part, wide
from featstore.store.commit import Draft, Files, drafting, publish
from featstore.store.dataset import Dataset
from featstore.store.fitted import record, sql_names, step_options
from featstore.store.incoming import matcher
from featstore.store.manifest import Version
from featstore.store.table import Table
from featstore.store.training import Training
from featstore.store.views import WIDE_CELLS, WIDE_COLUMNS

_WIDE: dict[str, Any] = {"compression": "lz4", "use_dictionary": ["label"]}


def only(recipes: list[Recipe]) -> Recipe:
    if len(recipes) > 1:
        raise FeatstoreError(
            f"These steps make {len(recipes)} recipes, but a table has one. "
            "Unite feature sets as a+b, or compare recipes with `evaluate`."
        )
    return recipes[0]


def fit(recipe: Recipe, training: Training) -> FittedFeatures:
    inner = recipe.features is not None and cross_fits(recipe.features)
    groups = training.inner_groups() if inner else training.groups()
    return fit_features(recipe, training.X, training.y, groups, describe=True)


@dataclass(frozen=True)
class _Part:
    index: int
    samples: Path
    block: Block[Any]
    out_of_fold: tuple[np.ndarray, Values] | None = None  # a mask over the block, and those rows' values


def _values(features: FittedFeatures, job: _Part) -> Values:
    if job.out_of_fold is None:
        return features.transform(job.block.read())
    mask, own = job.out_of_fold
    if mask.all():
        return own
    rest = features.transform(job.block.read())[~mask]
    return stacked([own, rest])[np.argsort(np.argsort(~mask, kind="stable"))]


def _write_part(
    draft: Draft, features: FittedFeatures, is_wide: bool, job: _Part
) -> tuple[Files, Any, int, bool]:
    with native_threads():
        values = _values(features, job)
    samples = parquet.read(job.samples, [ROW, "id", "label"])
    tables = wide(samples, values, sql_names(features.names)) if is_wide else iter([samples])
    files = draft.add(part("samples", job.index), partial(parquet.write_each, tables=tables, **_WIDE))
    files |= draft.add(part("values", job.index), partial(write_tile, values=values, first=job.block.start))
    return files, values.dtype, values.size, sp.issparse(values)


def _parts(dataset: Dataset) -> list[_Part]:
    pairs = zip(dataset.stored.files("samples"), blocks(dataset.data), strict=True)
    return [_Part(index, path, block) for index, (path, block) in enumerate(pairs)]


def _write(
    draft: Draft, features: FittedFeatures, is_wide: bool, jobs: list[_Part]
) -> tuple[Files, dict[str, Any]]:
    written = run(partial(_write_part, draft, features, is_wide), jobs, "Writing features")
    files, dtypes, cells, sparse = zip(*written, strict=True)
    details = {
        "wide": is_wide,
        "dtype": np.result_type(*set(dtypes)).name,
        "cells": sum(cells),
        "sparse": sparse[0],
    }
    return {name: entry for each in files for name, entry in each.items()}, details


def _shape(dataset: Dataset) -> dict[str, Any]:
    return {"dataset": dataset.ref, "samples": len(dataset), "parts": dataset.details["parts"]}


def _needs_labels(recipe: Recipe) -> bool:
    """Inner estimators count: `SelectFromModel` does not say that its classifier needs them."""
    inner = recipe.pipeline().get_params().values()
    return any(get_tags(step).target_tags.required for step in inner if isinstance(step, BaseEstimator))


def materialize(
    dataset: Dataset, given: str, name: str, steps: dict[str, Any], fit_on: str | None, seed: int
) -> Version:
    """`given` is the dataset's name as the user wrote it, which says whether its version is pinned."""
    recipe = replace(only(grid(dataset.details["data"], **steps, seed=seed)), model=None)
    supervised = _needs_labels(recipe)
    training = Training.of(dataset, dataset.where(fit_on) if fit_on else None, supervised)
    catalogue = dataset.store.catalogue
    with drafting(catalogue, name, "table") as draft:
        features = fit(recipe, training)
        if not features.width:
            reason = getattr(features.selector, "shortfall_", None) or "No feature occurs in these samples."
            raise FeatstoreError(f"{name} would have no features, so it was not stored. {reason}")
        if not getattr(features.generator, "significant_", True):
            log.warning("No motif is enriched beyond chance, so %s holds only the best guess.", name)
        jobs = _parts(dataset)
        if features.training is not None:
            seen = np.append(0, training.mask.cumsum())
            own = [features.training[seen[job.block.start] : seen[job.block.stop]] for job in jobs]
            jobs = [
                replace(job, out_of_fold=(training.mask[job.block.span], values))
                for job, values in zip(jobs, own, strict=True)
            ]
        files, details = record(draft, features, features, recipe, training)
        is_wide = features.width <= WIDE_COLUMNS and features.width * len(dataset) <= WIDE_CELLS
        if not is_wide:
            log.warning("%s has too many features for a column each. In SQL, it is long.%s only.", name, name)
        values, layout = _write(draft, features, is_wide, jobs)
        details |= {**layout, **_shape(dataset), "seed": seed, "fit_on": fit_on, "supervised": supervised}
        details["chosen_by"] = dataset.details["chosen_by"]
        request = {"from": given, **step_options(recipe), "fit_on": fit_on, "seed": seed or None}
        inputs = {given: dataset.stored}
        return publish(
            catalogue,
            draft,
            name,
            "table",
            files=files | values,
            details=details,
            request=request,
            inputs=inputs,
            sources=motifs.sources([recipe]),
        )


def _matched(match: Callable[[Any], Any], block: Block[Any]) -> Any:
    return match(block.read())


def extend(table: Table) -> Version:
    """A version with the samples appended to its dataset since. Nothing is refitted or computed twice."""
    catalogue, old = table.store.catalogue, table.dataset
    dataset = Dataset(table.store, catalogue.get(old.name, "dataset"))
    if not dataset.stored.continues(old.stored):
        raise FeatstoreError(
            f"{dataset.ref} is not {old.ref} with samples appended, "
            f"so {table.name} cannot be extended to it. "
            "Materialize it again."
        )
    jobs = _parts(dataset)[len(old.details["parts"]) :]
    if not jobs:
        log.info("%s already covers every sample of %s.", table.ref, dataset.ref)
        return table.stored
    match = matcher(table, dataset)
    jobs = [replace(job, block=replace(job.block, read=partial(_matched, match, job.block))) for job in jobs]
    with drafting(catalogue, table.name, "table") as draft:
        files = draft.share(table.stored, "samples", "values", "features", "training", "fitted")
        added, layout = _write(draft, table.fitted, table.details["wide"], jobs)
        details = {
            **table.details,
            **_shape(dataset),
            "cells": table.details["cells"] + layout["cells"],
            "dtype": np.result_type(table.details["dtype"], layout["dtype"]).name,
            "earlier_commands": table.commands(),
        }
        inputs = {dataset.name: dataset.stored}
        return publish(
            catalogue,
            draft,
            table.name,
            "table",
            files=files | added,
            details=details,
            request={"extend": True},
            inputs=inputs,
            sources=table.stored.manifest["sources"],
            follows=table.stored,
        )
