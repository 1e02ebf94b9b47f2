"""Growing weight matrices from the patterns that best tell a class from the rest.

A round takes unlike seeds, and re-estimates each from its own class's best sites, letting it widen. The
sites of the results are then erased, so that the next round's seeds belong to other motifs.
"""

import re
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import xlogy
from scipy.stats import chi2

from featstore.core.alphabets import Alphabet
from featstore.core.errors import FeatstoreError
from featstore.core.execute import run
from featstore.core.sequences import in_memory
from featstore.generate.sites import Coded, Sites, best_sites, letter_sums

_SEEDS = 16  # grown side by side in one task
_TASKS, _ROUNDS, _STEPS = 2, 4, 6
_CANDIDATES = 300  # patterns that a round considers as seeds
_MARGIN = 4  # columns that a matrix may gain on either side in a step
_LEAST_BITS = 0.08  # that a column at a matrix's edge must carry
_LEAST_WIDTH = 4  # Few sites would trim a matrix down to one letter.
_PSEUDO_SITES = 2
_ALIKE = 0.75  # the similarity from which two matrices are one motif
_SHARED = 0.4  # the share of its sites that a motif may have in common with better ones
_FALSE_ALARM = 0.01  # the chance that random labels give a seed


@dataclass(frozen=True)
class Motif:
    matrix: np.ndarray  # columns x letters, probabilities
    category: int  # the class that it is enriched in
    threshold: float = 0  # the score, in bits, that best separates that class
    enrichment: float = 0  # the G statistic of that separation


def consensus(matrix: np.ndarray, letters: str) -> str:
    """A regular expression of the letters that are at least half as likely as the likeliest of their column.

    >>> consensus(np.array([[0.9, 0.1, 0, 0], [0, 0.6, 0.4, 0], [0.3, 0.3, 0.2, 0.2]]), "ACGT")
    'A[CG].'
    """
    symbols = []
    for column in matrix:
        likely = [re.escape(one) for one, p in zip(letters, column, strict=True) if 2 * p >= column.max()]
        several = f"[{''.join(likely)}]" if len(likely) <= max(2, len(letters) // 4) else "."
        symbols.append(likely[0] if len(likely) == 1 else several)
    return "".join(symbols)


def estimated(counts: np.ndarray, background: np.ndarray) -> np.ndarray:
    """Probabilities from the counts of letters along the last axis."""
    return (counts + _PSEUDO_SITES * background) / (counts.sum(axis=-1, keepdims=True) + _PSEUDO_SITES)


def stacked(matrices: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """One array, with zeros past each matrix's width, and the widths."""
    widths = np.array([len(matrix) for matrix in matrices])
    array = np.zeros((len(matrices), widths.max(), matrices[0].shape[1]))
    array[np.arange(widths.max()) < widths[:, None]] = np.concatenate(matrices)
    return array, widths


def log_odds(matrix: np.ndarray, background: np.ndarray) -> np.ndarray:
    """In bits. A hundredth of the background is mixed in, so that no letter rules a window out."""
    return np.log2(0.99 * matrix / background + 0.01)


def scan(sequences: Coded, matrices: list[np.ndarray], background: np.ndarray, both_strands: bool) -> Sites:
    weights, widths = stacked([log_odds(matrix, background) for matrix in matrices])
    return best_sites(sequences, weights, both_strands, widths)


def enrichment(inside: np.ndarray, hits: np.ndarray, members: Any, total: int) -> np.ndarray:
    """The G statistic of `inside` of all `hits` falling in a class of `members`; 0 if that is no excess."""
    cells = inside, hits - inside, members - inside, total - members - hits + inside
    margins = hits, total - hits, members, total - members
    g = sum(xlogy(n, n) for n in (*cells, total)) - sum(xlogy(n, n) for n in margins)
    return np.where(inside * total > hits * members, 2 * g, 0)


def similarities(matrices: list[np.ndarray], both_strands: bool) -> np.ndarray:
    """For each pair, the cosine of their departures from equal shares, at the best shift and strand."""
    units = [matrix - 1 / matrix.shape[1] for matrix in matrices]
    units = [unit / max(np.linalg.norm(unit), 1e-9) for unit in units]
    forward, _ = stacked(units)
    count, width, _ = forward.shape
    best = np.zeros((count, count))
    for other in [forward, forward[:, ::-1, ::-1]][: 1 + both_strands]:
        for shift in range(width):
            early, late = forward[:, : width - shift], forward[:, shift:]
            for ours, theirs in (early, other[:, shift:]), (late, other[:, : width - shift]):
                np.maximum(best, np.einsum("ajx,bjx->ab", ours, theirs), out=best)
    return best


@dataclass(frozen=True)
class Search:
    """`sequences.codes` is overwritten as sites are erased."""

    sequences: Coded
    labels: np.ndarray
    alphabet: Alphabet
    background: np.ndarray
    width: int
    both_strands: bool

    def motifs(self, generator: Any, most: int) -> tuple[list[Motif], bool]:
        """The best first, and whether their seeds are more enriched than chance explains.

        Where no seed is, only the best motif is given.
        """
        found: list[Motif] = []
        for _ in range(max(_ROUNDS, most // 4)):
            try:
                seeds, significant = self._seeds(generator)
            except FeatstoreError:
                if not found:
                    raise
                break  # Erasing has left no window.
            if found and not significant:
                break
            batches = [seeds[start : start + _SEEDS] for start in range(0, len(seeds), _SEEDS)]
            grown = [motif for batch in run(partial(Search._grown, self), batches) for motif in batch]
            grown.sort(key=lambda motif: -motif.enrichment)
            found += [motif for motif in self._erased(grown) if motif.enrichment > 0 or not found]
            found = self._unlike(sorted(found, key=lambda motif: -motif.enrichment))
            if not significant:
                return found[:1], False
            if len(found) >= most:
                break
        return found[:most], True

    def _seeds(self, generator: Any) -> tuple[list[Motif], bool]:
        array = self.sequences.spelled(self.alphabet.letters)
        counts = generator.fit_presence(in_memory(array, self.alphabet.name), self.labels).counts
        # A class with more windows, being longer or less erased, holds more of every pattern.
        sizes, windows, hits = np.bincount(self.labels), counts.sum(axis=0) + 1, counts.sum(1, keepdims=True)
        scores = np.minimum(*(enrichment(counts, hits, n, n.sum()) for n in (sizes, windows)))
        best = scores.max(axis=1)
        columns = np.argsort(-best, kind="stable")[:_CANDIDATES]
        sure = columns[best[columns] > chi2.isf(2 * _FALSE_ALARM / scores.size, 1)]
        columns = sure if len(sure) else columns[:_SEEDS]
        patterns = generator.keep(columns).motifs().values()
        seeds = [
            Motif(0.8 * pattern + 0.2 * self.background, int(category))
            for pattern, category in zip(patterns, scores[columns].argmax(axis=1), strict=True)
        ]
        return self._unlike(seeds)[: _SEEDS * _TASKS], len(sure) > 0

    def _unlike(self, motifs: list[Motif]) -> list[Motif]:
        """Those that resemble no earlier one that is kept."""
        alike = similarities([motif.matrix for motif in motifs], self.both_strands) >= _ALIKE
        kept: list[int] = []
        for number, row in enumerate(alike):
            if not row[kept].any():
                kept.append(number)
        return [motifs[number] for number in kept]

    def _sites(self, motifs: list[Motif]) -> tuple[Sites, np.ndarray]:
        """The best sites, and whether each is in a sequence of its motif's class."""
        sites = scan(self.sequences, [motif.matrix for motif in motifs], self.background, self.both_strands)
        return sites, self.labels[:, None] == [motif.category for motif in motifs]

    def _grown(self, motifs: list[Motif]) -> list[Motif]:
        for step in range(_STEPS + 1):
            sites, members = self._sites(motifs)
            thresholds, enrichments = _best_thresholds(sites.scores, members)
            taken = members & (sites.scores >= thresholds)
            if step < _STEPS:
                counts = letter_sums(self.sequences, sites, taken, _MARGIN)
                motifs = [
                    replace(motif, matrix=self._trimmed(own[: len(motif.matrix) + 2 * _MARGIN]))
                    for motif, own in zip(motifs, counts, strict=True)
                ]
        flipped = 2 * (taken & sites.reverse).sum(axis=0) > taken.sum(axis=0)
        return [
            Motif(motif.matrix[::-1, ::-1] if flip else motif.matrix, motif.category, threshold, score)
            for motif, flip, threshold, score in zip(motifs, flipped, thresholds, enrichments, strict=True)
        ]

    def _trimmed(self, counts: np.ndarray) -> np.ndarray:
        """Probabilities, for the run of columns with the most information beyond what sampling gives."""
        matrix, sites = estimated(counts, self.background), counts.sum(axis=1) + _PSEUDO_SITES
        bits = (matrix * np.log2(matrix / self.background)).sum(axis=1)
        sums = np.append(0, np.cumsum(bits - _LEAST_BITS - (len(self.background) - 1) / sites))
        starts, stops = np.triu_indices(len(sums), min(_LEAST_WIDTH, self.width, len(counts) - 2 * _MARGIN))
        best = np.where(stops - starts <= self.width, sums[stops] - sums[starts], -np.inf).argmax()
        return matrix[starts[best] : stops[best]]

    def _erased(self, motifs: list[Motif]) -> list[Motif]:
        """Erase each motif's sites in turn. Returns those whose sites were mostly still there."""
        sites, members = self._sites(motifs)
        codes, gone = self.sequences.codes, self.sequences.size
        kept = []
        for m, motif in enumerate(motifs):
            rows = sites.scores[:, m] >= motif.threshold - 1e-3  # A flipped matrix adds in another order.
            spans = (self.sequences.starts + sites.starts[:, m])[rows, None] + np.arange(len(motif.matrix))
            shared = (codes[spans[members[rows, m]]] == gone).mean(axis=1) > 1 / 3
            if shared.sum() <= _SHARED * len(shared):
                kept.append(motif)
                codes[spans] = gone
        return kept


def _best_thresholds(scores: np.ndarray, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each column, the score from which its members are most enriched, and that enrichment."""
    order = np.argsort(-scores.T, axis=1)
    falling = np.take_along_axis(scores.T, order, axis=1)
    inside = np.take_along_axis(members.T, order, axis=1).cumsum(axis=1)
    gains = enrichment(inside, np.arange(1, len(scores) + 1), inside[:, -1:], len(scores))
    gains[(falling <= 0) | (np.diff(falling, append=-np.inf) == 0)] = 0
    best = np.arange(len(gains)), gains.argmax(axis=1)
    return np.maximum(falling[best], 0), gains[best]
