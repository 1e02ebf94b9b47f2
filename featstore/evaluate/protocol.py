"""Which samples train and which are tested, and what the reader must be told about that."""

import re
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import polars as pl

from featstore.core.errors import FeatstoreError, some, unknown
from featstore.core.folds import Split, class_counts, stratified
from featstore.core.matrix import HeldMatrix, Matrix
from featstore.core.sequences import Sequences
from featstore.evaluate.copies import Copies, find_copies, if_any, with_groups
from featstore.evaluate.fitting import Task
from featstore.recipes.features import Data
from featstore.recipes.predictor import class_labels

Folds = int | Literal["loo"] | None
MOST_LEFT_OUT = 5_000  # fits that leave-one-out may take
_FEW_TO_LEAVE_OUT = 20  # samples or groups in the smallest class
_FOLDS, _FOLDS_IF_LARGE, _LARGE = 10, 5, 10_000
_NEGATIVE = re.compile(
    r"(non|un|neg|not\b|no$|normal|control|ctrl|healthy|background|decoy|false|wt$|-|0)", re.I
)


def positive_class(labels: Any, positive: str | None = None) -> str | None:
    """With two classes: `positive`, else `1`, else the rarer, else the one not named like a control."""
    found, sizes = np.unique(np.asarray(labels, str), return_counts=True)
    classes = dict(zip(found.tolist(), sizes.tolist(), strict=True))
    if positive is not None and str(positive) not in classes:
        raise unknown("class", str(positive), classes)
    if len(classes) != 2:
        return None
    if positive is not None:
        return str(positive)
    return min(
        reversed(classes),
        key=lambda name: (name not in ("1", "+1", "1.0"), classes[name], bool(_NEGATIVE.match(name))),
    )


@dataclass(frozen=True)
class Protocol:
    """`splits` holds each repeat's folds. Their test rows index `tested` and `truth`."""

    task: Task
    tested: pl.DataFrame
    truth: np.ndarray
    splits: list[list[Split]]
    words: str
    cv: Folds = None  # None for a fixed test set
    seed: int = 0
    close: np.ndarray | None = None  # numbers that close copies share
    test_groups: np.ndarray | None = None
    notes: list[str] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)

    def permuted(self, rng: np.random.Generator) -> "Protocol":
        """The same protocol on shuffled labels.

        Groups of one class swap labels as wholes, and a group of several is shuffled within itself.
        """
        member, counts = class_counts(self.task.truth, self.task.groups)
        pure, labels = np.count_nonzero(counts, axis=1) == 1, counts.argmax(axis=1)
        labels[pure] = rng.permutation(labels[pure])
        within = np.empty_like(self.task.truth)
        within[np.argsort(member)] = self.task.truth[np.lexsort((rng.random(len(member)), member))]
        task = replace(self.task, truth=np.where(pure[member], labels[member], within))
        if self.cv is None:
            return replace(self, task=task)
        splits = _splits(task, self.cv, len(self.splits), self.seed, self.close)
        return replace(self, task=task, truth=task.truth, splits=splits)


def _left_out(counts: np.ndarray, tested: int, rng: np.random.Generator) -> list[int]:
    """The tested group and, in a small study, one of each class that it lacks.

    Otherwise the tested class is always one short in training, and noise scores far below chance.
    """
    pure, out = np.count_nonzero(counts, axis=1) == 1, [tested]
    spread = np.count_nonzero(counts, axis=0)
    if spread.min() < _FEW_TO_LEAVE_OUT:
        for label in np.flatnonzero((counts[tested] == 0) & (spread > 1)):
            out += rng.permutation(np.flatnonzero(pure & (counts[:, label] > 0)))[:1].tolist()
    return out


def _splits(task: Task, cv: Folds, repeats: int, seed: int, close: np.ndarray | None) -> list[list[Split]]:
    if cv is not None and cv != "loo":
        seeds = np.random.SeedSequence(seed).generate_state(repeats).tolist()
        splits = [stratified(task.truth, task.groups, cv, one) for one in seeds]
    else:
        member, counts = class_counts(task.truth, task.groups)
        if member.max() >= MOST_LEFT_OUT:
            raise FeatstoreError(
                f"Leave-one-out would fit {member.max() + 1:,} times, and the limit is {MOST_LEFT_OUT:,}. "
                "Use --cv 10, which scores this many samples as well."
            )
        rng = np.random.default_rng(seed)
        splits = [
            [
                (np.flatnonzero(~np.isin(member, _left_out(counts, g, rng))), np.flatnonzero(member == g))
                for g in range(len(counts))
            ]
        ]
    if close is not None:
        splits = [
            [(train[~np.isin(close[train], close[test])], test) for train, test in own] for own in splits
        ]
    if any(len(np.unique(task.truth[train])) < 2 for own in splits for train, _ in own):
        raise FeatstoreError(
            "With these groups and their copies held out, a fold has fewer than two classes left to learn "
            "from. Use other --groups, or score on a separate --test dataset."
        )
    return splits


