"""Fayyad and Irani's discretisation by minimum description length, as Weka's selectors use it."""

from dataclasses import dataclass

import numpy as np

from featstore.core.compiled import kernel
from featstore.core.moments import Cells
from featstore.select.tables import information, xlogx

_EQUAL = 1e-11  # bits a sample: entropies this close differ only by rounding


@dataclass(frozen=True)
class Bins:
    """The columns that have a cut. A value equal to a cut falls in the bin below it."""

    columns: np.ndarray
    starts: np.ndarray  # where each column's cuts begin, and where the last column's end
    cuts: np.ndarray
    tables: np.ndarray  # bins x classes, column after column

    @property
    def table_starts(self) -> np.ndarray:
        return self.starts + np.arange(len(self.starts))


def _bins(n_cuts: np.ndarray, cuts: np.ndarray, tables: np.ndarray) -> Bins:
    columns = np.flatnonzero(n_cuts)
    return Bins(columns, np.append(0, np.cumsum(n_cuts[columns], dtype=np.int64)), cuts, tables)


def no_bins(classes: int) -> Bins:
    return _bins(np.empty(0, np.int64), np.empty(0), np.empty((0, classes), np.int64))


def joined(parts: list[Bins], offsets: list[int]) -> Bins:
    """The bins of consecutive blocks of columns that begin at `offsets`."""
    return Bins(
        np.concatenate([part.columns + offset for part, offset in zip(parts, offsets, strict=True)]),
        np.cumsum(np.concatenate([[0], *(np.diff(part.starts) for part in parts)])),
        np.concatenate([part.cuts for part in parts]),
        np.concatenate([part.tables for part in parts]),
    )


@kernel
def _pays(sides: np.ndarray, gaps: int, logs: np.ndarray) -> bool:
    """Whether a cut, chosen among `gaps`, that leaves these class counts on its two sides is accepted."""
    n, k, side_entropies = 0, 0, 0.0
    for c in range(sides.shape[1]):
        k += sides[0, c] + sides[1, c] > 0
    for side in range(2):
        size, present, cells = 0, 0, 0.0
        for c in range(sides.shape[1]):
            size += sides[side, c]
            present += sides[side, c] > 0
            cells += logs[sides[side, c]]
        if size == 0:
            return False
        n += size
        side_entropies += present * (logs[size] - cells) / size
    gain, _, entropy = information(sides, 2, sides.shape[1], logs)
    codes = np.log2(3.0**k - 2) if k < 40 else k * np.log2(3.0)  # The power overflows past 646 classes.
    return gain > _EQUAL and gain * n > np.log2(gaps) + codes - (k * entropy - side_entropies)


@kernel
def _best_cut(
    values: np.ndarray, labels: np.ndarray, weights: np.ndarray, sides: np.ndarray, logs: np.ndarray
) -> int:
    """How many of these sorted entries lie below the accepted cut, or 0 if there is none."""
    sides[:] = 0
    n = 0
    for i in range(len(values)):
        sides[1, labels[i]] += weights[i]
        n += weights[i]
    below, gaps, best, least, cells = 0, 0, 0, np.inf, 0.0
    for i in range(len(values) - 1):
        c, weight = labels[i], weights[i]
        low, high = sides[0, c], sides[1, c]
        # Unsigned indices spare a test for wrapping around, in the package's hottest loop.
        cells += (logs[np.uint64(low + weight)] - logs[np.uint64(low)]) + (
            logs[np.uint64(high - weight)] - logs[np.uint64(high)]
        )
        sides[0, c], sides[1, c] = low + weight, high - weight
        below += weight
        if values[i] < values[i + 1]:
            gaps += 1
            entropy = logs[np.uint64(below)] + logs[np.uint64(n - below)] - cells
            if entropy < least:
                best, least = i + 1, entropy - _EQUAL * n
    for i in range(best, len(values) - 1):
        sides[0, labels[i]] -= weights[i]
        sides[1, labels[i]] += weights[i]
    return best if best > 0 and _pays(sides, gaps, logs) else 0


