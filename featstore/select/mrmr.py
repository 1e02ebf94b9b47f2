"""Ding and Peng's minimum redundancy, maximum relevance."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from featstore.core.errors import unknown
from featstore.core.matrix import Matrix
from featstore.core.moments import Moments, ratio
from featstore.core.presence import Presence
from featstore.core.progress import track
from featstore.select.base import Ranker
from featstore.select.redundancy import AbsoluteCorrelation, MutualInformation
from featstore.select.survey import Survey, survey
from featstore.select.univariate import information_gain

if TYPE_CHECKING:
    import polars as pl

_TINY = 1e-9  # the least divisor, and the relative difference that counts as a tie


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

    def __init__(self, n: int = 100, measure: str = "mi", scheme: str | None = None) -> None:
        self.n, self.measure, self.scheme = n, measure, scheme

    def _score(self, X: Matrix | Presence, labels: np.ndarray) -> tuple[Survey, np.ndarray]:
        if self.measure not in ("mi", "f"):
            raise unknown("mRMR measure", str(self.measure), ["mi", "f"])
        if self.scheme not in (None, "difference", "quotient"):
            raise unknown("mRMR scheme", str(self.scheme), ["difference", "quotient"])
        if self.measure == "mi":
            return information_gain(X, labels)
        columns = survey(X, labels, f_statistic)
        return columns, columns.statistic

    def _candidates(
        self, X: Matrix | Presence, columns: Survey, varying: np.ndarray
    ) -> tuple[np.ndarray, int, Callable[[int, np.ndarray], np.ndarray] | None]:
        """The candidates, how many of the first of them can be redundant, and the measure between those."""
        if self.measure == "f":
            return varying, len(varying), AbsoluteCorrelation(X, columns, varying) if len(varying) else None
        # Columns with no cut share no information with anything, so only the first `n` of them can be chosen.
        cut, uncut = columns.bins.columns, varying[self.scores_[varying] == 0]
        uncut = uncut[columns.ranked(uncut, self.scores_[uncut], self.n)]
        return np.append(cut, uncut), len(cut), MutualInformation(X, columns) if len(cut) else None

    def _rank(self, X: Matrix | Presence, columns: Survey, varying: np.ndarray) -> np.ndarray:
        candidates, related, between = self._candidates(X, columns, varying)
        quotient = self.scheme == "quotient" or (self.scheme is None and self.measure == "f")
        n, among = min(self.n, len(candidates)), np.arange(related)
        relevance, total = self.scores_[candidates], np.zeros(len(candidates))
        chosen = np.empty(n, np.int64)
        self.redundancy_, self.criterion_ = np.empty(n), np.empty(n)
        for step in track(range(n), "Choosing features", n):
            if between and step and chosen[step - 1] < related:
                total[:related] += between(chosen[step - 1], among)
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
        return candidates[chosen]

    def describe(self) -> "pl.DataFrame":
        """As for every selector, with the criterion as `score`, and its `relevance` and `redundancy`."""
        frame = super().describe()
        return frame.with_columns(
            score=self.criterion_, relevance=frame["score"], redundancy=self.redundancy_
        )
