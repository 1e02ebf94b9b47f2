"""K-grams, and the two baselines that are special cases of them: gapped pairs and positions."""

from collections.abc import Iterator
from copy import copy
from itertools import combinations, islice
from typing import Any, Self

import numpy as np
import polars as pl
import scipy.sparse as sp
from sklearn.utils.validation import check_is_fitted

from featstore.core import alphabets
from featstore.core.errors import FeatstoreError
from featstore.core.presence import Presence
from featstore.core.sequences import Sequences, as_sequences
from featstore.generate import inputs
from featstore.generate.base import PatternGenerator
from featstore.generate.index import Index
from featstore.generate.patterns import ANY, Patterns
from featstore.generate.scan import ANCHORS, Scan
from featstore.generate.tally import VALUES, tally
from featstore.generate.vocabulary import Vocabulary, occurring

Lengths = int | tuple[int, int]
MOST_K, MOST_GAPS, MOST_SHAPES, MOST_BIN = 30, 100, 500, 10**9


def _arrangements(ks: range, gaps: range) -> Iterator[str]:
    """Every way to put the free positions between a first and a last letter."""
    for k in ks:
        for length in (k + free for free in gaps if k > 1 or free == 0):
            for inner in combinations(range(1, length - 1), max(k - 2, 0)):
                yield "".join("x" if i in (0, *inner, length - 1) else "." for i in range(length))


class KGrams(PatternGenerator):
    """A column for each k-gram in the training sequences, ordered by length and then by name.

    A window that holds a letter outside the alphabet gives no feature. `transform` returns a sparse array.

    Parameters
    ----------
    k : a number of letters, or an inclusive range. At most 30 for DNA and 12 for proteins.
    value : `presence` (booleans), `count`, or `frequency` (the share of the valid windows of that length).
    min_count : keep the k-grams that occur in at least this many training sequences.
    both_strands : count a k-gram and its reverse complement as one, named `AAC|GTT`.
    gaps : a number of free positions among the k letters, or an inclusive range: `AC..T`, `A.C.T`.
    bin : locate each k-gram by where it starts, in bins of this many letters: `TATA@21..30`.
    anchor : count places from the `start`, `center` or `end` of each sequence: `AG@end-2`.
    reduce : letters that count as one: a name in `alphabets.REDUCTIONS`, or groups such as `ILMV/KR`.
    alphabet : `dna`, `protein` or any letters. By default the training sequences decide.

    >>> KGrams(k=2).fit(["ACGT", "ACNA"]).get_feature_names_out().tolist()
    ['AC', 'CG', 'GT']
    """

    def __init__(
        self,
        k: Lengths = (1, 5),
        *,
        value: str = "presence",
        min_count: int = 1,
        both_strands: bool = False,
        gaps: Lengths = 0,
        bin: int | None = None,
        anchor: str = "start",
        reduce: str | None = None,
        alphabet: str | None = None,
    ) -> None:
        self.k = k
        self.value = value
        self.min_count = min_count
        self.both_strands = both_strands
        self.gaps = gaps
        self.bin = bin
        self.anchor = anchor
        self.reduce = reduce
        self.alphabet = alphabet

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the alphabet and the k-grams that occur. `y` is not used."""
        sequences = inputs.training(X)
        self._find_kgrams(sequences)
        if self.min_count > 1:
            self._count_kgrams(sequences, np.zeros(len(sequences), np.int32))
        return self

    def fit_presence(self, X: Any, y: Any) -> Presence | None:
        """Fit, and give each column's class counts without building the matrix."""
        if self.value != "presence":
            return None
        sequences = inputs.training(X)
        _, labels = inputs.classes(y, len(sequences))
        self._find_kgrams(sequences)
        index, numbers, counts = self._count_kgrams(sequences, labels)
        return self._presence(
            sequences, counts, index, lambda columns: _picking(numbers[columns], index.size)
        )

    def transform(self, X: Any) -> sp.csr_array:
        """Sequences x k-grams."""
        vocabulary, order = self._vocabulary()
        matrix = tally(vocabulary, self._checked(as_sequences(X)), self.value)
        return matrix if order is None else matrix.tocsc()[:, order].tocsr()

    def keep(self, columns: Any) -> Self:
        check_is_fitted(self)
        kept = copy(self)
        kept.keys_ = self.keys_[inputs.positions(columns)]
        return kept

    def describe(self) -> pl.DataFrame:
        """A row for each column: `feature`, and the `length` of its window."""
        check_is_fitted(self)
        scan = self._scan()
        return pl.DataFrame({"feature": self._names(), "length": scan.lengths[scan.shape_of(self.keys_)]})

    @property
    def _n_features_out(self) -> int:
        return len(self.keys_)

    def _validate_params(self) -> None:
        """Everything that can be checked without sequences."""
        self._shapes()
        inputs.one_of("value", self.value, VALUES)
        inputs.whole("min_count", self.min_count, 1)
        inputs.one_of("both_strands", self.both_strands, (False, True))
        inputs.one_of("anchor", self.anchor, ANCHORS)
        if self.bin is not None:
            inputs.whole("bin", self.bin, 1, MOST_BIN)
        elif self.anchor != "start":
            raise FeatstoreError(
                f"anchor={self.anchor!r} locates k-grams, so it needs a bin size, such as 1."
            )

    def _shapes(self) -> list[str]:
        ks, gaps = inputs.inclusive("k", self.k, 1, MOST_K), inputs.inclusive("gaps", self.gaps, 0, MOST_GAPS)
        shapes = list(islice(_arrangements(ks, gaps), MOST_SHAPES + 1))
        if not shapes:
            raise FeatstoreError("Gaps lie between letters, so they need k of 2 or more.")
        if len(shapes) > MOST_SHAPES:
            raise FeatstoreError(
                f"These gaps fit among k letters in over {MOST_SHAPES} ways. Lower k or gaps."
            )
        return sorted(shapes, key=lambda shape: (len(shape), shape))

    def _scan(self) -> Scan:
        alphabet = alphabets.named(self.alphabet_)
        if self.both_strands and (alphabet is not alphabets.DNA or self.reduce):
            raise FeatstoreError("Only DNA or RNA with all four letters has two strands. Drop both_strands.")
        groups = alphabets.reduced(alphabet, self.reduce and str(self.reduce))
        return Scan(alphabet, groups, self._shapes(), self.both_strands, self.bin, self.anchor, self.longest_)

    def _find_kgrams(self, sequences: Sequences) -> None:
        self._validate_params()
        given = self.alphabet or sequences.alphabet
        guess, self.longest_ = ("", 0) if given and not self.bin else inputs.survey(sequences)
        self.alphabet_ = alphabets.named(str(given or guess)).name
        self.resemblance_ = inputs.resemblance(sequences)
        self.keys_ = occurring(self._scan(), sequences)
        if not len(self.keys_):
            raise FeatstoreError(
                f"No sequence has a window that long (k={self.k}) in the alphabet {self.alphabet_!r}. "
                "Lower k, or name the alphabet."
            )

    def _count_kgrams(self, sequences: Sequences, labels: np.ndarray) -> tuple[Index, np.ndarray, np.ndarray]:
        """Drop the rare k-grams. Returns the index, and the others' numbers in it and class counts."""
        index = Index.of(self._vocabulary()[0], sequences, labels)
        counts = index.class_counts()
        numbers = np.flatnonzero(counts.sum(axis=1) >= self.min_count).astype(np.int32)
        if not len(numbers):
            raise FeatstoreError(f"No k-gram occurs in {self.min_count:,} sequences. Lower min_count or k.")
        self.keys_ = self.keys_[numbers]
        return index, numbers, counts[numbers]

    def _vocabulary(self) -> tuple[Vocabulary, np.ndarray | None]:
        """With each column's number in it, if `keep` has changed their order."""
        check_is_fitted(self, "keys_")
        if (self.keys_[1:] > self.keys_[:-1]).all():
            return Vocabulary(self._scan(), self.keys_), None
        keys, order = np.unique(self.keys_, return_inverse=True)
        return Vocabulary(self._scan(), keys), order

    def _checked(self, sequences: Sequences) -> Sequences:
        return inputs.like_training(sequences, self.alphabet_, self.resemblance_)

    def _patterns(self) -> Patterns:
        scan = self._scan()
        return Patterns(scan.letters(self.keys_), [*scan.groups, ANY, ""])

    def _names(self) -> pl.Series:
        names = self._patterns().names(self.both_strands)
        if not self.bin:
            return names
        bins, numbers = np.unique(self._scan().split(self.keys_)[1], return_inverse=True)
        places = [_place(number * self.bin, self.bin, self.anchor) for number in bins.tolist()]
        return names + pl.Series(places, dtype=pl.String).gather(numbers)

    def _hits(self, sequence: str) -> pl.DataFrame:
        vocabulary, order = self._vocabulary()
        [block] = self._checked(as_sequences([sequence])).blocks
        numbers = np.concatenate([windows.keys for windows in vocabulary.windows(block.read())])
        shapes, starts = np.nonzero(numbers >= 0)
        found, scan = numbers[shapes, starts], vocabulary.scan
        ends = starts + scan.lengths[scan.shape_of(vocabulary.keys[found])]
        columns = found if order is None else np.argsort(order)[found]
        return pl.DataFrame({"column": columns, "start": starts, "end": ends})


