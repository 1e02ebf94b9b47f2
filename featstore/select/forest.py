"""Ranking by a random forest's mean decrease in impurity."""

from functools import partial
from typing import ClassVar

import numpy as np
import scipy.sparse as sp

from featstore.core.execute import run
from featstore.core.matrix import Matrix, Values
from featstore.core.presence import Presence
from featstore.select.base import COUNT, SEED, Ranker
from featstore.select.subsample import subsample
from featstore.select.survey import Survey, survey

_TREES = 25  # in a task


def _importance(values: Values, labels: np.ndarray, trees_and_seed: tuple[int, int]) -> np.ndarray:
    from sklearn.ensemble import RandomForestClassifier

    trees, seed = trees_and_seed
    return trees * RandomForestClassifier(trees, random_state=seed).fit(values, labels).feature_importances_


class ForestImportance(Ranker):
    """The `n` columns that lower the Gini impurity most in a random forest.

    Parameters
    ----------
    n : int
        How many columns to choose.
    n_estimators : int
        The number of trees. Each split tries the square root of the number of columns that vary.
    max_samples : int
        With more samples than this, the forest is grown on this many, drawn by class.
    random_state : int
        The seed.
    """

    _parameter_constraints: ClassVar = {
        "n": COUNT,
        "n_estimators": COUNT,
        "max_samples": COUNT,
        "random_state": SEED,
    }

    def __init__(
        self, n: int = 100, n_estimators: int = 500, max_samples: int = 10_000, random_state: int | None = 0
    ) -> None:
        self.n, self.n_estimators = n, n_estimators
        self.max_samples, self.random_state = max_samples, random_state

    def _score(self, X: Matrix | Presence, labels: np.ndarray) -> tuple[Survey, np.ndarray]:
        columns, scores = survey(X, labels), np.zeros(X.shape[1])
        varying = np.flatnonzero(columns.squares)
        if not len(varying):
            return columns, scores
        # A tree draws columns by position, so they go in an order that does not depend on the input's.
        order = varying[columns.ranked(varying, np.zeros(len(varying)))]
        values, labels = subsample(X, labels, order, columns.means, self.max_samples, self.random_state)
        trees = [min(_TREES, self.n_estimators - grown) for grown in range(0, self.n_estimators, _TREES)]
        seeds = np.random.default_rng(self.random_state).integers(2**31, size=len(trees))
        values = values.astype(np.float32)
        if sp.issparse(values):  # scikit-learn's trees take no 64-bit indices.
            values.indices, values.indptr = sp.safely_cast_index_arrays(values)
        task = partial(_importance, values, labels)
        scores[order] = sum(run(task, list(zip(trees, seeds, strict=True)), "Growing trees"))
        return columns, scores / self.n_estimators
