"""What a matrix's numbers are (read counts, intensities or logarithms), and how to compare its samples."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import scipy.sparse as sp

from featstore.core.matrix import Values, dense
from featstore.core.moments import ratio
from featstore.core.summary import Summary

LARGEST_LOG = 50  # No instrument reads 2^50.
_LARGEST_LOG1P = np.log1p(10_000)  # Scanpy and Seurat scale a cell to 10,000, then take natural logarithms.
LARGEST_CODE = 10  # Whole numbers up to this are genotypes, grades or bins, not reads.
# In a smaller panel most genes may truly change, and a sample's overall level is then no artefact.
_FEWEST_TO_NORMALISE = 50


def mapped(X: Values, change: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]) -> Values:
    """`change(values, rows, columns)` over the stored cells, as float64. It must keep zeros zero."""
    n, width = X.shape
    if not sp.issparse(X):
        return change(np.asarray(X, np.float64), np.arange(n)[:, None], np.arange(width))
    along = np.repeat(np.arange(len(X.indptr) - 1, dtype=np.int32), np.diff(X.indptr))
    rows, columns = (along, X.indices) if X.format == "csr" else (X.indices, along)
    values = change(np.asarray(X.data, np.float64), rows, columns)
    return type(X)((values, X.indices.copy(), X.indptr.copy()), shape=X.shape)


def log_level(values: np.ndarray) -> np.ndarray:
    """log2(1 + x) of a level of expression.

    Below zero is background noise. A floor would be usual, but would erase a column that is truly
    negative, so such values keep their order at a tenth of the weight.
    """
    return np.log1p(np.abs(values)) * np.where(values < 0, -0.1 / np.log(2), 1 / np.log(2))


def totals(X: Values, columns: np.ndarray | None = None) -> np.ndarray:
    """Each sample's sum, over the columns under a mask if one is given, leaving out missing values."""
    if np.isnan(X.data if sp.issparse(X) else X).any():
        X = mapped(X, lambda values, *_: np.nan_to_num(values))
    weights = np.ones(X.shape[1]) if columns is None else columns.astype(np.float64)
    # BLAS would round a sample's sum differently alone and in a batch.
    return X @ weights if sp.issparse(X) else np.multiply(X, weights, order="C").sum(axis=1)


def log1p_base(X: Values) -> float | None:
    """The base in which X is log(1 + x) of samples scaled to one total, as by Scanpy, Seurat or CPM."""
    for base in math.e, 2, 10:
        sums = totals(mapped(X, lambda values, *_, base=base: np.expm1(values * np.log(base))))
        if len(sums) > 2 and sums.std() < 1e-3 * sums.mean():
            return base
    return None


def _spread_follows_level(mean: np.ndarray, deviation: np.ndarray) -> bool:
    """On a linear scale a gene twice as high varies about twice as much. Logarithms undo that."""
    level, spread = np.log(mean[mean > 0]), np.log(deviation[mean > 0])
    if len(level) < 10 or level.std() < 0.3:
        return False
    return np.polyfit(level, spread, 1)[0] > 0.6 and np.corrcoef(level, spread)[0, 1] > 0.6


def _kind(seen: Summary) -> str:
    varies = seen.deviation > 0
    if not varies.any():
        return "plain"
    mean, deviation, cells = seen.mean[varies], seen.deviation[varies], seen.count.sum()
    negative = seen.negative.sum() / cells
    zero = 1 - negative - seen.positive.sum() / cells
    whole, largest = not seen.fractional.any(), seen.largest.max()
    if whole and largest <= LARGEST_CODE:
        return "plain"
    if np.median(np.abs(deviation - 1)) < 0.05 and np.median(np.abs(mean)) < 0.03:
        return "plain"  # standardised
    if whole and not negative:
        return "counts"
    # A quantile, so that a stray column, such as age, does not decide.
    if np.quantile(seen.largest[varies], 0.995, method="lower") > LARGEST_LOG:
        if zero > 0.01 and not negative:
            return "counts"  # estimated, or already per million
        return "linear" if (mean > 0).mean() > 0.6 else "plain"
    if zero > 0.3 and not negative and largest > 1:
        return "log1p" if largest <= _LARGEST_LOG1P else "log2"
    if negative < 0.01 and _spread_follows_level(mean, deviation):
        return "linear"
    return "plain" if largest <= 1 and not negative else "log2"


@dataclass(frozen=True)
class Scale:
    """How to bring samples like a matrix's onto one logarithmic scale."""

    kind: str
    """`counts`; `linear` intensities; `log2`; `log1p`, natural and of single cells; or `plain`."""
    offset: float = 1.0
    """The level below which values are mostly noise, and the logarithm gives way to a straight line."""
    reference: np.ndarray = field(default_factory=lambda: np.zeros(0))
    """The mean sample, over the genes that set a sample's size, and 0 for the others."""
    by_totals: bool = False

    @property
    def needs_log(self) -> bool:
        return self.kind in ("counts", "linear")

    def sizes(self, X: Values) -> np.ndarray:
        """Each sample's depth or brightness over the mean sample's. It depends on no other row of X."""
        genes = self.reference > 0
        if not genes.any():
            return np.ones(X.shape[0])
        if self.by_totals:
            sizes = totals(X, genes) / self.reference.sum()
        else:
            values = dense(X[:, genes])
            ratios = np.sort(np.where(values > 0, values / self.reference[genes], np.inf), axis=1)
            rows, n = np.arange(len(ratios)), np.isfinite(ratios).sum(axis=1)
            sizes = (ratios[rows, (n - 1) // 2] + ratios[rows, n // 2]) / 2
        return np.where(np.isfinite(sizes) & (sizes > 0), sizes, 1.0)


def find_scale(seen: Summary) -> Scale:
    """Sizes are medians of ratios, which a few abundant genes cannot sway, or totals where zeros abound."""
    kind, expressed = _kind(seen), seen.positive > 0
    if kind not in ("counts", "linear"):
        return Scale(kind)
    offset = float(np.median(ratio(seen.positive_sum, seen.positive)[expressed])) / 4
    if not seen.fractional.any():
        offset = max(offset, 1.0)
    steady = expressed & (seen.positive == seen.count)
    by_totals = bool(steady.sum() < max(10, expressed.sum() / 10))
    genes = expressed if by_totals else steady & (seen.mean >= np.median(seen.mean[steady]))
    enough = expressed.sum() >= _FEWEST_TO_NORMALISE
    return Scale(kind, offset, np.where(genes & enough, np.maximum(seen.mean, 0), 0.0), by_totals)
