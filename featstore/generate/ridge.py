"""A block of k-grams as one score for each class: a ridge regression on their counts."""

from functools import partial
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp
from sklearn.base import BaseEstimator, clone
from sklearn.utils.sparsefuncs_fast import inplace_csr_row_normalize_l1

from featstore.core.compiled import kernel
from featstore.core.execute import run
from featstore.core.folds import Split
from featstore.core.sequences import Sequences
from featstore.generate.kgrams import KGrams

_EPOCHS = 4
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


def _unit_roots(counts: sp.csr_array) -> sp.csr_array:
    """The square roots of each row's shares, so that rows have length 1 and repeats weigh less."""
    counts.data = counts.data.astype(np.float32)
    inplace_csr_row_normalize_l1(counts)
    np.sqrt(counts.data, out=counts.data)
    return counts


def _regress(
    X: sp.csr_array, penalty: float, seed: int, job: tuple[np.ndarray, Split]
) -> tuple[np.ndarray, float, np.ndarray]:
    """Weights, intercept and held-out scores. K-grams that lean further to one side are penalised less."""
    members, (train, test) = job
    sides = np.zeros((len(members), 2), np.float32)
    sides[train, members[train].astype(int)] = 1
    mass = (X.T @ sides) * (X.nnz / len(members)) ** 0.5 + 1e-6  # about 1 for each occurrence
    leaning = mass * (mass.sum() / mass.sum(axis=0)) + _SMOOTHING
    freedom = np.abs(np.log(leaning[:, 1] / leaning[:, 0])) + 1e-3
    freedom = (freedom / np.average(freedom, weights=mass.sum(axis=1))).astype(np.float32)
    rng = np.random.default_rng(seed)
    order = np.concatenate([rng.permutation(train) for _ in range(_EPOCHS)])
    targets = members - members[train].mean()
    weights, intercept = _descend(X.indptr, X.indices, X.data, targets, order, freedom, penalty)
    return weights, intercept, X[test] @ weights + intercept


class KGramBlock(BaseEstimator):
    """Scores a sequence by the mean of the regressions that `cross_fit` made, one for each fold."""

    def __init__(self, kgrams: KGrams, penalty: float = 1) -> None:
        self.kgrams = kgrams
        self.penalty = penalty

    def cross_fit(
        self, sequences: Sequences, members: np.ndarray, splits: list[Split], seed: int
    ) -> np.ndarray:
        """Out-of-fold scores for each column of `members`, which is sequences x classes, true or false."""
        self.kgrams_ = clone(self.kgrams).set_params(value="count").fit(sequences)
        X = _unit_roots(self.kgrams_.transform(sequences))
        scores = np.zeros(members.shape, np.float32)
        self.weights_ = np.zeros((X.shape[1], members.shape[1]), np.float32)
        self.intercepts_ = np.zeros(members.shape[1], np.float32)
        jobs = [(output, split) for output in range(members.shape[1]) for split in splits]
        fits = run(
            partial(_regress, X, float(self.penalty), seed), [(members[:, c], split) for c, split in jobs]
        )
        for (output, (_, test)), (weights, intercept, held_out) in zip(jobs, fits, strict=True):
            scores[test, output] = held_out
            self.weights_[:, output] += weights / len(splits)
            self.intercepts_[output] += intercept / len(splits)
        return scores

    def transform(self, X: Any) -> np.ndarray:
        return _unit_roots(self.kgrams_.transform(X)) @ self.weights_ + self.intercepts_

    def heaviest(self, output: int, most: int) -> tuple[list[str], list[float]]:
        """The k-grams with the largest weights of either sign, and those weights."""
        columns = self._heaviest(output, most)
        return self.kgrams_.keep(columns).get_feature_names_out().tolist(), self.weights_[
            columns, output
        ].tolist()

    def matches(self, sequence: str, most: int) -> pl.DataFrame:
        """Where the heaviest k-grams of any class occur."""
        columns = [self._heaviest(output, most) for output in range(len(self.intercepts_))]
        return self.kgrams_.keep(np.unique(np.concatenate(columns))).matches(sequence)

    def _heaviest(self, output: int, most: int) -> np.ndarray:
        lightness = -np.abs(self.weights_[:, output])
        columns = np.argpartition(lightness, min(most, len(lightness)) - 1)[:most]
        return columns[np.lexsort([columns, lightness[columns]])]
