"""What feature tables and models share: a recipe, the samples that it saw, and its fitted steps."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
import pyarrow as pa

from featstore.core import parquet
from featstore.core.errors import FeatstoreError, log
from featstore.core.queries import query
from featstore.store.columns import ROW, by_class, distinct
from featstore.store.commit import Draft, Files
from featstore.store.dataset import Dataset
from featstore.store.item import Item
from featstore.store.scale import magnitudes
from featstore.store.training import Training
from featstore.store.views import WIDE_COLUMNS

if TYPE_CHECKING:  # scikit-learn takes a second to import, and reading a table's values needs none of it.
    from sklearn.pipeline import Pipeline

    from featstore.recipes import FittedFeatures, Recipe


class Fitted(Item, ABC):
    @cached_property
    def dataset(self) -> Dataset:
        """The version of the dataset that it was made from."""
        return Dataset(self.store, self.store.catalogue.get(self.details["dataset"]))

    @property
    def features(self) -> pl.DataFrame:
        """A row for each feature, best first, as in `meta.features`."""
        return _best_first(self._frame("features"))

    @cached_property
    def feature_names(self) -> np.ndarray:
        """In the order of the columns."""
        table = parquet.read(self.stored.file("features"), ["position", "feature"])
        return table.sort_by("position")["feature"].to_numpy().astype(str)

    @cached_property
    def recipe(self) -> "Recipe":
        from featstore.recipes import Recipe

        return Recipe.from_json(self.details["recipe"])

    def pipeline(self) -> "Pipeline":
        """The recipe as a new, unfitted scikit-learn pipeline."""
        return self.recipe.pipeline()

    @cached_property
    def training(self) -> Training:
        """The samples that it was fitted on."""
        mask = np.zeros(len(self.dataset), bool)
        mask[parquet.read(self.stored.file("training"), ["row"])["row"].to_numpy()] = True
        return Training(self.dataset, mask, bool(self.details["classes"]))

    @cached_property
    def fitted(self) -> Any:
        """The fitted steps. Ones saved by another scikit-learn release are fitted again from the recipe."""
        from featstore.store.saving import restore

        self.stored.check("fitted.skops")
        if (fitted := restore(self.stored.file("fitted"))) is not None:
            return fitted
        log.warning("%s was fitted under other library versions, so it is being fitted again.", self.ref)
        fitted = self._refit()
        if not np.array_equal(getattr(fitted, "features", fitted).names, self.feature_names):
            raise FeatstoreError(
                f"Under the installed libraries, the recipe of {self.ref} gives other features than it did. "
                f"Make it again: {self.commands()[-1]}"
            )
        return fitted

    @abstractmethod
    def _refit(self) -> Any: ...

    @property
    def fitted_features(self) -> "FittedFeatures":
        return getattr(self.fitted, "features", self.fitted)

    @property
    def generator(self) -> Any:
        """The fitted step that makes features from sequences, or None."""
        return self.fitted_features.generator

    def matches(self, sequence: str) -> pl.DataFrame:
        """Which features match `sequence`, and where. Positions count from 0 and the end is exclusive."""
        from featstore.store.incoming import one_sequence

        if not hasattr(self.generator, "matches"):
            raise FeatstoreError(f"The features of {self.name} are not patterns in a sequence.")
        found = self.generator.matches(one_sequence(self, sequence))
        return found.filter(pl.col("feature").is_in(self.feature_names.tolist()))

    def _about(self) -> str:
        steps = " > ".join(step for step in self.details["steps"].values() if step != "none")
        return f"{self.details['features']:,} features from {self.details['dataset']} by {steps or 'no step'}"


def sql_names(names: np.ndarray) -> list[str]:
    return distinct(names.tolist(), [ROW, "id", "label"], str.lower)


def _best_first(table: pl.DataFrame) -> pl.DataFrame:
    return table.sort("rank", "gini", "position", nulls_last=True)


def _described(features: "FittedFeatures", recipe: "Recipe", training: Training) -> Iterator[pa.Table]:
    """The rows of `meta.features`, a part at a time. Too many features for a wide view have no column."""
    from featstore.store.motifs import has_seen

    assert features.description is not None
    untested = ["p_value", "q_value"] * has_seen([recipe], training.dataset)
    blanks = [pl.lit(None, pl.Float64).alias(name) for name in untested]
    columns = pl.Series(sql_names(features.names) if features.width <= WIDE_COLUMNS else [], dtype=pl.String)
    start = 0
    for part in features.description():
        position = pl.int_range(start, start := start + len(part), eager=True)
        named = columns.gather(position, null_on_oob=True)
        yield _rows(part.with_columns(*blanks, position=position, column_name=named), training)


def _rows(table: pl.DataFrame, training: Training) -> pa.Table:
    """What the steps know of each feature, then the genes' annotations."""
    for column, dtype in {"rank": pl.Int64, "score": pl.Float64, "gini": pl.Float64}.items():
        table = table if column in table.columns else table.with_columns(pl.lit(None, dtype).alias(column))
    if "class_counts" in table.columns and table["class_counts"].count():
        totals = {"totals": list(training.classes.values())}
        found = query("store/gini", totals, counted=table.select("class_counts").to_arrow())
        table = table.with_columns(pl.col("gini").fill_null(pl.Series(found["gini"])))
    if training.dataset.is_matrix:
        genes = training.dataset.genes
        renamed = distinct(genes.columns[1:], ["name", "version", *table.columns], str.lower)
        genes.columns = ["feature", *renamed]
        table = table.join(genes, on="feature", how="left", maintain_order="left")
    table = table.select(
        "feature", "rank", "score", pl.exclude("feature", "rank", "score", "position"), "position"
    )
    arrow = _best_first(table).to_arrow(compat_level=pl.CompatLevel.oldest())
    for name in {"class_counts", "class_means"} & set(arrow.column_names):
        arrow = arrow.set_column(
            arrow.column_names.index(name), name, by_class(arrow[name], [*training.classes])
        )
    return arrow


def record(
    draft: Draft, fitted: Any, features: "FittedFeatures", recipe: "Recipe", training: Training
) -> tuple[Files, dict[str, Any]]:
    """Write what a fit leaves behind. Returns the files, and the details for the manifest."""
    from featstore.store.saving import save

    files = draft.add(
        "features.parquet", partial(parquet.write_each, tables=_described(features, recipe, training))
    )
    seen = training.dataset.columns("id").with_row_index("row").filter(training.mask).select("id", "row")
    files |= draft.add("training.parquet", partial(parquet.write, table=seen.to_arrow()))
    features.training = features.description = None
    files |= draft.add("fitted.skops", partial(save, fitted=fitted))
    return files, fit_details(features.width, recipe, training)


def fit_details(width: int, recipe: "Recipe", training: Training) -> dict[str, Any]:
    return {
        "dataset": training.dataset.ref,
        "features": width,
        "classes": training.classes,
        "fitted_samples": len(training),
        "steps": recipe.labels,
        "recipe": recipe.to_json(),
        "scale": magnitudes(training.X),
    }


def step_options(recipe: "Recipe") -> dict[str, str | None]:
    """The recipe as command-line options. Only `--select none` differs from leaving an option out."""
    return {
        role: None if step == "none" and role != "select" else step for role, step in recipe.labels.items()
    }
