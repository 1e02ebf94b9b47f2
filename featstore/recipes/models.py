"""The classifiers that have a step name, and the conditioning of every classifier's input."""

from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import Tags, get_tags
from sklearn.utils.sparsefuncs import mean_variance_axis
from sklearn.utils.validation import check_is_fitted, validate_data

from featstore.classify import KMeansClassifier, SOMClassifier
from featstore.core.execute import resources
from featstore.core.matrix import Values
from featstore.recipes.calls import call, dense
from featstore.recipes.sequences import blend

MODELS = ("tree", "svm", "logistic", "knn", "forest", "boost", "blend", "kmeans", "som")
RAREST = 4  # No class counts as more than this many times rarer than the largest.
_WIDEST = 10  # times that a leaf or a neighbourhood grows for a rare class
_TREE_SAMPLES = 10_000  # drawn for each tree of a forest, which bounds its time and size
_NARROW_COLUMNS, _NARROW_CELLS = 1_000, 1 << 25  # Up to here, models are faster on dense input.


class NamedModel(ClassifierMixin, BaseEstimator):
    """The classifier `name`, with defaults that suit the number of samples and the balance of classes.

    `parameters` go to the underlying estimator, which is `estimator_` once fitted.
    """

    def __init__(self, name: str = "logistic", parameters: dict | None = None, random_state: int = 0) -> None:
        self.name = name
        self.parameters = parameters
        self.random_state = random_state

    def defaults(self, samples: int = _TREE_SAMPLES, weight: float = 1) -> Any:
        """The underlying estimator, before `parameters` are set, for this many samples.

        A rare class's `weight` can tip a vote only if leaves and neighbourhoods grow with it.
        """
        seed, weight = self.random_state, min(weight, _WIDEST)
        match self.name:
            case "tree":
                return DecisionTreeClassifier(
                    criterion="entropy", min_samples_leaf=round(2 * weight), random_state=seed
                )
            case "svm" if "kernel" in (self.parameters or {}):
                return SVC(random_state=seed)
            case "svm":
                # The primal solver scales, and leaves alone the random state that all threads share.
                return LinearSVC(dual=False, random_state=seed)
            case "logistic":
                return LogisticRegression(max_iter=5_000, random_state=seed)
            case "knn":
                return KNeighborsClassifier(min(round(5 * weight), max(1, samples // 3)), algorithm="brute")
            case "forest":
                drawn = _TREE_SAMPLES if samples > _TREE_SAMPLES else None
                return RandomForestClassifier(500, max_features=10, max_samples=drawn, random_state=seed)
            case "boost":
                # Early stopping would split the samples without regard to their groups.
                leaf = min(20, max(1, samples // 10))
                return HistGradientBoostingClassifier(
                    min_samples_leaf=leaf, early_stopping=False, random_state=seed
                )
            case "blend":
                return blend(samples, seed)
            case "kmeans":
                return KMeansClassifier(random_state=seed)
        return SOMClassifier(random_state=seed)

    def fit(self, X: Values, y: Any, groups: np.ndarray | None = None) -> Self:
        self.classes_, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
        parameters = self.parameters or {}
        self.weights_ = np.maximum(1, counts.max() / (RAREST * counts))
        estimator = self.defaults(len(codes), self.weights_.max()).set_params(**parameters)
        if "class_weight" in parameters:
            self.weights_[:] = 1
        elif self.name == "svm":  # Its margins are no probabilities, so they cannot be weighted afterwards.
            estimator.set_params(class_weight=dict(enumerate(self.weights_.tolist())))
            self.weights_[:] = 1
        if self.name == "forest":
            call(estimator.set_params(n_jobs=resources().threads).fit, X, codes, groups)
            estimator.set_params(n_jobs=None)  # Threads would add up the votes in any order.
        else:
            call(estimator.fit, X, codes, groups)
        self.estimator_ = estimator
        return self

    def predict_proba(self, X: Values) -> np.ndarray:
        check_is_fitted(self)
        weighted = probabilities(self.estimator_, X) * self.weights_
        return weighted / weighted.sum(axis=1, keepdims=True)

    def predict(self, X: Values) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.defaults()).input_tags
        return tags


def probabilities(model: Any, X: Values) -> np.ndarray:
    """Samples x classes. Margins are squashed, which keeps their order but does not calibrate them."""
    if hasattr(model, "predict_proba"):
        return model.predict_proba(X)
    if not hasattr(model, "decision_function"):
        return (model.predict(X)[:, None] == model.classes_).astype(float)
    margins = model.decision_function(X)
    if margins.ndim == 1:
        margins = np.column_stack([-margins, margins])
    # Near the boundary a squared-hinge margin estimates 2p - 1, which has this slope.
    squashed = expit(2 * margins) + np.finfo(float).tiny
    return squashed / squashed.sum(axis=1, keepdims=True)


class ModelInput(TransformerMixin, BaseEstimator):
    """Fill missing values with the column's mean, and put the columns on one scale.

    Columns become z-scores, except that those of zeros and ones are only centred, which speeds up the
    solvers. Wide sparse input stays sparse, if `sparse` allows it, and each of its columns is divided by
    its largest absolute value.
    """

    def __init__(self, impute: bool = True, scale: bool = True, sparse: bool = True) -> None:
        self.impute = impute
        self.scale = scale
        self.sparse = sparse

    def _copy(self, X: Any, reset: bool) -> Values:
        X = validate_data(self, X, reset=reset, accept_sparse="csr", ensure_all_finite="allow-nan")
        if reset:
            narrow = X.shape[1] <= _NARROW_COLUMNS and X.shape[0] * X.shape[1] <= _NARROW_CELLS
            self.sparse_ = self.sparse and sp.issparse(X) and not narrow
        if not self.sparse_:
            return np.array(dense(X, "The model"), float, order="C")
        X = sp.csr_array(X).astype(float)
        X.indices, X.indptr = sp.safely_cast_index_arrays(X)  # Trees and SVMs take 32 bits only.
        return X

    def _learn(self, X: Values) -> Values:
        if self.sparse_:
            self.means_ = np.nan_to_num(mean_variance_axis(X, axis=0)[0])
            largest = np.zeros(X.shape[1])
            np.maximum.at(largest, X.indices, np.nan_to_num(np.abs(X.data)))
            self.scales_, self.filled_ = np.where(largest > 0, largest, 1), np.full(X.shape[1], self.impute)
            return X
        known = ~np.isnan(X)
        self.filled_ = self.impute | ~known.any(axis=0)  # Boosting fails on a column with no value.
        counts = np.maximum(known.sum(axis=0), 1)
        self.means_ = X.sum(axis=0, where=known) / counts
        spreads = np.sqrt(np.square(X - self.means_).sum(axis=0, where=known) / counts)
        binary = ((X == 0) | (X == 1)).all(axis=0, where=known)
        constant = spreads <= 1e-12 * np.abs(self.means_)
        self.scales_ = np.where(binary | constant, 1, spreads)
        return X

    def _apply(self, X: Values) -> Values:
        values, columns = (X.data, X.indices) if self.sparse_ else (X, slice(None))
        np.copyto(values, self.means_[columns], where=np.isnan(values) & self.filled_[columns])
        if self.scale:
            if not self.sparse_:
                values -= self.means_
            values /= self.scales_[columns]
        return X

    def fit(self, X: Any, y: Any = None) -> Self:
        self._learn(self._copy(X, reset=True))
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Values:
        return self._apply(self._learn(self._copy(X, reset=True)))

    def transform(self, X: Any) -> Values:
        check_is_fitted(self)
        return self._apply(self._copy(X, reset=False))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags
