"""Fitting a recipe's generator, preparation and selector, without building what is not selected."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import chain
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.utils import get_tags

from featstore.core.blocks import Block
from featstore.core.errors import FeatstoreError
from featstore.core.execute import run
from featstore.core.matrix import HeldMatrix, Matrix, Values, as_matrix, stacked
from featstore.core.scratch import fits
from featstore.core.sequences import Sequences, as_sequences
from featstore.core.tiles import spill
from featstore.recipes import calls
from featstore.recipes.recipe import Recipe
from featstore.recipes.union import cross_fits
from featstore.select.markers import Markers

Data = Sequences | Matrix
_DESCRIBED = 1 << 18  # features at once


def as_data(X: Any) -> Data:
    """Sequences or a matrix, from any of the forms that estimators take."""
    if isinstance(X, Sequences | Matrix):
        return X
    try:
        return as_sequences(X)
    except FeatstoreError:
        return as_matrix(X)


def blocks(X: Data) -> list[Block[Any]]:
    return list(X.blocks) if isinstance(X, Sequences) else X.row_blocks()


def _width(step: Any) -> int:
    """Millions of k-grams take far more memory as names, so they are counted without any."""
    return step._n_features_out if hasattr(step, "_n_features_out") else len(step.get_feature_names_out())


class FittedFeatures:
    """What turns a block of sequences, or of a matrix's rows, into the output columns.

    Attributes:
        generator: Cut down to the output columns where it can be; then it names them. None for a matrix.
        training: The training samples' output where it is out-of-fold and so differs from `transform`.
        description: Gives the rows of `describe`, a part at a time. It holds the training data.
    """

    def __init__(
        self,
        names: np.ndarray | None,
        generator: Any,
        prepare: list[Any],
        selector: Any,
        columns: np.ndarray | None,
    ) -> None:
        self._names, self.generator, self.prepare, self.selector = names, generator, prepare, selector
        self.columns = columns  # to take from the last step's output; None for all
        self.width = _width(generator) if names is None else len(names)
        self.training: Values | None = None
        self.description: Callable[[], Iterator[pl.DataFrame]] | None = None

    @property
    def names(self) -> np.ndarray:
        """Of the output columns, in their input order."""
        return np.asarray(self.generator.get_feature_names_out(), str) if self._names is None else self._names

    @property
    def steps(self) -> list[Any]:
        return [step for step in (self.generator, *self.prepare, self.selector) if step is not None]

    def transform(self, block: Any) -> Values:
        if not self.width:
            return np.empty((block.shape[0] if sp.issparse(block) else len(block), 0))
        for step in self.prepare if self.generator is None else [self.generator, *self.prepare]:
            block = calls.transformed(step, block)
        return block if self.columns is None else block[:, self.columns]

    def describe(self) -> pl.DataFrame:
        """A row for each output column. It holds only `feature` unless fitted with `describe=True`."""
        if self.description is None:
            return pl.DataFrame({"feature": self.names}, {"feature": pl.String})
        return pl.concat(self.description())


def _transform_block(step: Any, block: Block[Any]) -> Values:
    return calls.transformed(step, block.read())


def _output(step: Any, X: Data, names: np.ndarray) -> Matrix:
    """A fitted step's output for all of X, in scratch files if it is large."""
    outputs = run(partial(_transform_block, step), parts := blocks(X), "Computing features")
    held, size = [], 0
    for values in outputs:
        held.append(values)
        size += values.size * calls.CELL_BYTES
        if len(parts) > 1 and not fits(size):
            return spill(chain(held, outputs), names)
    return HeldMatrix(stacked(held), names)


class _Source:
    """The data as given, in the role of a step's output."""

    def __init__(self, X: Data) -> None:
        self.output: Any = X

    @cached_property
    def names(self) -> Any:
        if isinstance(self.output, Sequences):
            return None
        known = self.output.names
        return np.asarray([f"x{at}" for at in range(self.output.shape[1])] if known is None else known, str)


class _Stage:
    """A fitted step. Its output on the training samples, and the names, are built only when asked for."""

    def __init__(self, step: Any, before: "_Source | _Stage", y: Any, groups: Any, count: bool) -> None:
        self.step, self._before = clone(step), before
        X = before.output
        presence = self.step.fit_presence(X, y) if count and hasattr(step, "fit_presence") else None
        if presence is not None:
            self.output = presence
        elif calls.is_ours(step) and not cross_fits(step):
            calls.call(self.step.fit, X, y, groups)
        else:
            values = calls.as_values(calls.call(self.step.fit_transform, calls.for_step(step, X), y, groups))
            self.names = calls.names_out(self.step, before.names, values.shape[1])
            self.output = HeldMatrix(values, self.names)

    @cached_property
    def names(self) -> np.ndarray:
        return np.asarray(self.step.get_feature_names_out(self._before.names), str)

    @cached_property
    def output(self) -> Any:
        return _output(self.step, self._before.output, self.names)


