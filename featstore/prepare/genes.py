"""Per-gene scaling and neighbour imputation. scikit-learn's own refuse sparse or lazy matrices."""

from abc import abstractmethod
from numbers import Integral
from typing import ClassVar

import numpy as np
import scipy.sparse as sp
from sklearn.impute import KNNImputer
from sklearn.utils._param_validation import Interval

from featstore.core.errors import FeatstoreError
from featstore.core.matrix import Matrix, Values, dense
from featstore.core.scale import mapped
from featstore.core.summary import Summary, summarise
from featstore.prepare.base import BlockwiseStep

_MOST_NEIGHBOUR_CELLS = 200_000_000


def _floats(X: Values) -> np.ndarray:
    return np.asarray(dense(X), np.float64)


class _Scaler(BlockwiseStep):
    """(x - origin) / unit. Sparse training data get no origin, which would fill in their zeros."""

    @abstractmethod
    def _origin_and_unit(self, seen: Summary) -> tuple[np.ndarray, np.ndarray]: ...

    def _learn(self, X: Matrix) -> None:
        origin, unit = self._origin_and_unit(summarise(X))
        self.origin_ = np.zeros_like(origin) if X.sparse else origin
        self.unit_ = np.where(unit > 0, unit, 1.0)

    def _apply(self, X: Values) -> Values:
        X = _floats(X) if self.origin_.any() else X
        return mapped(X, lambda values, _, at: (values - self.origin_[at]) / self.unit_[at])


class ZScaler(_Scaler):
    """Give each gene mean 0 and deviation 1, as `StandardScaler` does. Sparse data are not centred."""

    def _origin_and_unit(self, seen: Summary) -> tuple[np.ndarray, np.ndarray]:
        return seen.mean, seen.deviation * np.sqrt(1 - 1 / np.maximum(seen.count, 1))


class RangeScaler(_Scaler):
    """Make each gene run from 0 to 1, as `MinMaxScaler` does. Sparse data are scaled but not shifted."""

    def _origin_and_unit(self, seen: Summary) -> tuple[np.ndarray, np.ndarray]:
        return seen.smallest, seen.largest - seen.smallest


class NeighbourImputer(BlockwiseStep):
    """Fill a missing value with the mean of the `k` nearest training samples, by `KNNImputer`.

    The fitted step holds the training samples, dense. A gene with no value in them is filled with 0.
    """

    _parameter_constraints: ClassVar = {"k": [Interval(Integral, 1, None, closed="left")]}

    def __init__(self, k: int = 5) -> None:
        self.k = k

    def _learn(self, X: Matrix) -> None:
        if X.shape[0] * X.shape[1] > _MOST_NEIGHBOUR_CELLS:
            raise FeatstoreError(
                f"knn imputation holds at most {_MOST_NEIGHBOUR_CELLS:,} values, and this matrix is "
                f"{X.shape[0]:,} x {X.shape[1]:,}. Prepare with mean or median instead."
            )
        self.imputer_ = KNNImputer(n_neighbors=self.k, keep_empty_features=True).fit(_floats(X.load()))

    def _apply(self, X: Values) -> Values:
        filled = self.imputer_.transform(_floats(X))
        return sp.csr_array(filled) if sp.issparse(X) else filled
