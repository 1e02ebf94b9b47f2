"""What the selectors share: input, the fitted attributes, and ranking by a score."""

from abc import abstractmethod
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, InvalidParameterError
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from featstore.core.errors import FeatstoreError, log
from featstore.core.matrix import Matrix, as_matrix
from featstore.core.presence import Presence
from featstore.select.survey import Survey, rounded

if TYPE_CHECKING:
    import polars as pl


COUNT = [Interval(Integral, 1, None, closed="left")]
SEED = [Interval(Integral, 0, None, closed="left"), None]


class Supervised(BaseEstimator):
    """An estimator that learns from classes, and takes sparse input and missing values."""

    _parameter_constraints: ClassVar[dict[str, list]] = {}

    def _inputs(self, X: Any, y: Any) -> tuple[Matrix | Presence, np.ndarray]:
        """The data, and the labels numbered from 0."""
        name = type(self).__name__
        try:
            self._validate_params()
        except InvalidParameterError as error:
            raise FeatstoreError(str(error)) from None
        if y is None:
            raise FeatstoreError(f"{name} requires y to be passed, but the target y is None. Give it labels.")
        data = X if isinstance(X, Presence) else as_matrix(X)
        validate_data(self, X, skip_check_array=True)
        self.n_features_in_ = data.shape[1]
        y = column_or_1d(y, warn=True)
        if len(y) != len(data):
            raise FeatstoreError(
                f"X has {len(data):,} samples but y has {len(y):,} labels. Give one for each."
            )
        if y.dtype == object and len({isinstance(label, str) for label in set(y)}) > 1:
            raise FeatstoreError(
                "Some labels are missing or not text. Label those samples or leave them out."
            )
        if y.dtype == object and isinstance(y[0], str):
            y = y.astype(str)  # Python's own strings sort slowly.
        if y.dtype.kind not in "biuUS":
            check_classification_targets(y)
        classes, labels = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise FeatstoreError(f"{name} needs two classes or more, but the labels hold one class.")
        if not data.shape[1]:
            raise FeatstoreError(f"{name} was given no features. Loosen the steps before it.")
        return data, labels

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.target_tags.required = True
        return tags


class Selector(SelectorMixin, Supervised):
    """Chooses columns of an array, a data frame, a sparse matrix, a `Matrix` or a `Presence`.

    Attributes
    ----------
    scores_ : ndarray of shape (n_features,)
        Each column's score on its own. A constant column scores 0 and is never chosen.
    chosen_ : ndarray of int
        The chosen columns, best first. `transform` keeps the input's order.
    shortfall_ : str or None
        Why the selection is empty or shorter than was asked for.
    """

    scores_: np.ndarray
    chosen_: np.ndarray

    @abstractmethod
    def _choose(self, X: Matrix | Presence, labels: np.ndarray) -> str | None:
        """Set `scores_` and `chosen_`, and return the reason for a shortfall."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose among the columns of `X`. A missing value counts as its column's mean."""
        self.shortfall_ = self._choose(*self._inputs(X, y))
        if self.shortfall_:
            log.warning(self.shortfall_)
        return self

    def transform(self, X: Any) -> Any:
        """The chosen columns. Of a `Matrix` or a `Presence`, no others are built."""
        if not isinstance(X, Matrix | Presence):
            return super().transform(X)
        columns = self.get_support(indices=True)
        if X.shape[1] != self.n_features_in_:
            raise FeatstoreError(f"X has {X.shape[1]:,} features, but {self.n_features_in_:,} were fitted.")
        return X.take(columns)

    def describe(self) -> "pl.DataFrame":
        """A row for each chosen column, best first: `column`, `rank` (from 1) and `score`."""
        import polars as pl

        check_is_fitted(self)
        ranks = np.arange(len(self.chosen_)) + 1
        return pl.DataFrame({"column": self.chosen_, "rank": ranks, "score": self.scores_[self.chosen_]})

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        mask = np.zeros(self.n_features_in_, bool)
        mask[self.chosen_] = True
        return mask

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class Ranker(Selector):
    """Keeps the `n` best columns. `chosen_[:m]` is what `n=m` would choose.

    Equal scores are ranked by standardised effect size and then by name, so column order does not decide.
    """

    _parameter_constraints: ClassVar = {"n": COUNT}

    def __init__(self, n: int = 100) -> None:
        self.n = n

    @abstractmethod
    def _score(self, X: Matrix | Presence, labels: np.ndarray) -> tuple[Survey, np.ndarray]:
        """The survey of the columns, and each one's score."""

    def _rank(self, X: Matrix | Presence, columns: Survey, varying: np.ndarray) -> np.ndarray:
        return varying[columns.ranked(varying, self.scores_[varying], self.n)]

    def _choose(self, X: Matrix | Presence, labels: np.ndarray) -> str | None:
        columns, scores = self._score(X, labels)
        self.scores_ = rounded(scores)
        varying = np.flatnonzero(columns.squares)
        self.chosen_ = self._rank(X, columns, varying)
        if len(varying) >= self.n:
            return None
        width = X.shape[1]
        reason = "there are no more"
        if len(varying) < width:
            reason = f"{width - len(varying):,} of the {width:,} have the same value in every sample"
        return f"{type(self).__name__} chose {len(varying):,} features, not {self.n:,}: {reason}."
