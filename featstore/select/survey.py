"""The first pass of every selector: a few numbers for each column, from a block of columns at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy.sparse as sp

from featstore.core.blocks import Block, held
from featstore.core.errors import FeatstoreError
from featstore.core.execute import locally, run
from featstore.core.matrix import BLOCK_CELLS, HeldMatrix, Matrix, Values, row_spans
from featstore.core.moments import Moments, by_column, of_cells, of_counts
from featstore.core.presence import Presence
from featstore.select import mdl

Statistic = Callable[[Moments], np.ndarray]
_BYTES = 1 << 20  # in a block of an array that is in memory
_COUNTS = 1 << 17  # class counts in a block of a Presence: its temporary arrays stay in the cache


def rounded(scores: np.ndarray) -> np.ndarray:
    """Keep 36 bits, so that scores which differ only by the order of their sums are equal."""
    mantissa, exponent = np.frexp(scores)
    return np.ldexp(np.rint(mantissa * 2.0**36), exponent - 36)


def narrowed(block: Values, columns: np.ndarray) -> Values:
    """`block[:, columns]`, with no copy if that is all of it."""
    return block if np.array_equal(columns, np.arange(block.shape[1])) else block[:, columns]


def filled(block: Values, means: np.ndarray) -> Values:
    """The block with each missing value replaced by its column's mean."""
    if not sp.issparse(block):
        missing = block.dtype.kind == "f" and np.isnan(block)
        return np.where(missing, means, block) if np.any(missing) else block
    block = sp.csc_array(block)
    if not np.isnan(block.data).any():
        return block
    values = filled(block.data, np.repeat(means, np.diff(block.indptr)))
    return sp.csc_array((values, block.indices, block.indptr), block.shape)


@dataclass(frozen=True)
class Survey:
    """Arrays with an entry for each column. Missing values count as the column's mean."""

    names: np.ndarray | None
    means: np.ndarray
    squares: np.ndarray  # summed squared deviations: exactly 0 for a constant column
    effect: np.ndarray
    statistic: np.ndarray  # empty unless one was asked for
    bins: mdl.Bins  # likewise

    def scattered(self, scores: np.ndarray) -> np.ndarray:
        """A score for every column, from those of the columns that have a cut. The others score 0."""
        out = np.zeros(len(self.means))
        out[self.bins.columns] = scores
        return out

    def ranked(self, columns: np.ndarray, scores: np.ndarray, n: int | None = None) -> np.ndarray:
        """Positions of the best `n` of `columns`: by their scores, then effect size, then name."""
        keep = np.arange(len(columns))
        if n is not None and n < len(columns):  # Sorting millions of columns would take seconds.
            keep = np.flatnonzero(scores >= np.partition(scores, -n)[-n])
        keys = [-rounded(self.effect[columns[keep]]), -scores[keep]]
        if self.names is not None:
            keys.insert(0, self.names[columns[keep]].astype(str))
        return keep[np.lexsort(keys)[:n]]


def _is_binary(block: Values) -> bool:
    values = block.data if sp.issparse(block) else block
    return block.dtype == bool or all(((part == 0) | (part == 1)).all() for part in (values[:2], values))


def _ones(block: Values, labels: np.ndarray, classes: int) -> np.ndarray:
    """Columns x classes: the ones of a 0/1 block."""
    cells = np.ones(len(labels), np.int32), (labels, np.arange(len(labels)))
    members = sp.csr_array(cells, (classes, len(labels)))
    if sp.issparse(block):
        return (members @ block.astype(np.int32)).toarray().T
    rows = np.split(members.indices, members.indptr[1:-1])
    return np.array([block[own].sum(axis=0, dtype=np.int32) for own in rows]).T


def _summary(moments: Moments, means: np.ndarray, statistic: Statistic | None) -> list[np.ndarray]:
    scores = statistic(moments) if statistic else np.empty(0)
    return [means, moments.within + moments.between, moments.effect, scores]


def _of_counts(
    sizes: np.ndarray, statistic: Statistic | None, cut: bool, counts: np.ndarray
) -> tuple[list[np.ndarray], mdl.Bins]:
    moments = of_counts(counts, sizes)
    summary = _summary(moments, moments.overall_mean, statistic)
    return summary, mdl.cut_counts(counts, sizes) if cut else mdl.no_bins(len(sizes))


def _of_block(
    labels: np.ndarray, statistic: Statistic | None, cut: bool, block: Block[Values]
) -> tuple[list[np.ndarray], mdl.Bins]:
    values, sizes = block.read(), np.bincount(labels)
    if _is_binary(values):
        return _of_counts(sizes, statistic, cut, _ones(values, labels, len(sizes)))
    cells = by_column(values)
    moments = of_cells(cells, labels)
    if not (np.isfinite(moments.squares).all() and np.isfinite(moments.mean).all()):
        raise FeatstoreError(
            "X holds infinite values, or ones too large to square. Make them missing values."
        )
    means = moments.overall_mean
    if (moments.count < sizes).any():
        cells = by_column(filled(values, means))
        moments = of_cells(cells, labels)
    return _summary(moments, means, statistic), mdl.cut_cells(cells, labels) if cut else mdl.no_bins(
        len(sizes)
    )


def _column_blocks(X: Matrix) -> list[Block[Values]]:
    """An array in memory is cut finer, so that blocks stay in the cache and a small study uses every core."""
    if X.sparse or not isinstance(X, HeldMatrix):
        return X.column_blocks()
    width, step = X.shape[1], max(16, _BYTES // (len(X) * X.dtype.itemsize))
    return [held(at, min(at + step, width), X.values[:, at : at + step]) for at in range(0, width, step)]


def _class_counts(X: Matrix | Presence, labels: np.ndarray, classes: int) -> np.ndarray | None:
    """Of 0/1 features that come sample by sample, where turning them would cost more than all the rest."""
    if isinstance(X, Presence):
        return X.counts
    if not (isinstance(X, HeldMatrix) and X.sparse and X.dtype == bool and X.values.format == "csr"):
        return None
    spans = row_spans(X.values, max(BLOCK_CELLS, 8 * X.shape[1] * classes))
    with locally():
        parts = run(lambda rows: _ones(X.values[rows], labels[rows], classes), spans)
        return sum(parts, next(parts))


def survey(
    X: Matrix | Presence, labels: np.ndarray, statistic: Statistic | None = None, cut: bool = False
) -> Survey:
    """Summarise every column, with a `statistic` of its moments and its MDL cuts if they are asked for."""
    sizes = np.bincount(labels)
    if (counts := _class_counts(X, labels, len(sizes))) is not None:
        step = max(1, _COUNTS // len(sizes))
        offsets = list(range(0, len(counts), step))
        with locally():
            task = partial(_of_counts, sizes, statistic, cut)
            parts = list(run(task, [counts[start : start + step] for start in offsets]))
    else:
        assert isinstance(X, Matrix)
        blocks = _column_blocks(X)
        offsets = [block.start for block in blocks]
        parts = list(run(partial(_of_block, labels, statistic, cut), blocks, "Scoring features"))
    summaries, bins = zip(*parts, strict=True)
    means, squares, effect, scores = map(np.concatenate, zip(*summaries, strict=True))
    return Survey(getattr(X, "names", None), means, squares, effect, scores, mdl.joined(list(bins), offsets))
