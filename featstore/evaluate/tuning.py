"""A grid as one model, which picks its recipe by inner cross-validation and so can be scored honestly."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from featstore.core.errors import FeatstoreError
from featstore.core.folds import Split, stratified
from featstore.core.matrix import Matrix
from featstore.evaluate.copies import training_groups
from featstore.evaluate.fitting import Outcome, Task, fit_branch, fit_grid, in_parallel, subset
from featstore.evaluate.metrics import METRICS, measure
from featstore.recipes import Recipe, Step, fit_model, parse
from featstore.recipes.features import Data, as_data, blocks
from featstore.recipes.predictor import class_labels

INNER_FOLDS = 5
RANKED_BY = [METRICS.index("balanced_accuracy"), METRICS.index("auc")]


def best_first(metrics: np.ndarray) -> np.ndarray:
    """The order of recipes, given a row of metrics for each. Of equals, the earlier leads."""
    return np.lexsort(-np.nan_to_num(metrics[:, RANKED_BY[::-1]]).round(12).T)


def _inner_metrics(task: Task, recipes: Sequence[Recipe], folds: int, seed: int) -> np.ndarray:
    splits = stratified(task.truth, task.groups, folds, seed)
    if any(len(np.unique(task.truth[train])) < 2 for train, _ in splits):
        return np.full((len(recipes), len(METRICS)), np.nan)  # Too few samples to choose: the first wins.
    truth = np.concatenate([task.truth[test] for _, test in splits])
    return np.array(
        [
            measure(
                truth, np.concatenate([o.predicted for o in own]), np.vstack([o.scores for o in own]), None
            )
            for own in fit_grid(task, recipes, splits, "Tuning")
        ]
    )


def _fit_winner(task: Task, recipes: Sequence[Recipe], seed: int, split: Split) -> list[Outcome]:
    train = split[0]
    inner = Task(
        subset(task.X, train),
        task.classes,
        task.truth[train],
        None if task.groups is None else task.groups[train],
    )
    winner = int(best_first(_inner_metrics(inner, recipes, INNER_FOLDS, seed))[0])
    return fit_branch(task, recipes, (split, [[winner]]))


def fit_tuned(
    task: Task, recipes: Sequence[Recipe], splits: list[Split], label: str | None, seed: int
) -> list[list[Outcome]]:
    """As `fit_grid`, for the one model that is the best recipe on each split's training rows."""
    return [[own for [own] in in_parallel(partial(_fit_winner, task, recipes, seed), splits, recipes, label)]]


class BestOf(ClassifierMixin, BaseEstimator):
    """The recipe with the best balanced accuracy, then AUC, in inner cross-validation, fitted on all rows.

    Parameters
    ----------
    recipes : list
        Recipes from `featstore.recipes.grid`, or models: step names or scikit-learn classifiers.
    cv : int
        Inner folds. They keep groups and near-copies whole.
    random_state : int

    Attributes
    ----------
    scores_ : ndarray
        Each recipe's inner balanced accuracy. The best of them is optimistic: score the whole model.
    best_index_ : int
    model_ : FittedModel

    Examples
    --------
    >>> X, y = np.arange(20.0).reshape(-1, 1), np.arange(20) // 5 % 2
    >>> BestOf(["logistic", "tree"]).fit(X, y).best_recipe_.labels["model"]
    'tree'
    """

    def __init__(
        self, recipes: Sequence[Recipe | Step], cv: int = INNER_FOLDS, random_state: int = 0
    ) -> None:
        self.recipes = recipes
        self.cv = cv
        self.random_state = random_state

    def _recipes(self) -> list[Recipe]:
        if not self.recipes:
            raise FeatstoreError("BestOf needs at least one recipe or model to choose from.")
        return [
            one if isinstance(one, Recipe) else Recipe(model=parse("model", one, self.random_state))
            for one in self.recipes
        ]

    @property
    def best_recipe_(self) -> Recipe:
        return self._recipes()[self.best_index_]

    def _data(self, X: Any, reset: bool) -> Data:
        if isinstance(data := as_data(X), Matrix):
            validate_data(self, X, reset=reset, skip_check_array=True)
        return data

    def fit(self, X: Any, y: Any, groups: np.ndarray | None = None) -> Self:
        y = validate_data(self, y=y)
        X, recipes = self._data(X, reset=True), self._recipes()
        check_consistent_length(X, y)
        check_classification_targets(y)
        self.classes_, truth = np.unique(y := class_labels(y), return_inverse=True)
        task = Task(X, self.classes_, truth, training_groups(X, groups))
        metrics = _inner_metrics(task, recipes, self.cv, self.random_state)
        self.scores_, self.best_index_ = metrics[:, RANKED_BY[0]], int(best_first(metrics)[0])
        self.model_ = fit_model(recipes[self.best_index_], X, y, task.groups)
        return self

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return np.concatenate(
            [self.model_.predict(block.read()) for block in blocks(self._data(X, reset=False))]
        )

    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return np.vstack(
            [self.model_.predict_proba(block.read()) for block in blocks(self._data(X, reset=False))]
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags
