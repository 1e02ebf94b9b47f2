"""Hall's correlation-based feature selection, with a bi-directional best-first search."""

from collections.abc import Callable
from functools import lru_cache
from itertools import count
from typing import ClassVar, NamedTuple

import numpy as np

from featstore.core.errors import FeatstoreError
from featstore.core.matrix import Matrix
from featstore.core.presence import Presence
from featstore.core.progress import track
from featstore.select.base import Selector
from featstore.select.redundancy import MutualInformation
from featstore.select.survey import survey
from featstore.select.tables import class_information

MOST_CANDIDATES = 500_000
_OPEN = 5  # subsets waiting to be expanded
_STALE = 5  # expansions in a row that may find nothing better
_BETTER = 1e-5  # what an addition must gain
_INDEPENDENT = 1e-6  # Weka reads a lower uncertainty between two columns as 1
_REMEMBERED = 1 << 23  # uncertainties that are kept, to spare a second pass

# The symmetric uncertainty between one column and some others.
Uncertainty = Callable[[int, np.ndarray], np.ndarray]


def _on_grid(values: np.ndarray) -> np.ndarray:
    """Multiples of 2^-36 add up exactly, so a subset has one merit by whichever path it is reached."""
    return np.rint(values * 2.0**36) / 2.0**36


def _toggled(members: np.ndarray, column: int) -> np.ndarray:
    return members[members != column] if column in members else np.sort(np.append(members, column))


class _Subset(NamedTuple):
    members: np.ndarray  # sorted
    relevance: float  # summed uncertainty with the class
    redundancy: float  # summed over its pairs
    overlap: np.ndarray  # each column's summed uncertainty with the other members

    def merits(self, relevance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """After adding each column (minus infinity for a member), and after deleting each member."""
        spread = len(self.members) + 2 * self.redundancy
        added = (self.relevance + relevance) / np.sqrt(spread + 1 + 2 * self.overlap)
        added[self.members] = -np.inf
        remaining = np.maximum(spread - 1 - 2 * self.overlap[self.members], 1)
        return added, (self.relevance - relevance[self.members]) / np.sqrt(remaining)

    def toggled(self, column: int, relevance: float, row: np.ndarray) -> "_Subset":
        sign = -1 if column in self.members else 1
        return _Subset(
            _toggled(self.members, column),
            self.relevance + sign * relevance,
            self.redundancy + sign * self.overlap[column],
            self.overlap + sign * row,
        )


def _best_first(relevance: np.ndarray, uncertainty: Uncertainty) -> tuple[np.ndarray, float]:
    """The best subset found, and its merit. Among equals, the earlier column wins."""
    everything = np.arange(len(relevance))

    @lru_cache(max(1, _REMEMBERED // len(relevance)))
    def row(column: int) -> np.ndarray:
        values = uncertainty(column, everything)
        values[column] = 0
        return values

    subset = _Subset(everything[:0], 0.0, 0.0, np.zeros(len(relevance)))
    best, best_merit, best_size, stale = subset.members, 0.0, 0, 0
    # An open subset is its parent and a column to toggle, so that only the expanded ones cost a pass.
    waiting: list[tuple[float, _Subset, int]] = []
    for _ in track(count(), "Searching subsets"):
        size, winner = len(subset.members), None
        added, deleted = subset.merits(relevance)
        leaders = np.maximum.accumulate(added)
        while (column := int(leaders.searchsorted(best_merit + _BETTER, "right"))) < len(added):
            winner, best_merit, best_size = column, added[column], size + 1
        for at in np.flatnonzero(deleted >= best_merit):
            if deleted[at] > best_merit or (deleted[at] == best_merit and size - 1 < best_size):
                winner, best_merit, best_size = subset.members[at], deleted[at], size - 1
        if winner is not None:
            best, stale = _toggled(subset.members, winner), 0
        elif (stale := stale + 1) == _STALE:
            break

        merits = np.append(added, deleted)
        for _ in range(min(_OPEN, len(added))):
            move = int(merits.argmax())
            waiting.append(
                (merits[move], subset, move if move < len(added) else subset.members[move - len(added)])
            )
            merits[move] = -np.inf
        (_, parent, move), *waiting = sorted(waiting, key=lambda entry: -entry[0])[:_OPEN]
        subset = parent.toggled(move, relevance[move], row(move))
    return best, float(best_merit)


def _locally_predictive(members: np.ndarray, relevance: np.ndarray, uncertainty: Uncertainty) -> list[int]:
    """The members, and by falling relevance each other column that is nearer the class than to any chosen."""
    chosen = members.tolist()
    order = np.argsort(-relevance, kind="stable")
    rest = order[~np.isin(order, members)]
    for compared in track(count(), "Adding locally predictive features"):
        if not len(rest):
            break
        if compared == len(chosen):
            chosen.append(rest[0])
            rest = rest[1:]
        rest = rest[uncertainty(chosen[compared], rest) <= relevance[rest]]
    return chosen


class CFS(Selector):
    """A subset of columns that predict the class but not each other. It chooses its own size.

    Columns are discretised by MDL, and those with no cut are left out. Each step of the search is one
    pass over the others' bits.

    Parameters
    ----------
    weka : bool
        Choose exactly what Weka's `CfsSubsetEval` with `BestFirst -D 2` does: treat two independent
        columns as duplicates, and let column order settle ties.

    Attributes
    ----------
    scores_ : ndarray of shape (n_features,)
        Each column's symmetric uncertainty with the class. `chosen_` is in falling order of it.
    merit_ : float
        The merit of the search's best subset, before the locally predictive columns are added.

    Examples
    --------
    >>> X = [[1, 5], [2, 3], [3, 4], [7, 4], [8, 5], [9, 3]]
    >>> CFS().fit(X, list("aaabbb")).chosen_
    array([0])
    """

    _parameter_constraints: ClassVar = {"weka": ["boolean"]}

    def __init__(self, weka: bool = False) -> None:
        self.weka = weka

    def _choose(self, X: Matrix | Presence, labels: np.ndarray) -> str | None:
        columns = survey(X, labels, cut=True)
        bins = columns.bins
        if len(bins.columns) > MOST_CANDIDATES:
            raise FeatstoreError(
                f"CFS compares at most {MOST_CANDIDATES:,} informative features, and there are "
                f"{len(bins.columns):,}. Raise the features' min_count, or select with infogain."
            )
        gain, entropy, class_entropy = class_information(bins.tables, bins.table_starts, len(labels))
        relevance = _on_grid(2 * gain / (entropy + class_entropy))
        self.scores_, self.chosen_, self.merit_ = columns.scattered(relevance), bins.columns, 0.0
        if not len(relevance):
            return (
                f"CFS chose no features: none of the {X.shape[1]:,} tells the classes apart well enough to "
                "be discretised. A ranking selector, such as correlation, still gives the best of them."
            )
        order = np.arange(len(relevance)) if self.weka else columns.ranked(bins.columns, relevance)
        between = MutualInformation(X, columns)

        def uncertainty(column: int, among: np.ndarray) -> np.ndarray:
            one, others = order[column], order[among]
            values = _on_grid(2 * between(one, others) / (entropy[one] + entropy[others]))
            return np.where(values < _INDEPENDENT, 1, values) if self.weka else values

        relevance = relevance[order]
        members, self.merit_ = _best_first(relevance, uncertainty)
        chosen = np.sort(_locally_predictive(members, relevance, uncertainty))
        self.chosen_ = bins.columns[order[chosen[np.argsort(-relevance[chosen], kind="stable")]]]
        return None
