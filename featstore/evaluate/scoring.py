"""From each split's predictions to a recipe's scores, their spread, and what a paired test compares."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from featstore.core.folds import class_counts, stratified
from featstore.evaluate.fitting import Outcome
from featstore.evaluate.metrics import METRICS, corrected_t_test, measure
from featstore.evaluate.protocol import Protocol

BALANCED = METRICS.index("balanced_accuracy")
_SMALLEST_FOLD = 5
_JACKKNIFE_PARTS = 20


@dataclass(frozen=True)
class Scorer:
    protocol: Protocol
    positive: int | None

    @cached_property
    def tests(self) -> list[np.ndarray]:
        """The test rows of every split, repeat after repeat."""
        return [test for splits in self.protocol.splits for _, test in splits]

    @cached_property
    def pooled(self) -> bool:
        """Whether to score a repeat's predictions together, as a fold is too small or the only one."""
        truth, classes = self.protocol.truth, len(self.protocol.task.classes)
        return self.protocol.cv in (None, "loo") or any(
            len(test) < _SMALLEST_FOLD or len(np.unique(truth[test])) < classes for test in self.tests
        )

    def by_fold(self, outcomes: list[Outcome]) -> np.ndarray:
        return np.array(
            [
                measure(self.protocol.truth[test], outcome.predicted, outcome.scores, self.positive)
                for test, outcome in zip(self.tests, outcomes, strict=True)
            ]
        )

    def _by_repeat(self, outcomes: list[Outcome]) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each repeat's predictions and scores, in the samples' order."""
        remaining, repeats = iter(outcomes), []
        for splits in self.protocol.splits:
            own = [next(remaining) for _ in splits]
            order = np.argsort(np.concatenate([test for _, test in splits]))
            predicted, scores = np.concatenate([o.predicted for o in own]), np.vstack([o.scores for o in own])
            repeats.append((predicted[order], scores[order]))
        return repeats

    def _pool(self, repeats: list[tuple[np.ndarray, np.ndarray]], rows: np.ndarray | slice) -> np.ndarray:
        truth = self.protocol.truth[rows]
        return np.mean(
            [measure(truth, p[rows], scores[rows], self.positive) for p, scores in repeats], axis=0
        )

    def mean(self, outcomes: list[Outcome]) -> np.ndarray:
        if self.pooled:
            return self._pool(self._by_repeat(outcomes), slice(None))
        return self.by_fold(outcomes).mean(axis=0)

    def spread(self, outcomes: list[Outcome]) -> np.ndarray:
        """The standard deviation over folds or, for pooled scores, the jackknife's standard error."""
        if not self.pooled:
            return self.by_fold(outcomes).std(axis=0, ddof=1)
        protocol, repeats = self.protocol, self._by_repeat(outcomes)
        if len(protocol.truth) < 2:
            return np.full(len(METRICS), np.nan)
        # Stratified parts would be as few as the smallest class, and could all score alike.
        parts = stratified(np.zeros(len(protocol.truth)), protocol.test_groups, _JACKKNIFE_PARTS)
        scores = np.ma.masked_invalid([self._pool(repeats, rest) for rest, _ in parts])
        return scores.std(axis=0).filled(np.nan) * np.sqrt(len(parts) - 1)

    def _paired(self, outcomes: list[Outcome]) -> np.ndarray:
        """Each fold's part of the balanced accuracy or, with a fixed test set, each group's."""
        if not self.pooled:
            return self.by_fold(outcomes)[:, BALANCED]
        truth = self.protocol.truth
        weights = 1 / np.bincount(truth)[truth]
        credit = [
            (outcome.predicted == truth[test]) * weights[test]
            for test, outcome in zip(self.tests, outcomes, strict=True)
        ]
        if self.protocol.cv is None:
            return np.bincount(class_counts(truth, self.protocol.test_groups)[0], credit[0])
        return np.array([own.sum() for own in credit])

    def p_value(self, one: list[Outcome], other: list[Outcome]) -> float:
        """For the difference between two recipes' balanced accuracies."""
        overlap = 0 if self.protocol.cv is None else 1 / (len(self.protocol.splits[0]) - 1)
        return corrected_t_test(self._paired(one) - self._paired(other), overlap)

    def baseline(self) -> float:
        """The accuracy of always giving the largest class of the training data."""
        return float(np.mean(self.protocol.truth == np.bincount(self.protocol.task.truth).argmax()))
