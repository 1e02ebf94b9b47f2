"""The marker table: which class each feature marks, how strongly, and how surely."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.stats import false_discovery_control

from featstore.core.blocks import Block
from featstore.core.errors import log
from featstore.core.execute import run
from featstore.core.matrix import Matrix, Values
from featstore.core.moments import Moments, by_column, joined, of_cells, of_counts, ratio
from featstore.core.presence import Presence
from featstore.core.scale import Scale, find_scale, log1p_base, log_level
from featstore.core.summary import summarise
from featstore.select.significance import contrast, fisher_test, t_test

_COUNTS = 1 << 20  # class counts that are tested at once
SCHEMA = pl.Schema(
    {
        "enriched": pl.String(),
        "class_means": pl.List(pl.Float64),
        "class_counts": pl.List(pl.Int64),
        "effect": pl.Float64(),
        "log2_fold_change": pl.Float64(),
        "odds_ratio": pl.Float64(),
        "p_value": pl.Float64(),
        "q_value": pl.Float64(),
    }
)


class _Measured(NamedTuple):
    """Some columns, on each scale that the table needs."""

    shown: Moments  # as stored, but counts are at the mean depth
    tested: Moments  # logarithms, where the values have them
    binary: np.ndarray
    fold_change: np.ndarray


# What measures the columns that are asked for, and every column's one-sided p-value.
_Measures = tuple[Callable[[np.ndarray], _Measured], np.ndarray | None]


class Markers:
    """For each column, the class with the highest mean against all others.

    X is unprepared. A p-value is one-sided and multiplied by the number of classes, since the data chose
    the class; for two classes that is the two-sided test. q-values are Benjamini and Hochberg's over every
    column of X. Both are null unless `test`. Values that are not `expression`, such as a generator's, are
    taken as they are, with no depth or logarithm. In expression data, the samples of one class that share
    a group are tested as one. docs/expression-methods.md defines each column.
    """

    def __init__(
        self,
        X: Matrix | Presence,
        y: np.ndarray,
        *,
        test: bool,
        expression: bool = True,
        groups: np.ndarray | None = None,
    ) -> None:
        classes, labels = np.unique(y, return_inverse=True)
        self._classes = pl.Series(classes.astype(str))
        if isinstance(X, Presence):
            self._measure, p = _of_presence(X, labels, test)
        else:
            self._measure, p = _of_matrix(X, labels, test, expression, groups if expression else None)
        self._p = self._q = np.broadcast_to(np.nan, X.shape[1])
        if p is not None:
            self._p = np.minimum(p * len(classes), 1, out=p)
            self._q = np.where(np.isnan(p), np.nan, false_discovery_control(np.nan_to_num(p, nan=1)))

    def rows(self, columns: np.ndarray) -> pl.DataFrame:
        """A row of `SCHEMA` for each of `columns`."""
        if not len(columns):
            return SCHEMA.to_frame()
        shown, tested, binary, fold_change = self._measure(columns)
        top = _highest(shown)
        means = np.where(shown.count > 0, shown.mean, np.nan)
        counts = np.rint(shown.mean * shown.count * binary[:, None]).astype(np.int64)
        effect = tested.effects[np.arange(len(top)), top]
        table = {
            "enriched": _only(shown.between > 0, self._classes.gather(top)),
            "class_means": pl.Series(means).arr.to_list().list.eval(pl.element().fill_nan(None)),
            "class_counts": _only(binary, pl.Series(counts).arr.to_list()),
            "effect": np.where(np.isfinite(effect), effect, np.nan),
            "log2_fold_change": np.where(binary, np.nan, fold_change),
            "odds_ratio": np.where(binary, _odds_ratio(*_two_by_two(counts, shown.count, top)), np.nan),
            "p_value": self._p[columns],
            "q_value": self._q[columns],
        }
        return pl.DataFrame(table, schema=SCHEMA, nan_to_null=True)


def _only(mask: np.ndarray, values: pl.Series) -> pl.Series:
    return pl.select(pl.when(pl.Series(mask)).then(values)).to_series()


def _highest(found: Moments) -> np.ndarray:
    return np.where(found.count > 0, found.mean, -np.inf).argmax(axis=1)


def _two_by_two(counts: np.ndarray, sizes: np.ndarray, top: np.ndarray) -> tuple[np.ndarray, ...]:
    """The ones in the top class and in all, then the samples in the top class and in all."""
    own = np.arange(len(top)), top
    return counts[own], counts.sum(axis=1), np.broadcast_to(sizes, counts.shape)[own], sizes.sum(axis=-1)


def _odds_ratio(hits: np.ndarray, ones: np.ndarray, size: np.ndarray, n: np.ndarray) -> np.ndarray:
    """With Haldane's half added to a table that has an empty cell. A constant feature has none."""
    table = np.array([hits, size - hits, ones - hits, n - size - ones + hits], np.float64)
    a, b, c, d = table + 0.5 * (table == 0).any(axis=0)
    return np.where((ones > 0) & (ones < n), a * d / (b * c), np.nan)


