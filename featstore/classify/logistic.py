"""Logistic regression for few samples: as much shrinkage as the training data allow."""

import warnings
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from sklearn.utils import Tags
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from featstore.core.folds import stratified
from featstore.core.matrix import Values

_STRENGTHS = np.array([1.0, 10.0, 100.0, 1000.0])  # C x the number of features
_FOLDS = 3
_ENOUGH_HELD_OUT = 2000  # More inner folds than it takes to hold out this many change no choice.
_INPUT: dict[str, Any] = {"accept_sparse": "csr", "dtype": np.float64, "ensure_all_finite": "allow-nan"}


def _logistic(C: float) -> LogisticRegression:
    return LogisticRegression(C=C, class_weight="balanced", max_iter=300, warm_start=True)


class ShrunkenLogistic(ClassifierMixin, BaseEstimator):
    """Ridge logistic regression on standardised features, with every class weighing the same.

    A missing value counts as its feature's mean. The penalty is the strongest whose balanced accuracy in
    inner cross-validation is within one standard error of the best. Small studies cannot tell penalties
    apart, so they get the strongest, which makes the model close to an average over its features.

    Parameters
    ----------
    random_state : int
        Seeds the inner folds.

    Attributes
    ----------
    scaler_ : StandardScaler
    model_ : LogisticRegression
    """

    def __init__(self, random_state: int = 0) -> None:
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: np.ndarray | None = None) -> Self:
        X, y = validate_data(self, X, y, **_INPUT)
        check_classification_targets(y)
        with np.errstate(invalid="ignore"):  # a feature with no value
            self.scaler_ = StandardScaler(with_mean=not sp.issparse(X)).fit(X)
        X = self._standardised(X)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self.model_ = _logistic(self._choose(X, y, groups)).fit(X, y)
        self.classes_ = self.model_.classes_
        return self

    def _standardised(self, X: Values) -> Values:
        scaler = self.scaler_
        X = scaler.transform(X.toarray() if scaler.with_mean and sp.issparse(X) else X)
        means = np.nan_to_num(scaler.mean_ / scaler.scale_) * (not scaler.with_mean)
        if not sp.issparse(X):
            return np.where(np.isnan(X), means, X)
        X.data = np.where(np.isnan(X.data), means[X.indices], X.data)
        return X

    def _choose(self, X: Values, y: np.ndarray, groups: np.ndarray | None) -> float:
        options = _STRENGTHS / X.shape[1]
        units = np.arange(len(y)) if groups is None else np.asarray(groups)
        if min(len(np.unique(units[y == label])) for label in np.unique(y)) < _FOLDS:
            return options[0]
        right, held_out = np.zeros((len(options), len(y))), np.zeros(len(y), bool)
        for train, test in stratified(y, groups, _FOLDS, self.random_state):
            if held_out.sum() < _ENOUGH_HELD_OUT and len(test) and len(np.unique(y[train])) > 1:
                held_out[test] = True
                model = _logistic(options[0])
                for row, C in zip(right, options, strict=True):
                    row[test] = model.set_params(C=C).fit(X[train], y[train]).predict(X[test]) == y[test]
        weights = compute_sample_weight("balanced", y[held_out]) / held_out.sum()
        accuracy = right[:, held_out] @ weights
        # Two more right and two more wrong answers keep a perfect score from claiming no error.
        effective = 1 / (weights @ weights)
        best = (accuracy.max() * effective + 2) / (effective + 4)
        return options[np.argmax(accuracy >= accuracy.max() - np.sqrt(best * (1 - best) / effective))]

    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.model_.predict_proba(self._standardised(validate_data(self, X, reset=False, **_INPUT)))

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags
