"""The default selector for matrices."""

import numpy as np

from featstore.core.matrix import Matrix
from featstore.core.moments import moments, ratio
from featstore.core.presence import Presence
from featstore.select import mdl
from featstore.select.base import Ranker
from featstore.select.significance import degrees, moderated
from featstore.select.survey import Survey


class ModeratedT(Ranker):
    """The `n` columns with the largest moderated t statistic of one class against the rest.

    Each column's variance is drawn towards that of columns at a similar level, so a ranking from three
    samples a class is not led by genes that are steady by luck. Missing values are left out. With more than
    two classes the classes take turns, so that an easy one does not fill the list.

    Attributes
    ----------
    marked_ : ndarray of shape (n_features,)
        The class, numbered from 0, that each column sets apart best.
    """

    def _score(self, X: Matrix | Presence, labels: np.ndarray) -> tuple[Survey, np.ndarray]:
        found = moments(X, labels)
        variance, typical, prior = moderated(found)
        df = degrees(found)
        pooled = ratio(prior * typical + df * variance, prior + df)
        squares, n = found.within + found.between, found.count.sum(axis=1, keepdims=True)
        # A column with no spread within classes comes first, with a score that is still finite.
        deviation = np.sqrt(np.maximum(pooled, ratio(squares, n[:, 0]) * 1e-12))
        t = ratio(
            np.abs(found.offsets), deviation[:, None] * np.sqrt(ratio(found.count * (n - found.count), n))
        )
        self.marked_ = t.argmax(axis=1) if t.shape[1] > 2 else np.zeros(len(t), np.intp)
        names, no_bins = getattr(X, "names", None), mdl.no_bins(t.shape[1])
        return Survey(names, found.overall_mean, squares, found.effect, np.empty(0), no_bins), t.max(axis=1)

    def _rank(self, X: Matrix | Presence, columns: Survey, varying: np.ndarray) -> np.ndarray:
        marked, rank = self.marked_[varying], super()._rank
        lists = [rank(X, columns, varying[marked == label]) for label in np.unique(marked)]
        if not lists:
            return varying
        candidates = np.concatenate(lists)
        turns = np.concatenate([np.arange(len(ranked)) for ranked in lists])
        return candidates[np.lexsort([-self.scores_[candidates], turns])[: self.n]]
