"""The default features of sequences: a few dozen named columns, most of them the score of a whole block."""

from contextlib import suppress
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
import pyarrow as pa
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import check_is_fitted

from featstore.core import alphabets
from featstore.core.blocks import Block
from featstore.core.errors import FeatstoreError, some
from featstore.core.execute import locally, run
from featstore.core.folds import stratified
from featstore.core.sequences import Sequences, as_sequences, buffers, in_memory
from featstore.generate import inputs
from featstore.generate.base import SequenceGenerator
from featstore.generate.blocks import MANY, fit_blocks
from featstore.generate.composition import Composition
from featstore.generate.matrices import MATCHES, MOST_MATRICES, WeightMatrices
from featstore.generate.ridge import KGramBlock, memberships
from featstore.generate.sample import evenly, pieces, subset
from featstore.generate.strands import strand_matters

_MOST_LETTERS = 10_000_000  # that blocks and matrices learn from; a block takes up to 150 bytes a letter
_MOST_WEIGHTS = 200_000_000  # letters x classes, since a block can have a k-gram for each letter
MOST_CLASSES = 500
_PIECE = 500_000  # letters that are scored at once
_FOLDS = 5
_HEAVIEST = 25  # k-grams that `describe` lists for a block
_MATCHED = 5  # of those, that `matches` looks for


