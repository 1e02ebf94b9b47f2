"""Logistic regression for few samples: as much shrinkage as the training data allow."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight

from featstore.classify.base import Classifier
from featstore.core.errors import FeatstoreError
from featstore.core.folds import stratified
from featstore.core.matrix import Values

_STRENGTHS = np.array([0.5, 5.0, 50.0, 500.0])  # C x the features' variance, shared among the classes
_FOLDS = 3
_ENOUGH_HELD_OUT = 2000  # More inner folds than it takes to hold out this many change no choice.


def _logistic() -> LogisticRegression:
    """Its penalty is set by multiplying the samples' weights by C, a parameter that later releases drop."""
    return LogisticRegression(max_iter=300, warm_start=True)


def _weights(y: np.ndarray) -> np.ndarray:
    """Shrinkage weakens the evidence but not the class sizes, which would then decide too much.

    So a class counts as the square root of its real rarity, and never as under half of the largest.
    """
    _, labels, sizes = np.unique(y, return_inverse=True, return_counts=True)
    shares = np.sqrt(np.maximum(sizes / sizes.max(), 0.25))
    return (shares / sizes)[labels] * len(y) / shares.sum()


class ShrunkenLogistic(Classifier):
    """Ridge logistic regression for standardised features, with rare classes weighted up.

    The penalty is the strongest whose balanced accuracy in inner cross-validation is within one standard
    error of the best. Small studies cannot tell penalties apart, so they get the strongest, which makes the
    model close to an average over its features.

    Parameters
    ----------
    random_state : int
        Seeds the inner folds.

    Attributes
    ----------
    model_ : LogisticRegression
    C_ : float
        The inverse of the chosen penalty.
    """

    def __init__(self, random_state: int = 0) -> None:
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: np.ndarray | None = None) -> Self:
        X, y = self._training(X, y)
        if len(self.classes_) < 2:
            raise FeatstoreError("A classifier needs at least two classes, and the labels hold one class.")
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self.C_ = self._choose(X, y, groups)
            self.model_ = _logistic().fit(X, y, self.C_ * _weights(y))
        return self

    def _choose(self, X: Values, y: np.ndarray, groups: np.ndarray | None) -> float:
        variance = StandardScaler(with_mean=False).fit(X).var_.sum() or 1
        options = _STRENGTHS * len(self.classes_) / variance
        units = np.arange(len(y)) if groups is None else np.asarray(groups)
        if min(len(np.unique(units[y == label])) for label in range(len(self.classes_))) < _FOLDS:
            return options[0]
        right, held_out = np.zeros((len(options), len(y))), np.zeros(len(y), bool)
        for train, test in stratified(y, groups, _FOLDS, self.random_state):
            if held_out.sum() < _ENOUGH_HELD_OUT and len(test) and len(np.unique(y[train])) > 1:
                held_out[test] = True
                model = _logistic()
                for row, C in zip(right, options, strict=True):
                    model.fit(X[train], y[train], C * _weights(y[train]))
                    row[test] = model.predict(X[test]) == y[test]
        weights = compute_sample_weight("balanced", y[held_out]) / held_out.sum()
        accuracy = right[:, held_out] @ weights
        # Two more right and two more wrong answers keep a perfect score from claiming no error.
        effective = 1 / (weights @ weights)
        best = (accuracy.max() * effective + 2) / (effective + 4)
        return options[np.argmax(accuracy >= accuracy.max() - np.sqrt(best * (1 - best) / effective))]

    def predict_proba(self, X: Any) -> np.ndarray:
        X = self._new(X)
        return self.model_.predict_proba(X)
