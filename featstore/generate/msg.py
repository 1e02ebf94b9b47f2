"""Mutated Subsequence Generation (Wan, Ruiz and Beck 2014)."""

from copy import copy
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
import pyarrow as pa
import scipy.sparse as sp
from sklearn.utils.validation import check_is_fitted

from featstore.core.errors import FeatstoreError
from featstore.core.execute import locally, run
from featstore.core.matrix import row_slices, stacked
from featstore.core.presence import Presence
from featstore.generate import inputs, masks
from featstore.generate.base import PatternGenerator
from featstore.generate.index import Index
from featstore.generate.joins import Joins, Unions, class_counts, gini
from featstore.generate.kgrams import KGrams, Lengths
from featstore.generate.patterns import Patterns
from featstore.generate.scan import Scan, reverse_complement
from featstore.generate.vocabulary import Vocabulary, distinct

MOST_MUTATIONS, MOST_SEEDS = 6, 10_000
_CELLS = 1 << 18  # of k-grams that are united at once, so that the result stays in the cache


class _Features(NamedTuple):
    masks: np.ndarray
    categories: np.ndarray
    gini: np.ndarray
    counts: np.ndarray


class MSG(PatternGenerator):
    """K-grams, joined into patterns such as `AC[CT]A` wherever that separates the classes better.

    Columns are ordered by length and then by name. `transform` returns a sparse array of booleans.

    Parameters
    ----------
    k : a length, or an inclusive range.
    separation : a k-gram belongs to the class with the highest `fraction` of sequences that hold it, or
        with the highest `count`, as in the paper.
    min_count : drop the k-grams in fewer training sequences before pairing. Long k-grams need it: more
        than 5 million k-grams or 10 million candidate pairs are refused.
    mutations : how many positions of a feature may vary. The paper's method is 1. Each further one adds
        features, by joining the one-letter variants of the best `seeds` features of the round before.
    both_strands, reduce, alphabet : as in `KGrams`.

    Attributes
    ----------
    classes_ : the labels, sorted.
    category_, gini_ : for each column, its place in `classes_` and its Gini index on the training set.
    kgrams_, members_ : the `KGrams` that the columns are made of, and columns x those k-grams.

    >>> MSG(k=4).fit(["ACCAG", "ACTAG", "CACTG", "GCTAA"], [1, 1, 0, 0]).get_feature_names_out().tolist()
    ['ACTG', 'AC[CT]A', 'CACT', 'CTAA', 'C[CT]AG', 'GCTA']
    """

    from_labels = True

    def __init__(
        self,
        k: Lengths = (1, 5),
        *,
        separation: str = "fraction",
        min_count: int = 1,
        mutations: int = 1,
        seeds: int = 100,
        both_strands: bool = False,
        reduce: str | None = None,
        alphabet: str | None = None,
    ) -> None:
        self.k = k
        self.separation = separation
        self.min_count = min_count
        self.mutations = mutations
        self.seeds = seeds
        self.both_strands = both_strands
        self.reduce = reduce
        self.alphabet = alphabet

    def fit(self, X: Any, y: Any = None) -> Self:
        self.fit_presence(X, y)
        return self

    def fit_presence(self, X: Any, y: Any) -> Presence:
        """Fit, and give each column's class counts without building the matrix."""
        self._validate_params()
        sequences = inputs.training(X)
        classes, labels = inputs.classes(y, len(sequences))
        if len(classes) < 2:
            raise FeatstoreError(f"MSG needs two classes or more, but every label is {str(classes[0])!r}.")
        kgrams = self._kgrams()
        kgrams._find_kgrams(sequences)
        vocabulary, _ = kgrams._vocabulary()
        scan = vocabulary.scan
        if len(scan.groups) > masks.MOST_LETTERS:
            raise FeatstoreError(f"MSG takes at most {masks.MOST_LETTERS} letters. Group some with reduce.")
        index, numbers, counts = kgrams._count_kgrams(sequences, labels)

        rounds = [self._join_kgrams(scan, index, kgrams.keys_, numbers, counts)]
        for varying in range(1, self.mutations):
            rounds.append(self._join_variants(vocabulary, index, self._seeds(rounds[-1], varying)))
        found = _distinct(scan, rounds) if len(rounds) > 1 else rounds[0]

        self.classes_, self.alphabet_ = classes, kgrams.alphabet_
        self.masks_, self.category_, self.gini_ = found.masks, found.categories, found.gini
        features, keys = masks.spelled_out(scan, found.masks)
        # With several mutations, a feature also allows k-grams that no training sequence holds.
        kgrams.keys_ = distinct(scan, [keys])
        self.kgrams_ = kgrams
        self.members_ = masks.membership(Vocabulary(scan, kgrams.keys_), features, keys, len(found.masks))
        return self._presence(
            sequences, found.counts, index, lambda columns: _members(vocabulary, found.masks[columns])
        )

    def transform(self, X: Any) -> sp.csr_array:
        """Sequences x features."""
        check_is_fitted(self)
        kgrams = self.kgrams_.transform(X)
        parts = row_slices(kgrams, max(_CELLS, 8 * sum(self.members_.shape)))
        with locally():
            return stacked(list(run(partial(_united, self.members_), parts)))

    def keep(self, columns: Any) -> Self:
        check_is_fitted(self)
        kept, columns = copy(self), inputs.positions(columns)
        kept.masks_, kept.category_, kept.gini_ = (
            a[columns] for a in (self.masks_, self.category_, self.gini_)
        )
        members = self.members_[columns]
        used = np.unique(members.indices)
        kept.kgrams_, kept.members_ = self.kgrams_.keep(used), members[:, used]
        return kept

    def describe(self) -> pl.DataFrame:
        """A row for each column: `feature`, `length`, `category`, `gini`, and the `kgrams` that it joins."""
        check_is_fitted(self)
        joined = self.kgrams_._names().gather(self.members_.indices).to_arrow()
        return pl.DataFrame(
            {
                "feature": self._names(),
                "length": np.count_nonzero(self.masks_, axis=1),
                "category": self.classes_[self.category_],
                "gini": self.gini_,
                "kgrams": pl.Series(pa.LargeListArray.from_arrays(self.members_.indptr, joined)),
            }
        )

    @property
    def _n_features_out(self) -> int:
        return len(self.masks_)

    def _kgrams(self) -> KGrams:
        shared = ("k", "min_count", "both_strands", "reduce", "alphabet")
        return KGrams(**{name: getattr(self, name) for name in shared})

    def _validate_params(self) -> None:
        inputs.one_of("separation", self.separation, ("fraction", "count"))
        inputs.whole("mutations", self.mutations, 1, MOST_MUTATIONS)
        inputs.whole("seeds", self.seeds, 1, MOST_SEEDS)
        self._kgrams()._validate_params()

    def _joins(self, scan: Scan, index: Index, kgrams: pl.DataFrame, counts: np.ndarray) -> Joins:
        return Joins(index, kgrams, counts, self.separation, scan.bits, len(scan.groups))

    def _join_kgrams(
        self, scan: Scan, index: Index, keys: np.ndarray, numbers: np.ndarray, counts: np.ndarray
    ) -> _Features:
        """The paper's features: the unions, and the k-grams that took part in none."""
        shapes, _, codes = scan.split(keys)
        rows = np.arange(len(keys))
        if scan.both_strands:  # Either spelling of a k-gram may be one letter away from another.
            reverse = reverse_complement(codes, scan.widths[shapes])
            rows, codes = np.r_[rows, rows[reverse != codes]], np.r_[codes, reverse[reverse != codes]]
        lengths = scan.lengths[shapes[rows]].astype(np.int8)
        kgrams = pl.DataFrame({"kgram": numbers[rows], "family": lengths, "length": lengths, "code": codes})
        joins = self._joins(scan, index, kgrams, counts[rows])
        unions, joined = joins.unions()
        plain = masks.of_codes(scan, codes, lengths)
        alone = np.flatnonzero(np.bincount(rows[joined], minlength=len(keys)) == 0)
        unjoined = _features(joins, plain[alone], alone, joins.scores[alone])
        return _distinct(scan, [unjoined, _mutated(joins, unions, plain, -1 - unions.positions)])

    def _seeds(self, features: _Features, varying: int) -> np.ndarray:
        rows = np.flatnonzero(np.count_nonzero(np.bitwise_count(features.masks) > 1, axis=1) == varying)
        return features.masks[rows[np.argsort(features.gini[rows], kind="stable")[: self.seeds]]]

    def _join_variants(self, vocabulary: Vocabulary, index: Index, seeds: np.ndarray) -> _Features:
        """The same joins, with a seed's variants at one position as a family of one-letter k-grams."""
        scan = vocabulary.scan
        varied, positions = masks.variants(scan, seeds)
        index = index.unions(_members(vocabulary, varied))
        counts = index.class_counts()
        rows = np.flatnonzero(counts.sum(axis=1) >= self.min_count)
        families, letters = np.divmod(rows, len(scan.groups))
        kgrams = pl.DataFrame(
            {"kgram": rows, "family": families, "length": np.ones_like(rows), "code": letters}
        )
        joins = self._joins(scan, index, kgrams, counts[rows])
        unions, _ = joins.unions()
        return _distinct(scan, [_mutated(joins, unions, varied[rows], positions[rows][unions.first])])

    def _patterns(self) -> Patterns:
        return masks.patterns(self.kgrams_._scan(), self.masks_)

    def _names(self) -> pl.Series:
        return self._patterns().names(self.both_strands)

    def _hits(self, sequence: str) -> pl.DataFrame:
        hits = self.kgrams_._hits(sequence)
        columns, rows = self.members_.tocsc()[:, hits["column"].to_numpy()].nonzero()
        return hits[rows].with_columns(column=columns)


