"""The marker table: which class each feature marks, how strongly, and how surely."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl
from scipy.stats import false_discovery_control

from featstore.core.blocks import Block
from featstore.core.execute import run
from featstore.core.matrix import Matrix, Values
from featstore.core.moments import Moments, by_column, joined, of_cells, of_counts, ratio
from featstore.core.presence import Presence
from featstore.core.scale import Scale, find_scale, log_level
from featstore.core.summary import summarise
from featstore.select.significance import contrast, fisher_test, t_test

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


@dataclass(frozen=True)
class _Measured:
    """The wanted columns on each scale that the table needs."""

    shown: Moments  # as stored, but counts are at the mean depth
    tested: Moments  # logarithms, where the values have them
    binary: np.ndarray
    fold_change: np.ndarray
    p_values: np.ndarray | None  # of every column, one-sided


def markers(
    X: Matrix | Presence, y: np.ndarray, columns: np.ndarray, *, test: bool, expression: bool = True
) -> pl.DataFrame:
    """A row of `SCHEMA` for each of `columns`, comparing the class with the highest mean with all others.

    X is unprepared. A p-value is one-sided and multiplied by the number of classes, since the data chose
    the class; for two classes that is the two-sided test. q-values are Benjamini and Hochberg's over every
    column of X. Both are null unless `test`. Values that are not `expression`, such as a generator's, are
    taken as they are, with no depth or logarithm. docs/expression-methods.md defines each column.
    """
    classes, labels = np.unique(y, return_inverse=True)
    columns = np.asarray(columns, np.intp)
    if not len(columns):
        return SCHEMA.to_frame()
    if isinstance(X, Presence):
        found = _of_presence(X, labels, columns, test)
    else:
        found = _of_matrix(X, labels, columns, test, expression)
    p = q = np.full(len(columns), np.nan)
    if found.p_values is not None:
        every = np.minimum(found.p_values * len(classes), 1)
        p = every[columns]
        q = np.where(np.isnan(p), np.nan, false_discovery_control(np.nan_to_num(every, nan=1))[columns])
    shown, top = found.shown, _highest(found.shown)
    means = np.where(shown.count > 0, shown.mean, np.nan)
    counts = np.rint(shown.mean * shown.count * found.binary[:, None]).astype(np.int64)
    effect = found.tested.effects[np.arange(len(top)), top]
    table = {
        "enriched": [
            str(classes[c]) if differs else None for c, differs in zip(top, shown.between > 0, strict=True)
        ],
        "class_means": pl.Series(means).arr.to_list().list.eval(pl.element().fill_nan(None)),
        "class_counts": [
            row if binary else None for row, binary in zip(counts.tolist(), found.binary, strict=True)
        ],
        "effect": np.where(np.isfinite(effect), effect, np.nan),
        "log2_fold_change": np.where(found.binary, np.nan, found.fold_change),
        "odds_ratio": np.where(found.binary, _odds_ratio(*_two_by_two(counts, shown.count, top)), np.nan),
        "p_value": p,
        "q_value": q,
    }
    return pl.DataFrame(table, schema=SCHEMA, nan_to_null=True)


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


def _of_presence(X: Presence, labels: np.ndarray, columns: np.ndarray, test: bool) -> _Measured:
    sizes = np.bincount(labels)
    wanted = of_counts(X.counts[columns], sizes)
    p = fisher_test(*_two_by_two(X.counts, sizes, (X.counts / sizes).argmax(axis=1))) if test else None
    return _Measured(wanted, wanted, np.ones(len(columns), bool), np.full(len(columns), np.nan), p)


def _of_matrix(X: Matrix, labels: np.ndarray, columns: np.ndarray, test: bool, expression: bool) -> _Measured:
    seen = summarise(X)
    scale = find_scale(seen) if expression else Scale("plain")
    sizes, offset = np.ones(len(labels)), scale.offset
    if scale.kind == "counts":
        sizes = np.concatenate(list(run(lambda block: scale.sizes(block.read()), X.row_blocks(), "Depths")))
        offset = max(offset, _offset_for_depths(sizes, labels))
    parts = run(partial(_moments, scale.kind, sizes, offset, labels), X.column_blocks(), "Markers")
    shown, other = (joined(side) for side in zip(*parts, strict=True))
    tested, linear = (other, shown) if scale.needs_log else (shown, other)
    # Among read counts, a gene with a read here and there is no present-or-absent feature.
    binary = seen.binary & (scale.kind != "counts")
    top, p = _highest(shown), None
    if test:
        p = np.ones(len(top))
        measured = ~binary & (seen.deviation > 0)
        p[measured] = t_test(tested[measured], top[measured])
        ones = np.rint(shown.mean * shown.count)[binary]
        p[binary] = fisher_test(*_two_by_two(ones, shown.count[binary], top[binary]))
    fold_change = _fold_change(scale, linear[columns], top[columns])
    if scale.kind == "plain":  # Only counts and shares have a ratio. Scores have none.
        scores = (seen.negative > 0) | ((seen.fractional > 0) & (seen.largest > 1))
        fold_change[scores[columns]] = np.nan
    return _Measured(shown[columns], tested[columns], binary[columns], fold_change, p)


def _offset_for_depths(sizes: np.ndarray, labels: np.ndarray) -> float:
    """An offset under which a class's being shallower cannot pass for a marker.

    Poisson noise lowers the mean of log(offset + count / size), and more so in shallow samples. This offset
    keeps the gap between classes under a quarter of a standard error, at every level of expression.
    """
    n, noise = np.bincount(labels), np.bincount(labels, 1 / sizes)
    rest = len(labels) - n
    gap = noise / n - ratio(noise.sum() - noise, rest)
    return float((gap**2 * n * rest).max() / noise.sum())


def _moments(
    kind: str, sizes: np.ndarray, offset: float, labels: np.ndarray, block: Block[Values]
) -> tuple[Moments, Moments]:
    """A block's moments as they are shown, and on the other of the linear and logarithmic scales."""
    cells = by_column(block.read())
    if kind == "counts":
        cells = cells._replace(values=cells.values / sizes[cells.rows])
    shown = of_cells(cells, labels)
    if kind in ("log2", "plain"):
        return shown, shown
    other = np.expm1(cells.values) if kind == "log1p" else log_level(cells.values / offset)
    return shown, of_cells(cells._replace(values=other), labels)


def _fold_change(scale: Scale, found: Moments, top: np.ndarray) -> np.ndarray:
    high, rest = contrast(found, top)
    n_rest = found.count.sum(axis=1) - found.count[np.arange(len(top)), top]
    if scale.kind in ("counts", "log1p"):  # Where the others have no read, grant them half of one.
        rest = np.where(rest > 0, rest, np.minimum(0.5 / np.maximum(n_rest, 1), high))
    with np.errstate(divide="ignore", invalid="ignore"):
        change = high - rest if scale.kind == "log2" else np.where(rest > 0, np.log2(high / rest), np.nan)
    return np.where(n_rest > 0, change, np.nan)