def _can_split(truth: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """For each class, whether it can be on both sides of a split."""
    return np.count_nonzero(class_counts(truth, groups)[1], axis=0) > 1


def _grouping(
    truth: np.ndarray, copies: Copies, given: np.ndarray | None
) -> tuple[Copies, np.ndarray, list[str]]:
    groups = with_groups(copies, given)
    if _can_split(truth, groups).sum() >= 2:
        return copies, groups, []
    exact = Copies(copies.identical, copies.identical, copies.identical)
    note = (
        "A whole class is near-copies of one sequence, so only identical ones could be kept in one fold. "
        "The score says nothing about unrelated sequences."
    )
    return exact, with_groups(exact, given), [note]


def cross_validation(
    X: Data,
    samples: pl.DataFrame,
    given: np.ndarray | None,
    cv: Folds,
    repeats: int,
    seed: int,
    near_copies: bool = True,
) -> Protocol:
    classes, truth = np.unique(class_labels(samples["label"]), return_inverse=True)
    copies, groups, notes = _grouping(truth, find_copies(X, near_copies=near_copies), given)
    if isinstance(X, Sequences) and not near_copies:
        notes.append("Near-copies were allowed in different folds, so a model may score by remembering them.")
    whole = classes[~_can_split(truth, groups)]
    if whole.size:
        cause = f"{some(whole)} is one sample, or lies in one group or one set of copies"
        if len(classes) - whole.size < 2:
            raise FeatstoreError(
                f"Class {cause}, so it cannot be both learnt and tested. Add independent samples, or use "
                "other --groups. `materialize` can still rank the features."
            )
        notes.append(f"Class {cause}, so it is never learnt and tested at once, and always counts as wrong.")
    # Groups too large to be joined can still hold copies of each other's samples.
    close = copies.close if (groups[copies.close] != groups).any() else None
    if close is not None:
        notes.append(
            "Some groups hold copies of each other's samples. Each fold trains without its own copies."
        )
    task = Task(X, classes, truth, if_any(groups))
    folds = cv or (_FOLDS if len(X) <= _LARGE else _FOLDS_IF_LARGE)
    splits = _splits(task, folds, repeats, seed, close)
    made, count = len(splits[0]), len(np.unique(groups))
    if cv and cv != "loo" and made < cv:
        notes.append(f"There are {made} folds, not {cv}, since a class has no more samples or groups.")
    words = "leave-one-out" if cv == "loo" else f"stratified {made}-fold"
    words = f"{repeats} x " * (repeats > 1) + words + " cross-validation"
    if count < len(X):
        copied = "identical samples" if copies.stretch is None else "copies and near-copies"
        kept = ["groups"] * (given is not None) + [copied] * (if_any(copies.near) is not None)
        words += f", with {' and '.join(kept)} kept in one fold ({len(X):,} samples in {count:,} groups)"
    settings = {"groups": count, "largest_group": int(np.bincount(groups).max()), "stretch": copies.stretch}
    return Protocol(task, samples, truth, splits, words, folds, seed, close, task.groups, notes, settings)


def _aligned(X: Data, held_out: Data) -> Data:
    """The test data, with the training data's columns in their order."""
    if isinstance(X, Sequences) != isinstance(held_out, Sequences):
        raise FeatstoreError("One dataset holds sequences and the other a matrix. Test on the same kind.")
    if not (isinstance(X, Matrix) and isinstance(held_out, Matrix)):
        return held_out
    if X.names is None or held_out.names is None or np.array_equal(X.names, held_out.names):
        if X.shape[1] != held_out.shape[1]:
            raise FeatstoreError(f"The test data has {held_out.shape[1]:,} features, not {X.shape[1]:,}.")
        return held_out
    places = {name: at for at, name in enumerate(held_out.names.tolist())}
    if missing := [name for name in X.names.tolist() if name not in places]:
        raise FeatstoreError(
            f"The test data lacks the features {some(missing)}. Load both with the same ones."
        )
    return HeldMatrix(held_out.take(np.array([places[name] for name in X.names.tolist()])), X.names)


def fixed_test(
    X: Data, samples: pl.DataFrame, given: np.ndarray | None, held_out: Data, tested: pl.DataFrame, seed: int
) -> Protocol:
    classes, learnt = np.unique(class_labels(samples["label"]), return_inverse=True)
    labels = np.asarray(tested["label"], str)
    if new := np.setdiff1d(labels, classes).tolist():
        raise FeatstoreError(
            f"The test data has the class {some(new)}, but the training data has only {some(classes)}. "
            "Give both the same labels."
        )
    held_out, n = _aligned(X, held_out), len(X)
    copies = find_copies(X, held_out)
    identical, near = (int((level[n:] < n).sum()) for level in (copies.identical, copies.near))
    overlap = f"Of the {len(tested):,} test samples, identical to a training sample: {identical:,}"
    if copies.stretch:
        overlap += f"; near-copies of one: {near - identical:,}"
    notes = [overlap + (". They may raise the score." if near else ".")]
    own = Copies(copies.identical[:n], copies.close[:n], copies.near[:n])
    task = Task(X, classes, learnt, if_any(with_groups(own, given)), held_out)
    return Protocol(
        task,
        tested,
        classes.searchsorted(labels),
        [[(np.arange(n), np.arange(len(tested)))]],
        f"trained on {n:,} samples and tested on {len(tested):,} others",
        seed=seed,
        test_groups=copies.near[n:],
        notes=notes,
        settings={"overlap": {"identical": identical, "near": near - identical}, "stretch": copies.stretch},
    )
