"""What a sequence is made of, whatever its label: shares of letters, variety and length."""

from itertools import product
from typing import Self

import numpy as np
import pyarrow as pa
from sklearn.base import BaseEstimator

from featstore.core import alphabets
from featstore.core.sequences import buffers
from featstore.generate.blocks import FEW_LETTERS
from featstore.generate.kgrams import KGrams


class Composition(BaseEstimator):
    """The shares of letters, and of pairs in a small alphabet; how varied the k-grams are; and the length.

    It is fitted on every possible k-gram, so that new sequences are measured as the training ones are.
    """

    def __init__(self, alphabet: str, both_strands: bool, length: bool) -> None:
        self.alphabet = alphabet
        self.both_strands = both_strands
        self.length = length

    def fit(self) -> Self:
        letters = alphabets.named(self.alphabet).letters
        few = len(letters) <= FEW_LETTERS
        ks = (3, 6) if few else (1, 2)
        words = ["".join(word) for word in product(letters, repeat=ks[1])]
        self.shares_ = KGrams(
            (1, 1 + few), value="frequency", both_strands=self.both_strands, alphabet=self.alphabet
        ).fit(words)
        self.varieties_ = [KGrams(k, value="count", alphabet=self.alphabet).fit(words) for k in ks]
        return self

    def transform(self, array: pa.LargeStringArray) -> np.ndarray:
        """Variety is the number of different k-grams for each window, which is low in repeats."""
        counts = [kgrams.transform(array) for kgrams in self.varieties_]
        varieties = [np.diff(one.indptr) / one.sum(axis=1).clip(1) for one in counts]
        lengths = [np.log2(np.diff(buffers(array)[1]).clip(1))] * self.length
        return np.column_stack([self.shares_.transform(array).toarray(), *varieties, *lengths])

    def names(self) -> list[str]:
        shares = [f"share of {name}" for name in self.shares_.get_feature_names_out()]
        varieties = [f"variety of {kgrams.k}-grams" for kgrams in self.varieties_]
        return shares + varieties + ["log2 length"] * self.length