class SequenceProfile(SequenceGenerator):
    """Block scores, weight matrix scores and composition, as the input of any classifier.

    A block is a family of k-grams, or a set of weight matrices, that is reduced to one score for each class
    (with two, only for the class that its heaviest k-grams speak for). `fit_transform` scores each sequence
    without its own fold's labels, so it differs from `fit` and then `transform`, and is what a classifier
    should learn from.

    Parameters
    ----------
    matrices : the most weight matrices that get a column of their own.
    alphabet : `dna`, `protein` or any letters. By default the training sequences decide.
    random_state : seeds the folds and the order of learning.

    Attributes
    ----------
    stranded_ : whether a k-gram and its reverse complement are kept apart. Always true but for DNA.
    located_ : whether the places of k-grams improved the out-of-fold scores.
    """

    from_labels = True
    _parameter_constraints: ClassVar[dict] = {
        "matrices": [Interval(Integral, 0, MOST_MATRICES, closed="both")],
        "alphabet": [str, None],
        "random_state": [Interval(Integral, 0, None, closed="left")],
    }

    def __init__(self, matrices: int = 8, *, alphabet: str | None = None, random_state: int = 0) -> None:
        self.matrices = matrices
        self.alphabet = alphabet
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        self._learn(inputs.training(X), y, groups)
        return self

    def fit_transform(self, X: Any, y: Any = None, groups: Any = None) -> np.ndarray:
        """Out-of-fold values. The sequences of a group share a fold."""
        sequences = inputs.training(X)
        rows, learnt = self._learn(sequences, y, groups)
        values = np.empty((len(sequences), learnt.shape[1]), np.float32)
        values[rows] = learnt
        rest = np.setdiff1d(np.arange(len(sequences)), rows, assume_unique=True)
        if len(rest):
            values[rest] = self.transform(subset(sequences, rest))
        return values

    def transform(self, X: Any) -> np.ndarray:
        """Sequences x columns."""
        check_is_fitted(self)
        sequences = inputs.like_training(as_sequences(X), self.alphabet_, self.resemblance_)
        parts = run(partial(SequenceProfile._values, self), sequences.blocks, "Scoring sequences")
        return np.concatenate([np.empty((0, len(self.ranks_)), np.float32), *parts])

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        blocks = [name + suffix for name in self.blocks_ for suffix in self._suffixes()]
        shares = [] if self.composition_ is None else self.composition_.names()
        return np.array([*blocks, *self.motifs(), *shares], object)

    def describe(self) -> pl.DataFrame:
        """A row for each column, with its `kind`: `block`, `matrix` or `composition`.

        `rank` orders the columns by how well each alone separates the training classes. A block lists its
        heaviest `kgrams` and their `weights`; a positive weight speaks for the class in `category`.
        """
        names = self.get_feature_names_out()
        rows: list[tuple] = [
            ("block", category, kgrams, [self.sign_ * weight for weight in weights])
            for block in self.blocks_.values()
            for output, category in enumerate(self._categories())
            for kgrams, weights in [block.heaviest(output, _HEAVIEST)]
        ]
        if self.matrices_ is not None:
            rows += [("matrix", category, None, None) for category in self.matrices_.describe()["category"]]
        rows += [("composition", None, None, None)] * (len(names) - len(rows))
        types = pl.String(), pl.Series(self.classes_).dtype, pl.List(str), pl.List(float)
        schema = dict(zip(["kind", "category", "kgrams", "weights"], types, strict=True))
        table = pl.DataFrame(rows, schema, orient="row")
        return pl.DataFrame({"feature": names.tolist(), "rank": self.ranks_}).hstack(table)

    def motifs(self) -> dict[str, np.ndarray]:
        """The weight matrices, best first, as width x letters probabilities."""
        check_is_fitted(self)
        return {} if self.matrices_ is None else self.matrices_.motifs()

    def matches(self, sequence: str) -> pl.DataFrame:
        """Where the weight matrices match, then each block's heaviest k-grams, with their `weight`."""
        check_is_fitted(self)
        found = [] if self.matrices_ is None else [self.matrices_.matches(sequence)]
        found += [
            block.matches(sequence, output, _MATCHED).with_columns(
                feature=pl.lit(name + suffix), kgram="feature", weight=self.sign_ * pl.col("weight")
            )
            for name, block in self.blocks_.items()
            if isinstance(block, KGramBlock)
            for output, suffix in enumerate(self._suffixes())
        ]
        empty = pl.DataFrame(schema={**MATCHES, "kgram": str, "weight": float})
        return pl.concat([empty, *found], how="diagonal_relaxed")

    def _categories(self) -> list[Any]:
        """The classes that a block has a score for."""
        classes = self.classes_.tolist()
        return classes if len(classes) > 2 else [classes[self.sign_ > 0]]

    def _suffixes(self) -> list[str]:
        return [""] if len(self.classes_) == 2 else [f" for {category}" for category in self.classes_]

    def _learn(self, sequences: Sequences, y: Any, groups: Any) -> tuple[np.ndarray, np.ndarray]:
        """Returns the rows that were learnt from, and their out-of-fold values."""
        self._validate_params()
        self.classes_, labels = inputs.classes(y, len(sequences))
        if len(self.classes_) < 2:
            raise FeatstoreError(f"A profile needs two classes, but the only label is {some(self.classes_)}.")
        if len(self.classes_) > MOST_CLASSES:
            raise FeatstoreError(
                f"There are {len(self.classes_):,} classes, and a profile takes at most {MOST_CLASSES}. "
                "Check the labels, merge classes, or name other features, such as kgrams."
            )
        alphabet = self.alphabet or sequences.alphabet or inputs.survey(sequences)[0]
        self.alphabet_ = alphabets.named(alphabet).name
        self.resemblance_ = inputs.resemblance(sequences)
        groups = None if groups is None else np.asarray(groups)
        most = min(_MOST_LETTERS, _MOST_WEIGHTS // len(self.classes_))
        rows = evenly(sequences, labels, most, self.random_state, groups)
        array, labels = subset(sequences, rows).to_arrow(), labels[rows]
        with locally():
            values = self._cross_fit(array, labels, None if groups is None else groups[rows])
        self.ranks_ = np.argsort(np.argsort(-_separation(values, labels), kind="stable")) + 1
        return rows, values

    def _cross_fit(self, array: pa.LargeStringArray, labels: np.ndarray, groups: Any) -> np.ndarray:
        sample, lengths = in_memory(array, self.alphabet_), np.diff(buffers(array)[1])
        seed = self.random_state
        splits = stratified(labels, groups, _FOLDS, seed)
        self.stranded_ = self.alphabet_ != "dna" or strand_matters(sample, labels, groups, seed)
        self.blocks_, columns, self.located_ = fit_blocks(
            sample, lengths, memberships(labels), splits, self.stranded_, seed
        )
        heaviest = next(iter(self.blocks_.values())).heaviest(0, _HEAVIEST)[1]
        self.sign_ = -1 if len(self.classes_) == 2 and sum(heaviest) < 0 else 1
        columns = [self.sign_ * scores for scores in columns]
        self.limits_ = np.quantile(np.hstack(columns), [0, 1], axis=0)
        self.matrices_: WeightMatrices | None = None
        self.composition_: Composition | None = None
        if self.matrices:
            grown = WeightMatrices(self.matrices, both_strands=not self.stranded_, random_state=seed)
            with suppress(FeatstoreError):  # No sequence is as long as a seed.
                if grown.fit(sample, self.classes_[labels]).significant_:
                    self.matrices_ = grown.keep(grown.columns_[::2])
                    columns.append(grown.held_out_scores(array, self.classes_[labels], splits))
        if len(array) >= MANY:
            self.composition_ = Composition(self.alphabet_, not self.stranded_, bool(np.ptp(lengths))).fit()
            columns.append(self.composition_.transform(array))
        return np.hstack(columns, dtype=np.float32)

    def _values(self, block: Block[pa.LargeStringArray]) -> np.ndarray:
        return np.concatenate([self._columns(array) for array in pieces(block, _PIECE)])

    def _columns(self, array: pa.LargeStringArray) -> np.ndarray:
        # A copy of a training sequence scores far beyond anything that the classifier has seen.
        scores = self.sign_ * np.hstack([one.transform(array) for one in self.blocks_.values()])
        scores = scores.clip(*self.limits_)
        rest = [step.transform(array) for step in (self.matrices_, self.composition_) if step is not None]
        return np.hstack([scores, *rest], dtype=np.float32)


def _separation(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The share of each column's variance that lies between the classes."""
    centred = values - values.mean(axis=0, dtype=float)
    between = sum(centred[labels == one].sum(axis=0) ** 2 / n for one, n in enumerate(np.bincount(labels)))
    return between / np.maximum((centred**2).sum(axis=0), 1e-12)
