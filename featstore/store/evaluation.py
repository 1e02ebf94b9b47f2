"""A stored evaluation: its scores, folds, out-of-fold predictions and selections."""

from contextlib import suppress
from functools import cached_property, partial
from inspect import signature
from typing import Any

import polars as pl

from featstore import evaluate as scoring
from featstore.core import parquet
from featstore.core.errors import FeatstoreError, log
from featstore.core.matrix import HeldMatrix
from featstore.evaluate.protocol import positive_class
from featstore.recipes import Recipe
from featstore.store.commit import Files, drafting, publish, scratch_folder
from featstore.store.dataset import Dataset
from featstore.store.expressions import evaluated
from featstore.store.incoming import aligner
from featstore.store.item import Item
from featstore.store.motifs import check_unseen
from featstore.store.scale import magnitudes
from featstore.store.source import Source
from featstore.store.training import Training

TABLES = ("scores", "folds", "predictions", "selections")


class Evaluation(Item):
    """`scores` has a row for each recipe, best first. Its `row` is the key to the other tables."""

    @cached_property
    def dataset(self) -> Dataset:
        return Dataset(self.store, self.store.catalogue.get(self.details["dataset"]))

    @property
    def scores(self) -> pl.DataFrame:
        return self._frame("scores")

    @property
    def folds(self) -> pl.DataFrame:
        return self._frame("folds")

    @property
    def predictions(self) -> pl.DataFrame:
        return self._frame("predictions")

    @property
    def selections(self) -> pl.DataFrame:
        return self._frame("selections")

    @property
    def notes(self) -> list[str]:
        """What must be read beside the scores."""
        return self.details["notes"]

    @property
    def settings(self) -> dict[str, Any]:
        return self.details["settings"]

    def __repr__(self) -> str:
        shown = self.scores.select(
            "features", "select", "model", "accuracy", "balanced_accuracy", "mcc", "auc"
        )
        return "\n".join([f"<Evaluation {self.ref}: {self.details['protocol']}>", str(shown), *self.notes])


def _test_data(training: Training, test: Dataset, recipes: list[Recipe]) -> tuple[Any, pl.DataFrame]:
    trained = training.dataset
    scale = magnitudes(training.X)
    align = aligner(trained, test, scale, [recipes[0].prepare])
    X = HeldMatrix(align(test.matrix().load()), trained.feature_names) if test.is_matrix else test.data
    return X, test.samples


def _background_notes(dataset: Dataset) -> list[str]:
    if dataset.details["background"] != "shuffle":
        return []
    return [
        "Real against shuffled: this score tells real sequences from their own shuffles. Any genomic DNA "
        "differs from its shuffle, so it is no measure of binding."
    ]


def _shared_group_notes(training: Training, test: Dataset, groups: str | None) -> list[str]:
    """A fixed split is the user's, but one that parts a patient's samples must be read as such."""
    trained, notes = training.dataset, []
    stored = [] if trained.details["background"] == "shuffle" else trained.details["groups"]
    for expression in dict.fromkeys(filter(None, [*stored, groups])):
        with suppress(FeatstoreError):  # The test samples need not have that column.
            seen, held_out = (
                evaluated(each.stored.files("samples"), expression, "--groups").cast(pl.String)
                for each in (trained, test)
            )
            if shared := held_out.is_in(seen.filter(training.mask).implode()).sum():
                notes.append(
                    f"{shared:,} of the {len(test):,} test samples share their {expression} with a training "
                    "sample. They may raise the score."
                )
    return notes


def default_positive(training: Training) -> str | None:
    """The whole dataset's, so that scores on parts of it can be compared."""
    dataset = training.dataset
    if dataset.details["positive"] or list(training.classes) != list(dataset.details["classes"]):
        return dataset.details["positive"]
    return positive_class(dataset.labels[dataset.labels != ""])


def evaluate(
    source: Source, name: str, steps: dict[str, Any], groups: str | None, test: str | None, **protocol: Any
) -> "Evaluation | scoring.Evaluation":
    """The stored evaluation, or the same tables unstored if the store is read-only."""
    dataset, store = source.dataset, source.dataset.store
    recipes, training = source.recipes(steps, protocol["seed"]), source.training()
    tested = {test: store.catalogue.get(test, "dataset")} if test else {}
    check_unseen(recipes, Dataset(store, tested[test]) if test else dataset)

    def score() -> scoring.Evaluation:
        held_out = _test_data(training, Dataset(store, tested[test]), recipes) if test else None
        settings = {**protocol, "positive": protocol["positive"] or default_positive(training)}
        found = scoring.evaluate(
            training.X, training.samples, recipes, groups=training.groups(groups), test=held_out, **settings
        )
        found.notes[:0] = _background_notes(dataset)
        if test:
            found.notes.extend(_shared_group_notes(training, Dataset(store, tested[test]), groups))
        return found

    if store.catalogue.read_only:
        log.warning("The store is read-only, so this evaluation is not kept.")
        with scratch_folder(store.catalogue):
            return score()
    with drafting(store.catalogue, name, "evaluation") as draft:
        result = score()
        files: Files = {}
        for stem in TABLES:
            table = getattr(result, stem).to_arrow(compat_level=pl.CompatLevel.oldest())
            files |= draft.add(f"{stem}.parquet", partial(parquet.write, table=table))
        best = recipes[result.settings["order"][0]]
        details = {
            "dataset": dataset.ref,
            "samples": len(training),
            "test": tested[test].ref if test else None,
            "groups": [*dataset.details["groups"], *filter(None, [groups])],
            "recipes": [recipe.to_json() for recipe in recipes],
            "steps": best.labels,
            "notes": result.notes,
            "settings": result.settings,
            **{key: result.settings[key] for key in ("protocol", "positive", "seed")},
        }
        request = {"from": source.given, **source.options(recipes), "groups": groups, "test": test}
        defaults = signature(scoring.evaluate).parameters
        request |= {key: value for key, value in protocol.items() if value != defaults[key].default}
        inputs = source.inputs | tested
        stored = publish(
            store.catalogue,
            draft,
            name,
            "evaluation",
            files=files,
            details=details,
            request=request,
            inputs=inputs,
            sources=source.sources(recipes),
        )
    return Evaluation(store, stored)