def _place(offset: int, size: int, anchor: str) -> str:
    """Positions count from 1 at the start; `center+0` is the middle letter and `end-1` the last."""
    ends = dict.fromkeys([offset, offset + size - 1])
    if anchor == "start":
        return "@" + "..".join(str(end + 1) for end in ends)
    return f"@{anchor}" + "..".join(f"{end:+}" for end in ends)


def _picking(numbers: np.ndarray, size: int) -> sp.csr_array:
    """A row for each number, true in that column of `size`."""
    ends = np.arange(len(numbers) + 1, dtype=np.int32)
    return sp.csr_array(
        (np.ones(len(numbers), np.bool_), numbers.astype(np.int32), ends), (len(numbers), size)
    )


class GappedPairs(KGrams):
    """Whether one letter is followed by another after exactly g others: `A..T` for g = 2.

    `gaps` is g, or an inclusive range of it. The other parameters are those of `KGrams`.
    """

    k, bin, anchor = 2, None, "start"

    def __init__(
        self,
        gaps: Lengths = (0, 10),
        *,
        value: str = "presence",
        min_count: int = 1,
        both_strands: bool = False,
        reduce: str | None = None,
        alphabet: str | None = None,
    ) -> None:
        self.gaps = gaps
        self.value = value
        self.min_count = min_count
        self.both_strands = both_strands
        self.reduce = reduce
        self.alphabet = alphabet


class Positions(KGrams):
    """The letter at each position, one-hot: `G@31`. Columns are ordered by position, then by letter.

    The parameters are those of `KGrams`.
    """

    k, gaps, bin, value, both_strands = 1, 0, 1, "presence", False

    def __init__(
        self,
        anchor: str = "start",
        *,
        min_count: int = 1,
        reduce: str | None = None,
        alphabet: str | None = None,
    ) -> None:
        self.anchor = anchor
        self.min_count = min_count
        self.reduce = reduce
        self.alphabet = alphabet
