"""Which blocks a profile has, and the tests that decide whether strand and place matter."""

from contextlib import suppress
from typing import Any

import numpy as np

from featstore.core import alphabets
from featstore.core.errors import FeatstoreError
from featstore.core.folds import Split
from featstore.core.sequences import Sequences
from featstore.generate.kgrams import KGrams
from featstore.generate.ridge import KGramBlock
from featstore.generate.tuned import TunedBlock

# A block's name, its penalty and the settings of its k-grams. The first block decides on strands.
Plan = tuple[str, float, dict[str, Any]]
_FEW_LETTERS: list[Plan] = [
    ("1-6-grams", 1.0, {"k": (1, 6)}),
    ("gapped 6-grams", 1.0, {"k": 6, "gaps": 2}),
    ("gapped 8-grams", 1.0, {"k": 8, "gaps": 1}),
    ("10-grams", 0.5, {"k": 10}),
    ("16-grams", 0.5, {"k": 16}),
]
_MANY_LETTERS: list[Plan] = [
    ("1-3-grams", 1.0, {"k": (1, 3)}),
    ("gapped pairs", 1.0, {"k": 2, "gaps": (1, 10)}),
    ("5-grams", 0.5, {"k": 5}),
]
_PROTEIN: list[Plan] = [
    ("reduced 3-5-grams", 1.0, {"k": (3, 5), "reduce": "murphy10"}),
    ("reduced gapped 4-grams", 1.0, {"k": 4, "gaps": (1, 3), "reduce": "dayhoff6"}),
]
_EVIDENCE = 2.5  # standard errors by which a block must improve on the others to be kept
_LEAST_TUNED = 500  # sequences; fewer cannot tune thousands of weights
_REGIONS = 10


def _gain(members: np.ndarray, scores: np.ndarray, others: list[np.ndarray]) -> float:
    """The t statistic of `scores` in a regression of class membership that holds the `others` too."""
    known = np.column_stack([np.ones(len(members)), *others])
    both = np.hstack([members, scores], dtype=float)
    wanted, offered = np.hsplit(both - known @ np.linalg.lstsq(known, both)[0], 2)
    # Each row's own variance, since errors differ in size between a rare class and a common one.
    products = (wanted * offered).sum(axis=1)
    return products.sum() / max(np.linalg.norm(products), 1e-9)


class Blocks:
    """The blocks that have been kept, by name, and their out-of-fold scores."""

    def __init__(self, sequences: Sequences, members: np.ndarray, splits: list[Split], seed: int) -> None:
        self._data = sequences, members, splits, seed
        self._members, self._alphabet = members, alphabets.named(str(sequences.alphabet))
        self.fitted: dict[str, Any] = {}
        self.scores: dict[str, np.ndarray] = {}

    def choose(self, lengths: np.ndarray) -> tuple[bool, bool]:
        """Fit the blocks. Returns whether strand matters, and whether place does."""
        few = len(self._alphabet.letters) < 7
        first, *rest = (
            _FEW_LETTERS if few else _MANY_LETTERS + _PROTEIN * (self._alphabet is alphabets.PROTEIN)
        )
        self._add_kgrams(first)
        stranded = self._alphabet is not alphabets.DNA or self._is_stranded(first)
        for plan in rest:
            with suppress(FeatstoreError):  # No sequence is long enough for this block.
                self._add_kgrams(plan, both_strands=not stranded)
        anchors = ["start", "center", "end"] if np.ptp(lengths) else ["start"]
        located = sum(self._is_located(anchor, 3 if few else 2) for anchor in anchors) > 0
        if len(lengths) >= _LEAST_TUNED:
            width = int(np.clip(np.quantile(lengths, 0.1) // 2, 1, 14))
            block = TunedBlock(self._alphabet.name, width, not stranded, _REGIONS if located else 1)
            self._add("tuned matrices", block)
        return stranded, located

    def _add(self, name: str, block: Any) -> None:
        self.scores[name] = block.cross_fit(*self._data)
        self.fitted[name] = block

    def _add_kgrams(self, plan: Plan, **more: Any) -> None:
        name, penalty, settings = plan
        self._add(name, KGramBlock(KGrams(**settings, **more), penalty))

    def _is_stranded(self, plan: Plan) -> bool:
        """Keep the block with its strands apart only if that is clearly better than pooling them."""
        name = plan[0]
        apart, scores = self.fitted[name], self.scores[name]
        self._add_kgrams(plan, both_strands=True)
        gain = _gain(self._members, scores, [self.scores[name]])
        if gain > max(_EVIDENCE, _gain(self._members, self.scores[name], [scores])):
            self.fitted[name], self.scores[name] = apart, scores
        return self.fitted[name] is apart

    def _is_located(self, anchor: str, longest: int) -> bool:
        """Keep the blocks of k-grams by their distance from this anchor, where they add to the rest."""
        kept = False
        for name, k, size in [("by position", longest, 1), ("by region", longest + 1, 5)]:
            name = f"1-{k}-grams {name}" + (f" from the {anchor}" if anchor != "start" else "")
            others = list(self.scores.values())
            self._add_kgrams((name, 1.0, {"k": (1, k), "bin": size, "anchor": anchor}))
            if _gain(self._members, self.scores[name], others) > _EVIDENCE:
                kept = True
            else:
                del self.fitted[name], self.scores[name]
        return kept
