"""Whether labels depend on which strand a DNA sequence is read from."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featstore.core.alphabets import DNA
from featstore.core.folds import stratified
from featstore.core.sequences import Sequences, in_memory
from featstore.generate.kgrams import KGrams
from featstore.generate.ridge import KGramBlock, memberships
from featstore.generate.sample import evenly, subset
from featstore.generate.sites import Coded

_MOST_LETTERS = 500_000
_EVIDENCE = 3  # standard errors
_LOSS = 0.15  # A smaller loss is not worth the half of the data that pooled strands add.


def strand_matters(sequences: Sequences, labels: np.ndarray, groups: np.ndarray | None, seed: int) -> bool:
    """Whether a model of one strand predicts held-out sequences better than their reverse complements.

    That is, whether reversing them loses a clear share of the covariance of scores and classes.
    """
    rows = evenly(sequences, labels, _MOST_LETTERS, seed, groups)
    array, members = subset(sequences, rows).to_arrow(), memberships(labels[rows])
    both = in_memory(pa.concat_arrays([array, _reversed(array)]), DNA.name)
    folds = stratified(labels[rows], None if groups is None else groups[rows], 5, seed)
    splits = [(train, np.concatenate([test, test + len(rows)])) for train, test in folds]
    for kgrams in KGrams((1, 6)), KGrams((1, 3), bin=1):
        scores = KGramBlock(kgrams).cross_fit(both, np.vstack([members, members]), splits, seed)
        strands = scores.reshape(2, *members.shape)
        given, other = (
            (strands - strands.mean(axis=1, keepdims=True)) * (members - members.mean(axis=0))
        ).sum(axis=2)
        if (given - other).sum() > max(_EVIDENCE * np.linalg.norm(given - other), _LOSS * given.sum()):
            return True
    return False


def _reversed(array: pa.LargeStringArray) -> pa.LargeStringArray:
    return pc.ascii_reverse(Coded.of(array, DNA).spelled(DNA.letters[::-1]))
