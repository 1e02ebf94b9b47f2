"""Stratified folds that keep each group whole, for evaluation and for every inner tuning loop."""

import numpy as np

Split = tuple[np.ndarray, np.ndarray]  # training rows, test rows
_PLACED = 500  # the largest groups, placed one by one; the rest are small enough to deal out in bulk


def class_counts(y: np.ndarray, groups: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Each sample's group, numbered from 0, and the table of groups x classes."""
    classes, labels = np.unique(y, return_inverse=True)
    member = np.arange(len(labels)) if groups is None else np.unique(groups, return_inverse=True)[1]
    cells = np.bincount(member * len(classes) + labels, minlength=(member.max() + 1) * len(classes))
    return member, cells.reshape(-1, len(classes))


def _assign(counts: np.ndarray, folds: int, rng: np.random.Generator) -> np.ndarray:
    """Each group's fold, so that the folds hold equal shares of every class as nearly as they can."""
    shares, sizes = counts / counts.sum(axis=0), counts.sum(axis=1)
    fold, held = np.full(len(counts), -1), np.zeros((folds, counts.shape[1]))
    # Only roughly largest first, so that repeats differ even when no two groups have the same size.
    order = np.argsort(-shares.sum(axis=1) * rng.uniform(1, 2, len(counts)))
    for group in order[sizes[order] > 1][:_PLACED]:
        fold[group] = np.lexsort((held.sum(axis=1), held @ shares[group]))[0]
        held[fold[group]] += shares[group]
    rest = rng.permutation(np.flatnonzero(fold < 0))
    main = shares[rest].argmax(axis=1)
    for label in np.argsort(counts.sum(axis=0), kind="stable"):
        own = rest[main == label]
        if len(own):
            emptiest = np.argsort(held.sum(axis=1), kind="stable")
            room = np.maximum(1 / folds - held[emptiest, label], 0).cumsum()
            filled = shares[own, label].cumsum()
            middles = (filled - shares[own, label] / 2) / filled[-1]
            fold[own] = emptiest[np.searchsorted(room / room[-1], middles - 1e-12)]
            np.add.at(held, fold[own], shares[own])
    return fold


def stratified(y: np.ndarray, groups: np.ndarray | None, folds: int, seed: int = 0) -> list[Split]:
    """At most `folds` splits: fewer if a class has fewer samples, or lies in fewer groups, than that.

    A class that cannot be split at all does not lower the number. One single group counts as none.
    """
    member, counts = class_counts(y, groups)
    if len(counts) == 1:
        member, counts = class_counts(y, None)
    spread = np.count_nonzero(counts, axis=0)
    folds = max(2, spread[spread > 1].min(initial=min(folds, len(counts))))
    fold = _assign(counts, folds, np.random.default_rng(seed))[member]
    return [(np.flatnonzero(fold != one), np.flatnonzero(fold == one)) for one in np.unique(fold)]
