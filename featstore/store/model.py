"""A stored model: training it, and predicting with it."""

import re
from functools import partial
from typing import Any, TypeGuard

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from featstore.core import alphabets
from featstore.core.errors import log, some
from featstore.evaluate import BestOf
from featstore.read.parts import counted
from featstore.recipes import FittedModel, Recipe, fit_model
from featstore.recipes.calls import native_threads
from featstore.recipes.predictor import FittedClassifier
from featstore.store.commit import Draft, Files, drafting, publish
from featstore.store.fitted import Fitted, fit_details, record
from featstore.store.incoming import applied
from featstore.store.item import Item
from featstore.store.manifest import Version
from featstore.store.saving import save
from featstore.store.scale import gaps, odd_lengths
from featstore.store.source import FEATURE_ROLES, Source, is_given
from featstore.store.table import Table
from featstore.store.training import Training


class Model(Fitted):
    @property
    def classes(self) -> list[str]:
        return list(self.details["classes"])

    def predict(self, *sources: Any, **options: Any) -> pl.DataFrame:
        """`id`, `predicted`, and `p_CLASS` for each class, for files, a dataset's name or data in memory.

        A sequence with no valid window, or a sample with no value, gets nulls.
        """
        alphabet, scale = self.dataset.details["alphabet"], self.details["scale"]
        work = partial(_predict, self.fitted, alphabet, scale)
        predictions = pl.concat(applied(self, work, sources, options))
        if blank := predictions["predicted"].null_count():
            log.warning(
                "No prediction for %s: nothing there for %s to read.", counted(blank, "sample"), self.name
            )
        if len(odd := predictions.filter("odd")["id"]):
            cause = "with most values missing"
            if alphabet:
                cause = f"far from the {scale['low']:,} to {scale['high']:,} readable letters of training"
            log.warning(
                "Distrust the answer for %s %s: %s.", counted(len(odd), "sample"), cause, some(odd, 3)
            )
        return predictions.drop("odd")

    def _refit(self) -> FittedModel:
        return _fit([self.recipe], self.training, self.details["seed"])[1]

    def _about(self) -> str:
        return f"{' / '.join(self.classes[:10])}; {super()._about()}"


def _window(generator: Any, alphabet: str) -> str:
    """A regular expression for the shortest stretch that can give a feature."""
    parts = getattr(generator, "parts_", [generator])
    shortest = min(int(np.min(getattr(part, "k", 1))) for part in parts)
    letters = "".join(map(chr, np.flatnonzero(alphabets.named(alphabet).codes != alphabets.OUTSIDE)))
    return f"[{re.escape(letters)}]{{{shortest}}}"


def _predict(
    model: FittedModel, alphabet: str | None, scale: dict[str, float], samples: pa.Table, block: Any
) -> pl.DataFrame:
    if alphabet:
        window = _window(model.features.generator, alphabet)
        readable = pc.match_substring_regex(block, window).to_numpy(zero_copy_only=False)
        odd = odd_lengths(block, alphabet, scale)
    else:
        empty, odd = gaps(block, scale)
        readable = ~empty
    predicted, probabilities = model.decide(block)
    columns = {f"p_{name}": column for name, column in zip(model.classes_, probabilities.T, strict=True)}
    answers = pl.DataFrame({"predicted": predicted, **columns})
    known = pl.when(pl.Series(readable)).then(pl.all())
    return answers.select(pl.Series("id", samples["id"]), known, odd=pl.Series(odd & readable))


def _fit(recipes: list[Recipe], training: Training, seed: int) -> tuple[Recipe, FittedModel]:
    """Of several recipes, the winner of a cross-validation inside the training samples."""
    groups, recipe = training.inner_groups(), recipes[0]
    if len(recipes) > 1:
        recipe = BestOf(recipes, random_state=seed).fit(training.X, training.y, groups).best_recipe_
        log.info("The best of %d recipes is %s.", len(recipes), recipe)
    return recipe, fit_model(recipe, training.X, training.y, groups, describe=True)


def _reuses(table: Item, training: Training, steps: dict[str, Any]) -> TypeGuard[Table]:
    """Whether fitting the recipe on `training` would only make this table's features again."""
    added = any(is_given(steps[role]) for role in FEATURE_ROLES)
    same = isinstance(table, Table) and np.array_equal(table.training.mask, training.mask)
    return same and not added


def _on_table(draft: Draft, table: Table, recipe: Recipe, training: Training) -> tuple[Files, dict[str, Any]]:
    assert training.y is not None
    values = table.matrix(names=False).where(training.mask).load()
    with native_threads():
        classifier = FittedClassifier(recipe, values, training.y, training.inner_groups())
    files = draft.share(table.stored, "features", "training")
    files |= draft.add("fitted.skops", partial(save, fitted=FittedModel(table.fitted, classifier)))
    return files, fit_details(len(table.feature_names), recipe, training)


def train(source: Source, name: str, steps: dict[str, Any], fit_on: str | None, seed: int) -> Version:
    recipes, training = source.recipes(steps, seed), source.training(fit_on)
    catalogue = source.dataset.store.catalogue
    with drafting(catalogue, name, "model") as draft:
        if len(recipes) == 1 and _reuses(source.item, training, steps):
            files, details = _on_table(draft, source.item, recipes[0], training)
        else:
            recipe, model = _fit(recipes, training, seed)
            files, details = record(draft, model, model.features, recipe, training)
        details |= {
            "samples": len(training),
            "positive": source.dataset.details["positive"],
            "seed": seed,
            "fit_on": fit_on or source.fit_on,
            "supervised": True,
        }
        request = {"from": source.given, **source.options(recipes), "fit_on": fit_on, "seed": seed or None}
        return publish(
            catalogue,
            draft,
            name,
            "model",
            files=files,
            details=details,
            request=request,
            inputs=source.inputs,
            sources=source.sources(recipes),
        )
