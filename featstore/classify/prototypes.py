"""Clusterings as classifiers: a sample takes the class of the training samples at its nearest prototype."""

import warnings
from abc import abstractmethod
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from minisom import MiniSom
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import pairwise_distances_argmin
from sklearn.utils._param_validation import Interval
from sklearn.utils.extmath import safe_sparse_dot

from featstore.classify.base import Classifier
from featstore.core.matrix import Values, dense

_COUNT = Interval(Integral, 1, None, closed="left")


def _tally(cells: np.ndarray, classes: np.ndarray, n_cells: int) -> np.ndarray:
    counts = np.zeros((n_cells, classes.max() + 1), np.int64)
    np.add.at(counts, (cells, classes), 1)
    return counts


class _PrototypeClassifier(Classifier):
    @abstractmethod
    def _place(self, X: Values, classes: np.ndarray) -> np.ndarray:
        """Prototypes x features."""

    def fit(self, X: Any, y: Any) -> Self:
        self._validate_params()
        X, classes = self._training(X, y)
        self.prototypes_ = self._place(X, classes)
        self.counts_ = _tally(pairwise_distances_argmin(X, self.prototypes_), classes, len(self.prototypes_))
        used = self.counts_.sum(axis=1) > 0
        nearest_used = pairwise_distances_argmin(self.prototypes_, self.prototypes_[used])
        votes = np.where(used[:, None], self.counts_, self.counts_[used][nearest_used])
        # One more sample, shared among the classes, keeps a prototype of one sample from being certain.
        votes = votes + np.bincount(classes) / len(classes)
        self.probabilities_ = votes / votes.sum(axis=1, keepdims=True)
        return self

    def apply(self, X: Any) -> np.ndarray:
        """The index of each sample's nearest prototype."""
        X = self._new(X)
        return pairwise_distances_argmin(X, self.prototypes_)

    def predict_proba(self, X: Any) -> np.ndarray:
        """The smoothed share of each class among the training samples at the nearest prototype."""
        nearest = self.apply(X)
        return self.probabilities_[nearest]


class KMeansClassifier(_PrototypeClassifier):
    """k-means, with each cluster taking the majority class of its training samples.

    Parameters
    ----------
    k : int, (int, int) or None
        The number of clusters, or an inclusive range to choose from. The default is 2 to 9, or for more
        than four classes, one to two clusters a class. The winner is the smallest `k` under which the most
        training samples agree with the other members of their cluster.
    random_state : int

    Attributes
    ----------
    prototypes_ : array of clusters x features
    counts_ : array of clusters x classes
        The training samples in each cluster.

    Examples
    --------
    >>> KMeansClassifier().fit([[0], [1], [8], [9]], ["low", "low", "high", "high"]).predict([[7]]).tolist()
    ['high']
    """

    _parameter_constraints: ClassVar = {"k": [_COUNT, tuple, list, None], "random_state": ["random_state"]}

    def __init__(self, k: int | tuple[int, int] | None = None, random_state: int = 0) -> None:
        self.k = k
        self.random_state = random_state

    def _place(self, X: Values, classes: np.ndarray) -> np.ndarray:
        n_classes = classes.max() + 1
        bounds = self.k or ((2, 9) if n_classes <= 4 else (n_classes, 2 * n_classes))
        sizes = np.unique(np.minimum(np.arange(np.min(bounds), np.max(bounds) + 1), len(classes)))

        def agreeing(clustering: KMeans) -> int:
            others = _tally(clustering.labels_, classes, clustering.n_clusters)[clustering.labels_]
            own = np.arange(len(classes)), classes
            allies = others[own] - 1
            others[own] = 0
            return int((allies > others.max(axis=1)).sum())

        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # repeated samples
            clusterings = (KMeans(k, n_init=3, random_state=self.random_state).fit(X) for k in sizes)
            return max(clusterings, key=agreeing).cluster_centers_


class SOMClassifier(_PrototypeClassifier):
    """A self-organising map, with each unit taking the majority class of its training samples.

    An empty unit takes the class of the nearest labelled one. The defaults are those of Omara et al. (2018).

    Parameters
    ----------
    rows, columns : int
        The size of the map.
    learning_rate, radius : float
        Their values at the first step. The rate falls to 0 and the radius to 1.
    steps : int
        Each step shows the map one sample.
    random_state : int

    Attributes
    ----------
    prototypes_ : array of units x features
        The weights, with the map's rows one after another.
    counts_ : array of units x classes
        The training samples at each unit.
    """

    _parameter_constraints: ClassVar = {
        "rows": [_COUNT],
        "columns": [_COUNT],
        "learning_rate": [Interval(Real, 0, 1, closed="right")],
        "radius": [Interval(Real, 1, None, closed="left")],
        "steps": [_COUNT],
        "random_state": [Integral, None],
    }

    def __init__(
        self,
        rows: int = 10,
        columns: int = 10,
        learning_rate: float = 0.9,
        radius: float = 20,
        steps: int = 1000,
        random_state: int = 0,
    ) -> None:
        self.rows = rows
        self.columns = columns
        self.learning_rate = learning_rate
        self.radius = radius
        self.steps = steps
        self.random_state = random_state

    def _place(self, X: Values, classes: np.ndarray) -> np.ndarray:
        shown = X[np.random.default_rng(self.random_state).permutation(len(classes))[: self.steps]]
        if shown.shape[0] >= shown.shape[1]:
            return self._train(dense(shown))
        # Weights start as samples and move towards samples, so they never leave the samples' span. Its
        # coordinates keep every distance, and a step then costs by the sample, not by the gene.
        power, axes = np.linalg.eigh(safe_sparse_dot(shown, shown.T, dense_output=True))
        lengths = np.sqrt(np.maximum(power, max(power[-1], 1e-200) * 1e-14))
        return self._train(axes * lengths) @ (axes / lengths).T @ shown

    def _train(self, samples: np.ndarray) -> np.ndarray:
        with warnings.catch_warnings(action="ignore"):  # The paper's radius is wider than its map.
            som = MiniSom(
                self.rows,
                self.columns,
                samples.shape[1],
                sigma=self.radius,
                learning_rate=self.learning_rate,
                decay_function="linear_decay_to_zero",
                sigma_decay_function="inverse_decay_to_one",
            )
        # MiniSom's own draws would depend on the number of coordinates.
        first = np.random.default_rng(self.random_state).integers(
            len(samples), size=(self.rows, self.columns)
        )
        som.get_weights()[:] = samples[first]
        som.train(samples, self.steps)
        return som.get_weights().reshape(-1, samples.shape[1])
