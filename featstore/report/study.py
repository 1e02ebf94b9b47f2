"""Everything that a report tells about one stored item, found or computed when first asked for."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp

from featstore import evaluate as scoring
from featstore.core.errors import FeatstoreError
from featstore.core.execute import run
from featstore.core.matrix import stacked
from featstore.core.scale import mapped, totals
from featstore.core.sequences import Sequences
from featstore.recipes import FittedFeatures, Recipe, fit_features
from featstore.recipes.calls import dense
from featstore.recipes.features import Data, blocks
from featstore.store.dataset import Dataset
from featstore.store.evaluation import Evaluation, default_positive
from featstore.store.fitted import Fitted
from featstore.store.item import Item, counted
from featstore.store.motifs import check_unseen
from featstore.store.source import Source
from featstore.store.training import Training

MOST_CLASSES, MOST_LISTED = 20, 200  # in a figure, and features in the table
_MOST_DRAWN, _MOST_DRAWN_CELLS, _FEWEST_DRAWN = 4_000, 6_000_000, 100
_FEATURE_ROLES = ("features", "prepare", "select")
_MARKER_COLUMNS = ("effect", "log2_fold_change", "odds_ratio", "q_value", "score", "rank")


class NothingToShow(FeatstoreError):
    """This part of a report does not apply to this item."""


@contextmanager
def _optional() -> Iterator[None]:
    """A step that refuses these data costs the report one part, and not the whole."""
    try:
        yield
    except FeatstoreError as error:
        raise NothingToShow(str(error)) from None


@dataclass(frozen=True)
class Drawn:
    """Training samples in memory: all of them if they are few, else an equal share for each class."""

    X: Data
    y: np.ndarray
    rows: np.ndarray  # in the dataset


@dataclass(frozen=True)
class Scored:
    """One row of an evaluation."""

    evaluation: Evaluation | scoring.Evaluation
    row: int = 1

    @property
    def stored(self) -> Evaluation | None:
        return self.evaluation if isinstance(self.evaluation, Evaluation) else None

    @property
    def settings(self) -> dict[str, Any]:
        return self.evaluation.settings

    @cached_property
    def scores(self) -> dict[str, Any]:
        return self.evaluation.scores.row(self.row - 1, named=True)

    @cached_property
    def predictions(self) -> pl.DataFrame:
        """Of the first repeat, so that each sample counts once."""
        return self.evaluation.predictions.filter(row=self.row, repeat=1)

    @cached_property
    def probabilities(self) -> np.ndarray:
        """Those predictions x classes."""
        return self.predictions["scores"].list.to_array(len(self.settings["classes"])).to_numpy()


def _matrix_traits(block: Any) -> pl.DataFrame:
    values = block.read()
    missing = totals(mapped(values, lambda cells, *_: np.isnan(cells) * 1.0))
    known = np.maximum(values.shape[1] - missing, 1)
    return pl.DataFrame({"mean_value": totals(values) / known, "missing": missing / values.shape[1]})


class Study:
    """A dataset with one recipe's features and score.

    What the store holds for that recipe and that version of the dataset is used. What it lacks is computed
    here, on a draw of the samples if they are many, and is not stored.
    """

    def __init__(self, item: Item) -> None:
        self.item = item
        self.dataset: Dataset = item if isinstance(item, Dataset) else item.dataset  # type: ignore[attr-defined]

    def _made(self, *kinds: str) -> list[Any]:
        """What was made from the dataset, newest first."""
        store = self.item.store
        versions = [
            version
            for version in store.catalogue.versions()
            if version.kind in kinds and version.details["dataset"] == self.dataset.ref
        ]
        versions.sort(key=lambda version: (version.manifest["created"], version.number), reverse=True)
        return [store[version.ref] for version in versions]

    @cached_property
    def _stored_score(self) -> Scored | None:
        item = self.item
        for evaluation in [item] if isinstance(item, Evaluation) else self._made("evaluation"):
            if not isinstance(item, Fitted):
                return Scored(evaluation)
            roles = (*_FEATURE_ROLES, "model") if item.kind == "model" else _FEATURE_ROLES
            rows = evaluation.scores.filter(**{role: item.details["steps"][role] for role in roles})["row"]
            if len(rows) and evaluation.details["samples"] == item.details["fitted_samples"]:
                return Scored(evaluation, rows[0])
        return None

    @cached_property
    def holder(self) -> Fitted | None:
        """The stored table or model that has the recipe's features."""
        if isinstance(self.item, Fitted):
            return self.item
        scored = self._stored_score
        for made in self._made("table", "model"):
            if scored is None or (
                all(made.details["steps"][role] == scored.scores[role] for role in _FEATURE_ROLES)
                and made.details["fitted_samples"] == scored.settings["samples"]
            ):
                return made
        return None

    @cached_property
    def _source(self) -> Source:
        return Source(self.item.ref, self.holder or self.dataset)

    @cached_property
    @_optional()
    def recipe(self) -> Recipe:
        if (scored := self._stored_score) and scored.stored:
            return Recipe.from_json(
                scored.stored.details["recipes"][scored.settings["order"][scored.row - 1]]
            )
        steps = dict.fromkeys((*_FEATURE_ROLES, "model"))
        return self._source.recipes(steps, (self.holder or self.item).details.get("seed", 0))[0]

    @cached_property
    def training(self) -> Training:
        if self.holder:
            return self.holder.training
        return Training.of(self.dataset, needs_labels=len(self.dataset.details["classes"]) > 1)

    @cached_property
    def classes(self) -> list[str]:
        """Those that figures show: the largest, in sorted order. Without any, the unlabelled samples' ''."""
        sizes = counted(self.dataset.labels)
        return sorted(sorted(sizes, key=lambda name: -sizes[name])[:MOST_CLASSES]) or [""]

    @cached_property
    def drawn(self) -> Drawn:
        data, rows = self.dataset.data, np.flatnonzero(self.training.mask)
        size = data.letters if isinstance(data, Sequences) else data.cells
        most = min(_MOST_DRAWN, _MOST_DRAWN_CELLS * len(data) // max(size, 1))
        most = max(most, 10 if isinstance(data, Sequences) else _FEWEST_DRAWN)
        if len(rows) > most:
            labels = pl.DataFrame({"label": self.dataset.labels[rows]})
            turn = labels.select(pl.int_range(pl.len()).shuffle(0).over("label")).to_series().to_numpy()
            rows = np.sort(rows[np.argsort(turn, kind="stable")[:most]])
        X = data.where(np.isin(np.arange(len(data)), rows))[np.arange(len(rows))]
        return Drawn(X, self.dataset.labels[rows], rows)

    @_optional()
    def score_drawn(self, recipes: list[Recipe], folds: int) -> scoring.Evaluation:
        """Cross-validate on the drawn samples, under the groups of the stored evaluation or the dataset."""
        drawn, stored = self.drawn, self._stored_score and self._stored_score.stored
        groups = self.dataset.groups((stored.details["groups"] or [None])[-1] if stored else None)
        self._source.training()  # It refuses columns that were chosen with the labels.
        check_unseen(recipes, self.dataset)
        return scoring.evaluate(
            drawn.X,
            self.dataset.samples[drawn.rows],
            recipes,
            cv=folds,
            groups=None if groups is None else groups[drawn.rows],
            positive=default_positive(self.training),
        )

    @cached_property
    def _score_or_reason(self) -> Scored | NothingToShow:
        try:
            return self._stored_score or Scored(self.score_drawn([self.recipe], 5))
        except NothingToShow as reason:
            return reason

    @property
    def scored(self) -> Scored:
        if isinstance(self._score_or_reason, NothingToShow):
            raise self._score_or_reason
        return self._score_or_reason

    @cached_property
    def fitted(self) -> FittedFeatures:
        if self.holder:
            return self.holder.fitted_features
        if not self.training.labelled:
            raise NothingToShow(f"{self.dataset.name} has no two classes to find features for.")
        X, y, rows = self.fitted_on.X, self.fitted_on.y, self.fitted_on.rows
        groups = self.dataset.groups()
        groups = scoring.training_groups(X, None if groups is None else groups[rows])
        with _optional():
            return fit_features(replace(self.recipe, model=None), X, y, groups, describe=True)

    @cached_property
    def fitted_on(self) -> Drawn:
        """The samples that the features come from. One more fit costs less than a stored evaluation did."""
        if not (self.holder or self._stored_score):
            return self.drawn
        rows = np.flatnonzero(self.training.mask)
        return Drawn(self.training.X, self.dataset.labels[rows], rows)

    @cached_property
    def ranked(self) -> pl.DataFrame:
        """Every feature, best first: by its selector's rank, else by effect size."""
        table = self.holder.features if self.holder else self.fitted.describe()
        if not len(table):
            raise NothingToShow("No feature was tied to the labels, so none was kept.")
        absent = dict.fromkeys(_MARKER_COLUMNS, pl.Float64) | {"enriched": pl.String}
        table = table.with_columns(
            pl.lit(None, kind).alias(name) for name, kind in absent.items() if name not in table
        )
        # A feature that parts the classes perfectly has no finite effect, and so a null one.
        effect = pl.when(pl.col("enriched").is_not_null()).then(pl.col("effect").abs().fill_null(np.inf))
        return table.sort("rank", -effect, nulls_last=True, maintain_order=True)

    @cached_property
    def top(self) -> pl.DataFrame:
        """The listed features, with a gene's symbol or description as `note`, and a `name` for figures."""
        table, genes = self.ranked.head(MOST_LISTED), self.dataset.genes
        texts = [name for name in genes.columns[1:] if genes[name].dtype == pl.String]
        symbols = [name for name in texts if "symbol" in name.lower() or "name" in name.lower()]
        notes = [name for name in texts if "descr" in name.lower() or "title" in name.lower()]
        known = dict(genes["feature", (symbols + notes)[0]].iter_rows()) if symbols or notes else {}
        note = pl.Series([known.get(feature) for feature in table["feature"]], dtype=pl.String)
        name = note.replace("", None).fill_null(table["feature"]) if symbols else table["feature"]
        return table.with_columns(note=note, name=name)

    @property
    def has_blocks(self) -> bool:
        """Whether some features are each one score over many patterns, as the default recipe's are."""
        return "weights" in self.ranked and self.ranked["weights"].is_not_null().any()

    @cached_property
    def values(self) -> np.ndarray:
        """Drawn samples x listed features, as prepared."""
        places = {name: at for at, name in enumerate(self.fitted.names.tolist())}
        columns = [places[name] for name in self.top["feature"]]
        parts = (self.fitted.transform(block.read()) for block in blocks(self.drawn.X))
        picked = stacked([(sp.csr_array(part) if sp.issparse(part) else part)[:, columns] for part in parts])
        return dense(picked, "The report").astype(float)

    @cached_property
    def traits(self) -> pl.DataFrame:
        """Each sample's `length` and `gc_content`, or its `mean_value` and share of `missing` values."""
        data = self.dataset.data
        if isinstance(data, Sequences):
            return scoring.sequence_traits(data)
        return pl.concat(run(_matrix_traits, data.row_blocks()))


def by_class(cell: list | dict | None) -> list:
    """A feature's `class_means` or `class_counts` in class order. A stored table holds them as maps."""
    return list(cell.values()) if isinstance(cell, dict) else cell or []
