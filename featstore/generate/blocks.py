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

# A block's name, its penalty and the settings of its k-grams.
Plan = tuple[str, float, dict[str, Any]]
_SMALL_ALPHABET: list[Plan] = [
    ("1-6-grams", 1.0, {"k": (1, 6)}),
    ("gapped 6-grams", 1.0, {"k": 6, "gaps": 2}),
    ("gapped 8-grams", 1.0, {"k": 8, "gaps": 1}),
    ("10-grams", 0.5, {"k": 10}),
    ("16-grams", 0.5, {"k": 16}),
]
_LARGE_ALPHABET: list[Plan] = [
    ("1-3-grams", 1.0, {"k": (1, 3)}),
    ("gapped pairs", 1.0, {"k": 2, "gaps": (1, 10)}),
    ("5-grams", 0.5, {"k": 5}),
]
_PROTEIN: list[Plan] = [
    ("reduced 3-5-grams", 1.0, {"k": (3, 5), "reduce": "murphy10"}),
    ("reduced gapped 4-grams", 1.0, {"k": 4, "gaps": (1, 3), "reduce": "dayhoff6"}),
]
FEW_LETTERS = 6  # Larger alphabets get shorter k-grams.
_EVIDENCE = 2.5  # standard errors that a block must show to be kept
MANY = 500  # sequences; fewer cannot tune thousands of weights, nor weigh a dozen weak columns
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
        self.stranded, self.located = self._alphabet is not alphabets.DNA, False

    def choose(self, lengths: np.ndarray) -> None:
        """Fit the blocks, and find out on the way whether strand and place matter."""
        few = len(self._alphabet.letters) <= FEW_LETTERS
        protein = self._alphabet is alphabets.PROTEIN
        first, *rest = _SMALL_ALPHABET if few else _LARGE_ALPHABET + _PROTEIN * protein
        self._keep(first[0], *self._better_form(first))
        for anchor in ["start", "center", "end"] if np.ptp(lengths) else ["start"]:
            for kind, k, size in [("position", 2 + few, 1), ("region", 3 + few, 5)]:
                name = f"1-{k}-grams by {kind}" + f" from the {anchor}" * (anchor != "start")
                block, scores = self._better_form((name, 1.0, {"k": (1, k), "bin": size, "anchor": anchor}))
                if _gain(self._members, scores, list(self.scores.values())) > _EVIDENCE:
                    self._keep(name, block, scores)
                    self.located = True
        for plan in rest:
            with suppress(FeatstoreError):  # No sequence is long enough for this block.
                block, scores = self._kgrams(plan, not self.stranded)
                if abs(_gain(self._members, scores, [])) > _EVIDENCE:
                    self._keep(plan[0], block, scores)
        if len(lengths) >= MANY:
            width = int(np.clip(np.quantile(lengths, 0.1) // 2, 1, 14))
            tuned = TunedBlock(self._alphabet.name, width, not self.stranded, _REGIONS if self.located else 1)
            self._keep("tuned matrices", tuned, tuned.cross_fit(*self._data))

    def _keep(self, name: str, block: Any, scores: np.ndarray) -> None:
        self.fitted[name], self.scores[name] = block, scores
        self.stranded |= isinstance(block, KGramBlock) and not block.kgrams.both_strands

    def _kgrams(self, plan: Plan, both_strands: bool) -> tuple[KGramBlock, np.ndarray]:
        block = KGramBlock(KGrams(**plan[2], both_strands=both_strands), plan[1])
        return block, block.cross_fit(*self._data)

    def _better_form(self, plan: Plan) -> tuple[KGramBlock, np.ndarray]:
        """The block with its strands pooled, unless it is clearly better with them apart."""
        apart = self._kgrams(plan, both_strands=False)
        if self.stranded:
            return apart
        pooled = self._kgrams(plan, both_strands=True)
        known = list(self.scores.values())
        gain = _gain(self._members, apart[1], [*known, pooled[1]])
        loss = _gain(self._members, pooled[1], [*known, apart[1]])
        return apart if gain > max(_EVIDENCE, loss) else pooled