class Candidates:
    """The features that a selector chooses from, fitted once for all the selectors of a grid."""

    def __init__(self, recipe: Recipe, X: Data, y: np.ndarray | None, groups: np.ndarray | None) -> None:
        self._y, self._groups, self._generated = y, groups, recipe.features is not None
        if isinstance(X, Sequences) and not self._generated:
            raise FeatstoreError("Sequences need a feature step, such as --features kgrams.")
        # A step in the selector's place that makes new columns, such as PCA, is one more preparation.
        steps = [recipe.features, *recipe.prepare, None if selects(recipe.select) else recipe.select]
        steps = [step for step in steps if step is not None]
        self._stages: list[Any] = [_Source(X)]
        for step in steps:
            self._stages.append(_Stage(step, self._stages[-1], y, groups, len(steps) == 1 and y is not None))

    def choose(self, selector: Any) -> tuple[Any, np.ndarray | None]:
        """The fitted selector, and its columns: best first if it ranks them. None stands for all."""
        if not selects(selector) or not self._stages[-1].output.shape[1]:
            return None, None
        fitted = clone(selector)
        calls.call(fitted.fit, calls.for_step(fitted, self._stages[-1].output), self._y, self._groups)
        return fitted, fitted.chosen_ if hasattr(fitted, "chosen_") else fitted.get_support(indices=True)

    def values(self, columns: np.ndarray | None) -> Values:
        """The training samples' values in these columns."""
        data = self._stages[-1].output
        if columns is None:
            return calls.loaded(data, "The model")
        return data.take(columns) if len(columns) else np.empty((len(data), 0))

    def fitted(self, selector: Any, columns: np.ndarray | None) -> FittedFeatures:
        prepare = [stage.step for stage in self._stages[1:]]
        generator: Any = prepare.pop(0) if self._generated else None
        if not prepare and hasattr(generator, "keep"):
            kept = generator if columns is None else generator.keep(columns)
            return FittedFeatures(None, kept, [], selector, None)
        names = self._stages[-1].names
        return FittedFeatures(
            names if columns is None else names[columns], generator, prepare, selector, columns
        )

    def describe(self, selector: Any, columns: np.ndarray) -> Iterator[pl.DataFrame]:
        for start in range(0, max(len(columns), 1), _DESCRIBED):
            own = columns[start : start + _DESCRIBED]
            with calls.native_threads():
                table = self._rows(self.fitted(selector, own), own)
            yield table

    def _rows(self, features: FittedFeatures, columns: np.ndarray) -> pl.DataFrame:
        table = features.describe().with_columns(column=pl.Series(columns, dtype=pl.Int64))
        parts = []  # Where two have a column, such as `rank`, the earlier one's is kept.
        if hasattr(features.selector, "describe"):
            parts.append((features.selector.describe().cast({"column": pl.Int64}), "column"))
        if hasattr(features.generator, "describe") and len(table):
            parts.append((features.generator.describe(), "feature"))
        if self._y is not None and len(table):
            parts.append((self._marked(table["feature"], columns), "feature"))
        for part, key in parts:
            new = part.select(key, *(name for name in part.columns if name not in table.columns))
            table = table.join(new, on=key, how="left", maintain_order="left")
        return table.drop("column")

    @cached_property
    def _markers(self) -> Markers:
        """Of the values before preparation."""
        assert self._y is not None
        raw = self._stages[self._generated]
        from_labels = self._generated and getattr(
            raw.step, "from_labels", get_tags(raw.step).target_tags.required
        )
        return Markers(
            raw.output, self._y, test=not from_labels, expression=not self._generated, groups=self._groups
        )

    def _marked(self, names: pl.Series, columns: np.ndarray) -> pl.DataFrame:
        """For the output columns that existed before preparation."""
        raw = self._stages[self._generated]
        if raw is not self._stages[-1]:
            known = pl.Series(raw.names)
            columns = np.flatnonzero(known.is_in(names.implode()))
            names = known.gather(columns)
        return self._markers.rows(columns).with_columns(feature=names)


def selects(step: Any) -> bool:
    return hasattr(step, "get_support")


def as_labels(y: Any) -> np.ndarray | None:
    """Text as fixed-width strings, which sort faster than objects and which skops can save."""
    if y is None:
        return None
    labels = np.asarray(y)
    return np.array(labels.tolist()) if labels.dtype == object else labels


def fit_candidates(
    recipe: Recipe, X: Any, y: Any, groups: np.ndarray | None, describe: bool
) -> tuple[Candidates, FittedFeatures, np.ndarray | None]:
    candidates = Candidates(recipe, as_data(X), as_labels(y), groups)
    selector, chosen = candidates.choose(recipe.select)
    columns = None if chosen is None else np.sort(chosen)
    features = candidates.fitted(selector, columns)
    if describe:
        every = np.arange(features.width) if columns is None else columns
        features.description = partial(candidates.describe, selector, every)
    return candidates, features, columns


def fit_features(
    recipe: Recipe, X: Any, y: Any = None, groups: np.ndarray | None = None, describe: bool = False
) -> FittedFeatures:
    """Fit every step but the model. featstore's own steps stream over X, however large it is."""
    with calls.native_threads():
        candidates, features, columns = fit_candidates(recipe, X, y, groups, describe)
        if recipe.features is not None and cross_fits(recipe.features):
            features.training = candidates.values(columns)
    return features
