"""Which blocks a profile has, and the test that decides whether place matters."""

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
]
_PROTEIN: list[Plan] = [("reduced gapped 4-grams", 1.0, {"k": 4, "gaps": (1, 3), "reduce": "dayhoff6"})]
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


def fit_blocks(
    sequences: Sequences,
    lengths: np.ndarray,
    members: np.ndarray,
    splits: list[Split],
    stranded: bool,
    seed: int,
) -> tuple[dict[str, Any], list[np.ndarray], bool]:
    """The blocks that show a signal, by name; their out-of-fold scores; and whether place matters."""
    alphabet = alphabets.named(str(sequences.alphabet))
    few = len(alphabet.letters) <= FEW_LETTERS
    blocks: dict[str, Any] = {}
    scores: list[np.ndarray] = []

    def offer(name: str, block: Any, others: list[np.ndarray]) -> bool:
        """Keep the first block, and any that adds to the `others`."""
        found = block.cross_fit(sequences, members, splits, seed)
        if kept := not blocks or _gain(members, found, others) > _EVIDENCE:
            blocks[name] = block
            scores.append(found)
        return kept

    plans = _SMALL_ALPHABET if few else _LARGE_ALPHABET + _PROTEIN * (alphabet is alphabets.PROTEIN)
    for name, penalty, settings in plans:
        try:
            offer(name, KGramBlock(KGrams(**settings, both_strands=not stranded), penalty), [])
        except FeatstoreError:  # No sequence has a window for this block.
            if not blocks:
                raise
    located = False
    for anchor in ["start", "center", "end"] if np.ptp(lengths) else ["start"]:
        for kind, k, size in [("position", 2 + few, 1), ("region", 3 + few, 5)]:
            name = f"1-{k}-grams by {kind}" + f" from the {anchor}" * (anchor != "start")
            located |= offer(name, KGramBlock(KGrams((1, k), bin=size, anchor=anchor)), scores)
    if len(lengths) >= MANY:
        width = int(np.clip(np.quantile(lengths, 0.1) // 2, 1, 14))
        offer(
            "tuned matrices", TunedBlock(alphabet.name, width, not stranded, _REGIONS if located else 1), []
        )
    return blocks, scores, bool(located)
