"""Fayyad and Irani's discretisation by minimum description length, as Weka's selectors use it.

Each value carries its class in its last bits, so a column needs a plain sort, three times quicker than an
argsort. Values that differ only in those bits (one bit of 53, for two classes) count as equal.
"""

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
    gain, _, entropy = information(sides, len(sides), sides.shape[1], logs)
    codes = np.log2(3.0**k - 2) if k < 40 else k * np.log2(3.0)  # The power overflows past 646 classes.
    return gain > _EQUAL and gain * n > np.log2(gaps) + codes - (k * entropy - side_entropies)


@kernel(inline="always")
def _best_cut(
    values: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    first: int,
    last: int,
    sides: np.ndarray,
    logs: np.ndarray,
) -> int:
    """The first sorted entry above the accepted cut, or 0 if there is none.

    Their class counts come in `sides[1]`, and are left split between `sides[0]` and `sides[1]`.
    """
    n = 0
    for c in range(sides.shape[1]):
        sides[0, c] = 0
        n += sides[1, c]
    below, gaps, best, least, cells = 0, 0, first, np.inf, 0.0
    # Unsigned indices spare a test for wrapping around, in the package's hottest loop.
    for i in range(np.uint32(first), np.uint32(last - 1)):
        c, weight = labels[i], weights[i]
        low, high = sides[0, c], sides[1, c]
        cells += (logs[np.uint64(low + weight)] - logs[np.uint64(low)]) + (
            logs[np.uint64(high - weight)] - logs[np.uint64(high)]
        )
        sides[0, c], sides[1, c] = low + weight, high - weight
        below += weight
        if values[i] < values[np.uint32(i + 1)]:
            gaps += 1
            entropy = logs[np.uint64(below)] + logs[np.uint64(n - below)] - cells
            if entropy < least:
                best, least = int(i) + 1, entropy - _EQUAL * n
    for i in range(np.uint32(best), np.uint32(last - 1)):
        sides[0, labels[i]] -= weights[i]
        sides[1, labels[i]] += weights[i]
    return best if gaps and _pays(sides, gaps, logs) else 0


@kernel
def _midpoint(low: float, high: float, mask: np.uint64) -> float:
    """A cut between two values, whatever their bits under `mask` were."""
    low_edge = np.uint64(np.float64(low).view(np.uint64) | mask).view(np.float64)
    high_edge = np.uint64(np.float64(high).view(np.uint64) | mask).view(np.float64)
    middle, floor = low / 2 + high / 2, max(low, low_edge)
    return middle if floor <= middle < min(high, high_edge) else floor


@kernel
def _cut_columns(
    keys: np.ndarray, starts: np.ndarray, mask: np.uint64, sizes: np.ndarray, logs: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's number of cuts, the cuts, and the class counts of the bins, from its sorted keys.

    A column's zeros, stored or not, are one weighted entry a class, so the cost follows its other values.
    """
    k, width, n = len(sizes), len(starts) - 1, len(logs) - 1
    values, labels, weights = np.empty(n + k), np.empty(n + k, np.uint64), np.empty(n + k, np.int64)
    ends, zeros, sides = np.empty(n + k, np.int64), np.empty(k, np.int64), np.empty((2, k), np.int64)
    n_cuts, cuts, found = np.empty(width, np.int64), np.empty(len(keys)), 0
    tables = [0][:0]  # An empty list, of a type that Numba can infer.
    for column in range(width):
        for c in range(k):
            zeros[c] = sides[1, c] = sizes[c]
        # Negative values go before a gap of k entries for the zeros, and positive ones after it.
        negative = size = 0
        for cell in range(np.uint64(starts[column]), np.uint64(starts[column + 1])):
            value, label = np.uint64(keys[cell] & ~mask).view(np.float64), keys[cell] & mask
            if value != 0:
                at = np.uint64(size + k * (value > 0))
                values[at], labels[at], weights[at] = value, label, 1
                zeros[label] -= 1
                negative += 1 if value < 0 else 0
                size += 1
        # Without zeros, the gap's weightless entries repeat a neighbour, so as not to add a distinct value.
        filler = 0.0 if size < n else values[negative - 1 if negative else k]
        for c in range(k):
            values[negative + c], labels[negative + c], weights[negative + c] = filler, c, zeros[c]

        # The lower side is split first, so bins are finished in order.
        first, depth, before = 0, 1, found
        ends[0] = size + k
        while depth:
            last = ends[depth - 1]
            if ends[0] != last or first:
                for c in range(k):
                    sides[1, c] = 0
                for i in range(first, last):
                    sides[1, labels[i]] += weights[i]
            ends[depth] = _best_cut(values, labels, weights, first, last, sides, logs)
            if ends[depth]:
                depth += 1
                continue
            depth -= 1
            if depth:
                cuts[found] = _midpoint(values[last - 1], values[last], mask)
                found += 1
            if found > before:
                for c in range(k):
                    tables.append(sides[0, c] + sides[1, c])
            first = last
        n_cuts[column] = found - before
    return n_cuts, cuts[:found], np.array(tables)


@kernel
def _tag(bits: np.ndarray, rows: np.ndarray, labels: np.ndarray, mask: np.uint64, keys: np.ndarray) -> None:
    for i in range(len(keys)):
        keys[i] = bits[i] & ~mask | labels[np.uint32(rows[i])]


def _sort_columns(values: np.ndarray, starts: np.ndarray) -> None:
    """NumPy's vectorised sort is several times quicker than Numba's. It sorts equal lengths at once."""
    lengths = np.diff(starts)
    if lengths.min() == lengths.max():
        values.reshape(len(lengths), lengths[0]).sort()
        return
    for length in np.unique(lengths):
        at = starts[:-1][lengths == length, None] + np.arange(length)
        values[at] = np.sort(values[at])


def cut_cells(cells: Cells, labels: np.ndarray) -> Bins:
    """Discretise a block with no missing values. `labels` number the classes from 0."""
    sizes = np.bincount(labels)
    mask, keys = np.uint64(2 ** (len(sizes) - 1).bit_length() - 1), np.empty(len(cells.values), np.uint64)
    _tag(cells.values.view(np.uint64), cells.rows, labels.astype(np.uint64), mask, keys)
    _sort_columns(keys.view(np.float64), cells.starts)
    n_cuts, cuts, tables = _cut_columns(keys, cells.starts, mask, sizes, xlogx(len(labels)))
    return _bins(n_cuts, cuts.copy(), tables.reshape(-1, len(sizes)))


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
