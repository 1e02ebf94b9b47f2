"""Ding and Peng's minimum redundancy, maximum relevance."""

from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from sklearn.utils._param_validation import StrOptions

from featstore.core.matrix import Matrix
from featstore.core.moments import Moments, ratio
from featstore.core.presence import Presence
from featstore.core.progress import track
from featstore.select.base import COUNT, Ranker
from featstore.select.redundancy import AbsoluteCorrelation, MutualInformation
from featstore.select.survey import Survey, survey
from featstore.select.univariate import information_gain

if TYPE_CHECKING:
    import polars as pl

_TINY = 1e-9  # the least divisor, and the relative difference that counts as a tie

# A candidate's redundancy with every candidate, given how promising each of them looks.
Row = Callable[[int, np.ndarray], np.ndarray]


def f_statistic(moments: Moments) -> np.ndarray:
    """One-way analysis of variance. It stays finite for a column that differs only between classes."""
    n, classes = moments.count[0].sum(), moments.count.shape[1]
    between = moments.between
    return ratio(between, np.maximum(moments.within, _TINY * between)) * max(n - classes, 1) / (classes - 1)


class MRMR(Ranker):
    """First the most relevant column, then again and again the one that adds most to those chosen.

    Every column that varies is a candidate. Each choice costs one pass over the candidates.

    Parameters
    ----------
    n : int
        How many columns to choose.
    measure : {"mi", "f"}
        "mi": relevance and redundancy are mutual information, in bits, after MDL discretisation.
        "f": relevance is the F-statistic, and redundancy the absolute Pearson correlation.
    scheme : {"difference", "quotient"} or None
        How relevance is set against the mean redundancy with the chosen columns. By default, the
        difference for "mi" and the quotient for "f".

    Attributes
    ----------
    scores_ : ndarray of shape (n_features,)
        Each column's relevance.
    redundancy_, criterion_ : ndarray of shape (n_chosen,)
        The mean redundancy, and the difference or quotient, at which each of `chosen_` was chosen.
    """

    _parameter_constraints: ClassVar = {
        "n": COUNT,
        "measure": [StrOptions({"mi", "f"})],
        "scheme": [StrOptions({"difference", "quotient"}), None],
    }

    def __init__(self, n: int = 100, measure: str = "mi", scheme: str | None = None) -> None:
        self.n, self.measure, self.scheme = n, measure, scheme

    def _score(self, X: Matrix | Presence, labels: np.ndarray) -> tuple[Survey, np.ndarray]:
        if self.measure == "mi":
            return information_gain(X, labels)
        columns = survey(X, labels, f_statistic)
        return columns, columns.statistic

    def _candidates(
        self, X: Matrix | Presence, columns: Survey, varying: np.ndarray
    ) -> tuple[np.ndarray, Row]:
        if self.measure == "f":
            return varying, AbsoluteCorrelation(X, columns, varying)
        # Columns with no cut share no information with anything, so only the first `n` of them can be chosen.
        cut, uncut = columns.bins.columns, varying[self.scores_[varying] == 0]
        uncut = uncut[columns.ranked(uncut, self.scores_[uncut], self.n)]
        between, among = MutualInformation(X, columns), np.arange(len(cut))

        def row(column: int, promise: np.ndarray) -> np.ndarray:
            out = np.zeros(len(promise))
            if column < len(cut):
                out[: len(cut)] = between(column, among)
            return out

        return np.append(cut, uncut), row

    def _rank(self, X: Matrix | Presence, columns: Survey, varying: np.ndarray) -> np.ndarray:
        candidates, row = self._candidates(X, columns, varying)
        quotient = self.scheme == "quotient" or (self.scheme is None and self.measure == "f")
        n = min(self.n, len(candidates))
        relevance, total = self.scores_[candidates], np.zeros(len(candidates))
        chosen = np.empty(n, np.int64)
        self.redundancy_, self.criterion_ = np.empty(n), np.empty(n)
        for step in track(range(n), "Choosing features", n):
            redundancy = total / max(step, 1)
            criterion = (
                relevance / np.maximum(redundancy, _TINY) if quotient and step else relevance - redundancy
            )
            criterion[chosen[:step]] = -np.inf
            top = criterion.max()
            tied = np.flatnonzero(criterion >= top - _TINY * max(abs(top), 1e-3))
            best = (
                tied[columns.ranked(candidates[tied], np.zeros(len(tied)))[0]] if len(tied) > 1 else tied[0]
            )
            chosen[step], self.redundancy_[step], self.criterion_[step] = (
                best,
                redundancy[best],
                criterion[best],
            )
            if step < n - 1:
                total += row(best, criterion)
        return candidates[chosen]

    def describe(self) -> "pl.DataFrame":
        """As for every selector, with the criterion as `score`, and its `relevance` and `redundancy`."""
        frame = super().describe()
        return frame.with_columns(
            score=self.criterion_, relevance=frame["score"], redundancy=self.redundancy_
        )