@kernel
def _cut_columns(
    cells: Cells, order: np.ndarray, classes: np.ndarray, sizes: np.ndarray, logs: np.ndarray
) -> tuple[np.ndarray, np.ndarray, list[int]]:
    """Each column's number of cuts, the cuts, and the class counts of the bins.

    A column's zeros, stored or not, are one weighted entry a class, so the cost follows its other values.
    """
    k, width = len(sizes), len(cells.starts) - 1
    room = len(classes) + k + 1
    values, labels, weights = np.empty(room), np.empty(room, np.uint32), np.empty(room, np.int64)
    ends = np.empty(room, np.int64)
    sides, counts = np.empty((2, k), np.int64), np.empty(k, np.int64)
    n_cuts, cuts, found = np.empty(width, np.int64), np.empty(len(order) + width), 0
    tables = [0][:0]
    for column in range(width):
        start, stop = cells.starts[column], cells.starts[column + 1]
        for c in range(k):
            counts[c] = sizes[c]
        # Negative values go before a gap of k entries for the zeros, and positive ones after it.
        negative = size = 0
        for i in range(start, stop):
            cell = np.uint64(start + order[i])
            value, c = cells.values[cell], classes[np.uint32(cells.rows[cell])]
            if value != 0:
                at = np.uint64(size + k * (value > 0))
                values[at], labels[at], weights[at] = value, c, 1
                counts[c] -= 1
                negative += value < 0
                size += 1
        zeros = size < len(classes)
        # Without zeros, the gap's weightless entries repeat a neighbour, so as not to add a distinct value.
        filler = 0.0 if zeros else values[negative - 1 if negative else k]
        for c in range(k):
            values[negative + c], labels[negative + c], weights[negative + c] = filler, c, counts[c]

        # The lower side is split first, so bins are finished in order.
        first, depth, before = 0, 1, found
        ends[0] = size + k
        while depth:
            last = ends[depth - 1]
            below = _best_cut(values[first:last], labels[first:last], weights[first:last], sides, logs)
            if below:
                ends[depth] = first + below
                depth += 1
                continue
            depth -= 1
            if depth:
                middle = values[last - 1] / 2 + values[last] / 2
                cuts[found] = middle if middle < values[last] else values[last - 1]
                found += 1
            if found > before:
                for c in range(k):
                    tables.append(sides[0, c] + sides[1, c])
            first = last
        n_cuts[column] = found - before
    return n_cuts, cuts[:found], tables


def _sorted_within_columns(cells: Cells) -> np.ndarray:
    """NumPy's vectorised sort is several times quicker than Numba's. It sorts equal lengths at once."""
    lengths = np.diff(cells.starts)
    if lengths.min() == lengths.max():
        return cells.values.reshape(len(lengths), lengths[0]).argsort().ravel()
    order = np.empty(len(cells.values), np.int64)
    for length in np.unique(lengths):
        at = cells.starts[:-1][lengths == length, None] + np.arange(length)
        order[at] = cells.values[at].argsort()
    return order


def cut_cells(cells: Cells, labels: np.ndarray) -> Bins:
    """Discretise a block with no missing values. `labels` number the classes from 0."""
    sizes = np.bincount(labels)
    n_cuts, cuts, tables = _cut_columns(
        cells, _sorted_within_columns(cells), labels.astype(np.uint32), sizes, xlogx(len(labels))
    )
    return _bins(n_cuts, cuts.copy(), np.array(tables, np.int64).reshape(-1, len(sizes)))


@kernel
def _cut_counts(counts: np.ndarray, sizes: np.ndarray, logs: np.ndarray, accepted: np.ndarray) -> None:
    sides = np.empty((2, len(sizes)), np.int64)
    for column in range(len(counts)):
        for c in range(len(sizes)):
            sides[0, c], sides[1, c] = sizes[c] - counts[column, c], counts[column, c]
        accepted[column] = _pays(sides, 1, logs)


def cut_counts(counts: np.ndarray, sizes: np.ndarray) -> Bins:
    """Discretise 0/1 columns, from their ones in each class. There is one gap, so nothing to sort."""
    counts, accepted = np.require(counts, np.int64, ["C", "W"]), np.empty(len(counts), bool)
    _cut_counts(counts, sizes, xlogx(int(sizes.sum())), accepted)
    ones = counts[accepted]
    tables = np.stack([sizes - ones, ones], axis=1).reshape(-1, len(sizes))
    return _bins(accepted, np.full(len(ones), 0.5), tables)


@kernel
def _bin_cells(cells: Cells, cuts: np.ndarray, starts: np.ndarray, out: np.ndarray) -> None:
    for column in range(len(starts) - 1):
        values = cells.values[cells.starts[column] : cells.starts[column + 1]]
        bins = out[cells.starts[column] : cells.starts[column + 1]]
        for cut in cuts[starts[column] : starts[column + 1]]:
            for i in range(len(values)):
                bins[i] += np.int32(values[i] > cut) - np.int32(cut < 0)


def bin_cells(cells: Cells, cuts: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Each cell's bin. Bins are counted from the one that holds zero, so sparse columns stay sparse."""
    out = np.zeros(len(cells.values), np.int32)
    _bin_cells(cells, cuts, starts, out)
    return out