def _united(members: sp.csr_array, kgrams: sp.csr_array) -> sp.csr_array:
    """Multiplied this way round, the conversion back to rows also sorts their indices."""
    return (members @ kgrams.T).T.tocsr()


def _members(vocabulary: Vocabulary, patterns: np.ndarray) -> sp.csr_array:
    return masks.membership(vocabulary, *masks.spelled_out(vocabulary.scan, patterns), len(patterns))


def _features(joins: Joins, patterns: np.ndarray, kgrams: np.ndarray, scores: np.ndarray) -> _Features:
    """`kgrams` has one of each feature's k-grams."""
    return _Features(
        patterns, joins.categories[kgrams], gini(scores, joins.index.totals.sum()), class_counts(scores)
    )


def _mutated(joins: Joins, unions: Unions, plain: np.ndarray, positions: np.ndarray) -> _Features:
    """Each union as its first k-gram's masks, with its letters at that position."""
    patterns = plain.take(unions.first, 0)
    patterns[np.arange(len(patterns)), positions] = unions.letters
    return _features(joins, patterns, unions.first, unions.scores)


def _distinct(scan: Scan, parts: list[_Features]) -> _Features:
    """Each feature once, ordered by length and then by name."""
    patterns, *scores = map(np.concatenate, zip(*parts, strict=True))
    patterns = masks.oriented(scan, patterns)
    order = masks.in_order(scan, patterns)
    return _Features(*(column.take(order, 0) for column in (patterns, *scores)))
