"""Selectors that score each column on its own."""

import numpy as np

from featstore.core.matrix import Matrix
from featstore.core.moments import Moments, ratio
from featstore.core.presence import Presence
from featstore.select.base import Ranker
from featstore.select.survey import Survey, survey
from featstore.select.tables import chi_squared, class_information


def information_gain(X: Matrix | Presence, labels: np.ndarray) -> tuple[Survey, np.ndarray]:
    columns = survey(X, labels, cut=True)
    bins = columns.bins
    return columns, columns.scattered(class_information(bins.tables, bins.table_starts, len(labels))[0])


def class_correlation(moments: Moments) -> np.ndarray:
    """The largest absolute Pearson correlation with one class's indicator."""
    n = moments.count.sum(axis=1, keepdims=True)
    indicator_squares = moments.count * (n - moments.count) / n
    explained = (moments.offsets**2 / indicator_squares).max(axis=1)
    return np.sqrt(ratio(explained, moments.within + moments.between))


class InfoGain(Ranker):
    """The `n` columns that tell most about the class, in bits, after MDL discretisation.

    A column with no cut scores 0. The cost is one sort of each column's stored values.

    >>> X = [[1, 5], [2, 3], [3, 4], [7, 4], [8, 5], [9, 3]]
    >>> InfoGain(n=1).fit(X, list("aaabbb")).scores_
    array([1., 0.])
    """

    def _score(self, X: Matrix | Presence, labels: np.ndarray) -> tuple[Survey, np.ndarray]:
        return information_gain(X, labels)


class ChiSquared(Ranker):
    """The `n` columns with the highest Pearson statistic of their bin-by-class table.

    Bins come from MDL discretisation, and a column with no cut scores 0. This is Weka's statistic;
    scikit-learn's `chi2` is another one.
    """

    def _score(self, X: Matrix | Presence, labels: np.ndarray) -> tuple[Survey, np.ndarray]:
        columns = survey(X, labels, cut=True)
        bins = columns.bins
        return columns, columns.scattered(chi_squared(bins.tables, bins.table_starts, np.bincount(labels)))


class Correlation(Ranker):
    """The `n` columns with the highest absolute Pearson correlation with the class.

    With more than two classes, a column's score is the largest against one class's indicator.
    """

    def _score(self, X: Matrix | Presence, labels: np.ndarray) -> tuple[Survey, np.ndarray]:
        columns = survey(X, labels, class_correlation)
        return columns, columns.statistic