def _of_presence(X: Presence, labels: np.ndarray, test: bool) -> _Measures:
    sizes = np.bincount(labels)

    def measure(columns: np.ndarray) -> _Measured:
        wanted = of_counts(X.counts[columns], sizes)
        return _Measured(wanted, wanted, np.ones(len(columns), bool), np.full(len(columns), np.nan))

    def p_values(counts: np.ndarray) -> np.ndarray:
        return fisher_test(*_two_by_two(counts, sizes, (counts / sizes).argmax(axis=1)))

    parts = np.array_split(X.counts, X.counts.size // _COUNTS + 1)
    return measure, np.concatenate([*map(p_values, parts)]) if test else None


def _of_matrix(
    X: Matrix, labels: np.ndarray, test: bool, expression: bool, groups: np.ndarray | None
) -> _Measures:
    seen = summarise(X)
    scale = find_scale(seen) if expression else Scale("plain")
    sizes, offset = np.ones(len(labels)), scale.offset
    if scale.kind == "counts":
        sizes = np.concatenate(list(run(lambda block: scale.sizes(block.read()), X.row_blocks(), "Depths")))
        offset = max(offset, _offset_for_depths(sizes, labels))
    base = math.e
    if scale.kind in ("log1p", "log2"):
        if not seen.negative.any() and (shown_base := log1p_base(X.row_blocks()[0].read()[:100])):
            scale, base = Scale("log1p"), shown_base
        else:
            log.info("Fold changes take the values as %s.", "ln(1 + x)" if scale.kind == "log1p" else "log2")
    subjects = _subjects(labels, groups)
    task = partial(_moments, scale, base, sizes, offset, labels, subjects)
    parts = run(task, X.column_blocks(), "Markers")
    shown, other, *pooled = (joined(side) for side in zip(*parts, strict=True))
    tested, linear = (other, shown) if scale.needs_log else (shown, other)
    # Among read counts, a gene with a read here and there is no present-or-absent feature.
    binary = seen.binary & (scale.kind != "counts")
    top, p = _highest(shown), None
    if test:
        p = np.ones(len(top))
        counted = binary & (subjects is None)
        measured = ~counted & (seen.deviation > 0)
        p[measured] = t_test((pooled or [tested])[0][measured], top[measured])
        ones = np.rint(shown.mean * shown.count)[counted]
        p[counted] = fisher_test(*_two_by_two(ones, shown.count[counted], top[counted]))
    fold_change = _fold_change(scale, linear, top)
    if scale.kind == "plain":  # Only counts and shares have a ratio. Scores have none.
        scores = (seen.negative > 0) | ((seen.fractional > 0) & (seen.largest > 1))
        fold_change[scores] = np.nan
    return lambda at: _Measured(shown[at], tested[at], binary[at], fold_change[at]), p


def _offset_for_depths(sizes: np.ndarray, labels: np.ndarray) -> float:
    """An offset under which a class's being shallower cannot pass for a marker.

    Poisson noise lowers the mean of log(offset + count / size), and more so in shallow samples. This offset
    keeps the gap between classes under a quarter of a standard error, at every level of expression.
    """
    n, noise = np.bincount(labels), np.bincount(labels, 1 / sizes)
    rest = len(labels) - n
    gap = noise / n - ratio(noise.sum() - noise, rest)
    return float((gap**2 * n * rest).max() / noise.sum())


def _subjects(labels: np.ndarray, groups: np.ndarray | None) -> np.ndarray | None:
    """Each sample's number among the pairs of group and class, unless no two samples share one."""
    if groups is None:
        return None
    pairs = np.unique(groups, return_inverse=True)[1] * (labels.max() + 1) + labels
    distinct, subjects = np.unique(pairs, return_inverse=True)
    return subjects if len(distinct) < len(labels) else None


def _moments(
    scale: Scale,
    base: float,
    sizes: np.ndarray,
    offset: float,
    labels: np.ndarray,
    subjects: np.ndarray | None,
    block: Block[Values],
) -> list[Moments]:
    """A block's moments as shown, on the other scale (linear or logarithmic), and of subjects' means."""
    cells = other = by_column(block.read())
    if scale.kind == "counts":
        cells = cells._replace(values=cells.values / sizes[cells.rows])
    if scale.kind == "log1p":
        other = cells._replace(values=np.expm1(cells.values * np.log(base)))
    elif scale.needs_log:
        other = cells._replace(values=log_level(cells.values / offset))
    found = [shown := of_cells(cells, labels), shown if other is cells else of_cells(other, labels)]
    if subjects is not None:
        each = of_cells(other if scale.needs_log else cells, subjects)
        means = np.where(each.count > 0, each.mean, np.nan).T
        found.append(of_cells(by_column(means), labels[np.unique(subjects, return_index=True)[1]]))
    return found


def _fold_change(scale: Scale, found: Moments, top: np.ndarray) -> np.ndarray:
    high, rest = contrast(found, top)
    n_rest = found.count.sum(axis=1) - found.count[np.arange(len(top)), top]
    if scale.kind in ("counts", "log1p"):  # Where the others have no read, grant them half of one.
        rest = np.where(rest > 0, rest, np.minimum(0.5 / np.maximum(n_rest, 1), high))
    with np.errstate(divide="ignore", invalid="ignore"):
        change = high - rest if scale.kind == "log2" else np.where(rest > 0, np.log2(high / rest), np.nan)
    return np.where(n_rest > 0, change, np.nan)
