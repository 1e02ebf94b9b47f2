"""Each column's range, and how many of its values are positive or whole, without regard to classes."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from featstore.core.blocks import Block
from featstore.core.compiled import kernel
from featstore.core.execute import run
from featstore.core.matrix import Matrix, Values
from featstore.core.moments import by_column, of_cells


@dataclass(frozen=True)
class Summary:
    """One value for each column, leaving out missing values."""

    count: np.ndarray
    mean: np.ndarray
    deviation: np.ndarray  # exactly 0 for a constant column
    positive: np.ndarray  # how many values are
    negative: np.ndarray
    positive_sum: np.ndarray
    smallest: np.ndarray  # 0 for a column with no value
    largest: np.ndarray
    fractional: np.ndarray  # how many values are not whole numbers

    @property
    def binary(self) -> np.ndarray:
        return (self.negative + self.fractional == 0) & (self.largest <= 1)


@kernel
def _tally(values: np.ndarray, starts: np.ndarray, samples: int, out: np.ndarray) -> None:
    for column in range(len(starts) - 1):
        own = values[starts[column] : starts[column + 1]]
        positive = negative = fractional = 0
        total = 0.0
        smallest, largest = (0.0, 0.0) if len(own) < samples else (np.inf, -np.inf)
        for value in own:
            if not np.isnan(value):
                positive += value > 0
                negative += value < 0
                fractional += value != np.floor(value)
                total += max(value, 0.0)
                smallest, largest = min(smallest, value), max(largest, value)
        if smallest > largest:
            smallest = largest = 0.0
        out[0, column], out[1, column], out[2, column] = positive, negative, total
        out[3, column], out[4, column], out[5, column] = smallest, largest, fractional


def _summarise(block: Block[Values]) -> np.ndarray:
    X = block.read()
    cells, out = by_column(X), np.empty((9, X.shape[1]))
    found = of_cells(cells, np.zeros(X.shape[0], np.intp))
    out[:3] = found.count[:, 0], found.mean[:, 0], np.sqrt(found.variance[:, 0])
    _tally(cells.values, cells.starts, X.shape[0], out[3:])
    return out


_summaries: WeakKeyDictionary[Matrix, Summary] = WeakKeyDictionary()


def summarise(X: Matrix) -> Summary:
    """One pass over X, which its preparation and its marker table share."""
    if X not in _summaries:
        _summaries[X] = Summary(*np.hstack(list(run(_summarise, X.column_blocks(), "Surveying values"))))
    return _summaries[X]
