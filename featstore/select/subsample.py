"""A bounded sample of the rows, for selectors that need whole rows in memory."""

from functools import partial

import numpy as np
import scipy.sparse as sp

from featstore.core.blocks import Block
from featstore.core.execute import run
from featstore.core.matrix import Matrix, Values, stacked
from featstore.core.presence import Presence
from featstore.select.survey import filled, narrowed

_ONES = 1 << 25  # of a Presence, built at once


def _drawn(labels: np.ndarray, most: int, random_state: int | None) -> np.ndarray:
    """About `most` rows, with the classes in proportion, and at least two of each."""
    generator = np.random.default_rng(random_state)
    share = min(1, most / len(labels))
    members = (np.flatnonzero(labels == c) for c in range(labels.max() + 1))
    return np.sort(
        np.concatenate([generator.permutation(own)[: max(2, round(share * len(own)))] for own in members])
    )


def _rows_of(rows: np.ndarray, columns: np.ndarray, block: Block[Values]) -> Values:
    values, own = block.read(), rows[(block.start <= rows) & (rows < block.stop)] - block.start
    if len(own) < len(block):
        values = values[own]
    return narrowed(values, columns)


def subsample(
    X: Matrix | Presence,
    labels: np.ndarray,
    columns: np.ndarray,
    means: np.ndarray,
    most: int,
    random_state: int | None,
) -> tuple[Values, np.ndarray]:
    """`columns` of at most about `most` samples, with no value missing, and those samples' labels."""
    rows = _drawn(labels, most, random_state)
    if isinstance(X, Presence):
        batches = np.cumsum(X.counts[columns].sum(axis=1)) // _ONES
        parts = [X.take(own)[rows] for own in np.split(columns, np.flatnonzero(np.diff(batches)) + 1)]
        return sp.hstack(parts, "csc"), labels[rows]
    parts = list(run(partial(_rows_of, rows, columns), X.row_blocks(), "Drawing samples"))
    return filled(stacked(parts), means[columns]), labels[rows]
