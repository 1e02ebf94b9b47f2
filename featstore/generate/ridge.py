"""A block of k-grams as one score for each class: a ridge regression on their counts."""

from functools import partial
from itertools import product

import numpy as np
import polars as pl
import pyarrow as pa
import scipy.sparse as sp
from sklearn.base import BaseEstimator, clone

from featstore.core.compiled import kernel
from featstore.core.execute import run
from featstore.core.folds import Split
from featstore.core.sequences import Sequences, buffers
from featstore.generate.kgrams import KGrams

_EPOCHS = 4  # Half as many with five classes or more, since each class has its own regression.
_MOST_KEPT = 1 << 20  # k-grams of a fitted block; the lightest beyond these are dropped
_SMOOTHING = 10  # occurrences that each side of a k-gram's ratio starts with
_INTERCEPT = 0.1  # the squared value of the constant feature


@kernel(fastmath=True)
def _descend(
    ends: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    targets: np.ndarray,
    order: np.ndarray,
    freedom: np.ndarray,
    penalty: float,
) -> tuple[np.ndarray, float]:
    """Dual coordinate descent over the rows in `order`. A weight's penalty is `penalty / freedom`.

    scikit-learn's solvers would copy each fold's rows, and take tens of passes where this takes four.
    """
    weights, duals, intercept = np.zeros_like(freedom), np.zeros(len(targets)), 0.0
    for row in order:
        cells = range(np.uint64(ends[row]), np.uint64(ends[row + 1]))
        score = norm = np.float32(0)
        for cell in cells:
            column = np.uint32(columns[cell])
            score += values[cell] * weights[column]
            norm += values[cell] * values[cell] * freedom[column]
        step = (targets[row] - score - intercept - penalty * duals[row]) / (norm + _INTERCEPT + penalty)
        duals[row] += step
        intercept += _INTERCEPT * step
        for cell in cells:
            column = np.uint32(columns[cell])
            weights[column] += np.float32(step) * values[cell] * freedom[column]
    return weights, intercept


def memberships(labels: np.ndarray) -> np.ndarray:
    """Sequences x classes, true or false. Of two classes only the second: one score tells them apart."""
    classes = np.unique(labels)
    return labels[:, None] == classes[len(classes) == 2 :]


def _regress(
    X: sp.csr_array, penalty: float, epochs: int, seed: int, job: tuple[np.ndarray, Split]
) -> tuple[np.ndarray, float, np.ndarray]:
    """Weights, intercept and held-out scores. K-grams that lean further to one side are penalised less."""
    members, (train, test) = job
    sides = np.zeros((len(members), 2), np.float32)
    sides[train, members[train].astype(int)] = 1
    mass = (X.T @ sides) * (X.nnz / len(members)) ** 0.5 + 1e-6  # about 1 for each occurrence
    absent, present = (side * (mass.sum() / side.sum()) + _SMOOTHING for side in mass.T)
    freedom = np.abs(np.log(present / absent)) + 1e-3
    freedom /= np.average(freedom, weights=mass[:, 0] + mass[:, 1])
    rng = np.random.default_rng(seed)
    order = np.concatenate([rng.permutation(train) for _ in range(epochs)])
    targets = members - members[train].mean()
    weights, intercept = _descend(X.indptr, X.indices, X.data, targets, order, freedom, penalty)
    return weights, intercept, X[test] @ weights + intercept


class KGramBlock(BaseEstimator):
    """Scores a sequence by the mean of the regressions that `cross_fit` made, one for each fold."""

    def __init__(self, kgrams: KGrams, penalty: float = 1.0) -> None:
        self.kgrams = kgrams
        self.penalty = penalty

    def cross_fit(self, data: Sequences, members: np.ndarray, splits: list[Split], seed: int) -> np.ndarray:
        """Out-of-fold scores for each column of `members`, which is sequences x classes, true or false."""
        self.kgrams_ = clone(self.kgrams).set_params(value="count").fit(data)
        counts = self.kgrams_.transform(data)
        self.density_ = float(counts.data.sum() / data.letters)
        X, outputs = self._scaled(counts, data.to_arrow()), members.shape[1]
        scores = np.zeros(members.shape, np.float32)
        self.weights_ = np.zeros((X.shape[1], outputs), np.float32)
        self.intercepts_ = np.zeros(outputs, np.float32)
        jobs = list(product(range(outputs), splits))
        task = partial(_regress, X, self.penalty, _EPOCHS if outputs <= 4 else _EPOCHS // 2, seed)
        fits = run(task, [(members[:, output], split) for output, split in jobs])
        for (output, (_, test)), (weights, intercept, held_out) in zip(jobs, fits, strict=True):
            scores[test, output] = held_out
            self.weights_[:, output] += weights / len(splits)
            self.intercepts_[output] += intercept / len(splits)
        if X.shape[1] > _MOST_KEPT:
            kept = np.sort(_largest(np.abs(self.weights_).max(axis=1), _MOST_KEPT))
            self.kgrams_, self.weights_ = self.kgrams_.keep(kept), self.weights_[kept]
        return scores

    def transform(self, array: pa.LargeStringArray) -> np.ndarray:
        return self._scaled(self.kgrams_.transform(array), array) @ self.weights_ + self.intercepts_

    def heaviest(self, output: int, most: int) -> tuple[list[str], list[float]]:
        """The k-grams with the largest weights of either sign, and those weights."""
        weights = self.weights_[:, output]
        columns = _largest(weights, most)
        return self.kgrams_.keep(columns).get_feature_names_out().tolist(), weights[columns].tolist()

    def matches(self, sequence: str, output: int, most: int) -> pl.DataFrame:
        """Where those k-grams occur, each with its `weight`."""
        weights = dict(zip(*self.heaviest(output, most), strict=True))
        found = self.kgrams_.keep(_largest(self.weights_[:, output], most)).matches(sequence)
        return found.with_columns(weight=pl.col("feature").replace_strict(weights, return_dtype=pl.Float64))

    def _scaled(self, counts: sp.csr_array, array: pa.LargeStringArray) -> sp.csr_array:
        """The square roots of counts over their expected sum, so that rows have a length of about 1.

        A row's own sum would not do: it leaves out the k-grams that no training sequence has.
        """
        counts.data = np.sqrt(counts.data, dtype=np.float32)
        expected = self.density_ * np.diff(buffers(array)[1]).clip(1)
        counts.data /= np.sqrt(expected, dtype=np.float32).repeat(np.diff(counts.indptr))
        return counts


def _largest(weights: np.ndarray, most: int) -> np.ndarray:
    """The places of the largest absolute values, in falling order. The first of equals wins."""
    sizes, most = np.abs(weights), min(most, len(weights))
    places = np.flatnonzero(sizes >= np.partition(sizes, -most)[-most])
    return places[np.argsort(-sizes[places], kind="stable")[:most]]
