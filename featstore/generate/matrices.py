"""Position weight matrices as features: how well each matches a sequence, and where."""

from copy import copy
from dataclasses import replace
from functools import partial
from numbers import Integral
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
import pyarrow as pa
from sklearn.base import clone
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from featstore.core import alphabets
from featstore.core.blocks import Block
from featstore.core.errors import FeatstoreError, some
from featstore.core.execute import locally, run
from featstore.core.folds import Split
from featstore.core.sequences import Sequences, as_sequences
from featstore.generate import inputs
from featstore.generate.base import SequenceGenerator
from featstore.generate.discovery import Search, consensus, estimated, log_odds, scan, stacked
from featstore.generate.kgrams import KGrams
from featstore.generate.msg import MSG
from featstore.generate.sample import evenly, subset
from featstore.generate.sites import Coded, Sites, best_sites, letter_sums
from featstore.read.motifs import is_one_stranded, motif_text, read_motifs

MATCHES = {"feature": str, "start": int, "end": int, "strand": str, "text": str}
MOST_MATRICES, MOST_WIDTH = 500, 64  # that may be grown
_MOST_LETTERS = 3_000_000  # that the matrices are grown from
_FILE_THRESHOLD = 0.6  # the share of its highest score from which a file's matrix counts as matching


class WeightMatrices(SequenceGenerator):
    """Two columns for each position weight matrix: the score of its best match, and that match's place.

    Matrices are grown from the labels, best first, and named by their consensus; or they are read from a
    file. The score is the log odds in bits against the training sequences' letter frequencies. The column
    `NAME@place` is where the match starts, from 0. If no window scores above 0, they are 0 and -1.

    Parameters
    ----------
    n : the most matrices to grow. Fewer come out when the rest would be noise or repeat a better one.
        If all would be noise, the best one is kept.
    width : the most columns of a grown matrix.
    seeds : `kgrams`, `msg`, or a `KGrams` or `MSG` estimator. Its most enriched features start the matrices.
    file : a MEME or JASPAR file, all of whose matrices are used in place of grown ones.
    text : that file's content, used in its place. A store fills it in, so that it never needs the file again.
    both_strands : match the reverse complement too. By default true for DNA, unless the file says otherwise.
    alphabet : `dna`, `protein` or any letters. By default the training sequences decide.
    random_state : picks the sequences to grow from, when there are over three million letters.

    Attributes
    ----------
    significant_ : whether the seeds were more enriched than random labels would make them.

    >>> flanks = ["".join(letters) for letters in np.random.default_rng(0).choice([*"ACGT"], (100, 30))]
    >>> sequences = [one[:15] + "GATAAG" + one[21:] for one in flanks[:50]] + flanks[50:]
    >>> WeightMatrices(n=1).fit(sequences, [1] * 50 + [0] * 50).get_feature_names_out().tolist()
    ['GATAAG', 'GATAAG@place']
    """

    _parameter_constraints: ClassVar[dict] = {
        "n": [Interval(Integral, 1, MOST_MATRICES, closed="both")],
        "width": [Interval(Integral, 2, MOST_WIDTH, closed="both")],
        "seeds": [StrOptions({"kgrams", "msg"}), HasMethods("fit_presence")],
        "file": [str, PathLike, None],
        "text": [str, None],
        "both_strands": ["boolean", None],
        "alphabet": [str, None],
        "random_state": [Interval(Integral, 0, None, closed="left")],
    }

    def __init__(
        self,
        n: int = 10,
        *,
        width: int = 16,
        seeds: Any = "kgrams",
        file: str | PathLike | None = None,
        text: str | None = None,
        both_strands: bool | None = None,
        alphabet: str | None = None,
        random_state: int = 0,
    ) -> None:
        self.n = n
        self.width = width
        self.seeds = seeds
        self.file = file
        self.text = text
        self.both_strands = both_strands
        self.alphabet = alphabet
        self.random_state = random_state

    @property
    def from_labels(self) -> bool:  # type: ignore[override]
        return self.file is None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Grow the matrices. With a `file`, `y` is not used."""
        self._validate_params()
        sequences = inputs.training(X)
        classes, labels = inputs.classes(y if self.from_labels else np.zeros(len(sequences)), len(sequences))
        alphabet = alphabets.named(self.alphabet or sequences.alphabet or inputs.survey(sequences)[0])
        self.alphabet_, self.resemblance_ = alphabet.name, inputs.resemblance(sequences)
        text = "" if self.file is None else self.text or motif_text(self.file)
        usual = alphabet is alphabets.DNA and not is_one_stranded(text)
        self.both_strands_ = usual if self.both_strands is None else self.both_strands
        if self.both_strands_ and alphabet is not alphabets.DNA:
            raise FeatstoreError("Only DNA or RNA has two strands. Drop both_strands.")
        rows = evenly(sequences, labels, _MOST_LETTERS, self.random_state)
        sample = Coded.of(subset(sequences, rows).to_arrow(), alphabet)
        counts = np.bincount(sample.codes, minlength=sample.size)[: sample.size] + 1
        counts = counts + counts[::-1] if self.both_strands_ else counts
        self.background_ = counts / counts.sum()
        if self.file is None:
            self._grow(sample, classes, labels[rows])
        else:
            self._read(self.file, text)
        self.columns_ = np.arange(2 * len(self.names_))
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Sequences x columns."""
        parts = run(partial(WeightMatrices._values, self), self._checked(X).blocks, "Matching matrices")
        return np.concatenate([np.empty((0, len(self.columns_)), np.float32), *parts])

    def held_out_scores(self, array: pa.LargeStringArray, y: np.ndarray, splits: list[Split]) -> np.ndarray:
        """The training sequences' scores, with the sites of each one's fold taken out of the matrices."""
        sequences = Coded.of(array, alphabets.named(self.alphabet_))
        sites = self._sites(sequences, range(len(self.names_)))
        taken = (y[:, None] == self.categories_) & (sites.scores >= self.thresholds_ - 1e-3)
        used = (np.arange(self.widths_.max()) < self.widths_[:, None])[..., None]

        def weights(rows: Any) -> np.ndarray:
            counts = letter_sums(sequences, sites, taken * np.isin(np.arange(len(y)), rows)[:, None])
            return log_odds(estimated(counts, self.background_), self.background_)

        rest = log_odds(self.matrices_, self.background_) - weights(np.arange(len(y)))
        scores = np.zeros_like(sites.scores)
        for train, test in splits:
            without = (rest + weights(train)) * used
            scores[test] = best_sites(sequences[test], without, self.both_strands_, self.widths_).scores
        return scores.clip(0)

    def keep(self, columns: Any) -> Self:
        """A fitted copy that generates only these columns, in this order."""
        check_is_fitted(self)
        kept = copy(self)
        kept.columns_ = self.columns_[np.asarray(columns, np.intp)]
        return kept

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        return np.array([self.names_[at // 2] + "@place" * (at % 2) for at in self.columns_.tolist()], object)

    def describe(self) -> pl.DataFrame:
        """A row for each column. `threshold` is the score from which `matches` reports a site."""
        names, numbers = self.get_feature_names_out(), self.columns_ // 2
        table = pl.DataFrame(
            {
                "feature": pl.Series(names.tolist(), dtype=pl.String),
                "kind": pl.Series(["matrix", "place"]).gather(self.columns_ % 2),
                "length": self.widths_[numbers],
                "threshold": self.thresholds_[numbers],
            }
        )
        if self.file is not None:
            return table
        return table.with_columns(category=self.categories_[numbers], enrichment=self.enrichments_[numbers])

    def motifs(self) -> dict[str, np.ndarray]:
        """The matrices in use, as width x letters probabilities."""
        check_is_fitted(self)
        numbers = dict.fromkeys(self.columns_ // 2)
        return {self.names_[m]: self.matrices_[m, : self.widths_[m]] for m in numbers}

    def matches(self, sequence: str) -> pl.DataFrame:
        """Every window that reaches a matrix's threshold, on its better strand.

        The columns are `feature`, `start`, `end` (0-based, half-open), `strand` and `text`.
        """
        # A byte for each character, so that positions are the caller's.
        [block] = self._checked([sequence.encode("ascii", "replace").decode()]).blocks
        whole, rows = Coded.of(block.read(), alphabets.named(self.alphabet_)), []
        for m in np.unique(self.columns_ // 2):
            width = int(self.widths_[m])
            starts = np.arange(max(len(sequence) - width + 1, 0))
            sites = self._sites(replace(whole, starts=starts, stops=starts + width), [m])
            for start in np.flatnonzero(sites.scores > max(self.thresholds_[m] - 1e-3, 0)).tolist():
                strand = "+-"[sites.reverse.item(start)]
                rows.append((self.names_[m], start, start + width, strand, sequence[start : start + width]))
        return pl.DataFrame(rows, MATCHES, orient="row").sort("start", maintain_order=True)

    def _seeder(self, sample: Coded) -> Any:
        """Seeds are as long as the sequences allow while a random one still occurs often enough to judge."""
        if not isinstance(self.seeds, str):
            seeder = clone(self.seeds).set_params(alphabet=self.alphabet_)
            if getattr(seeder, "value", "presence") != "presence" or getattr(seeder, "reduce", None):
                raise FeatstoreError(
                    "Seeds are present or absent, in the whole alphabet. Drop value and reduce."
                )
            return seeder
        longest = min(self.width, max(2, round(16 / np.log2(max(sample.size, 4)))))
        settings: dict[str, Any] = {"both_strands": self.both_strands_, "alphabet": self.alphabet_}
        if self.seeds == "kgrams":
            return KGrams((longest // 2 + 1, longest), **settings)
        return MSG(longest * 3 // 4, **settings)

    def _grow(self, sample: Coded, classes: np.ndarray, labels: np.ndarray) -> None:
        if len(classes) < 2:
            raise FeatstoreError(
                f"Growing matrices needs two classes, but the only label is {some(classes)}."
            )
        alphabet = alphabets.named(self.alphabet_)
        search = Search(sample, labels, alphabet, self.background_, self.width, self.both_strands_)
        with locally():
            found, self.significant_ = search.motifs(self._seeder(sample), self.n)
        named: dict[str, Any] = {}
        for motif in found:
            named.setdefault(consensus(motif.matrix, alphabet.letters), motif)
        self.names_, motifs = list(named), named.values()
        self.matrices_, self.widths_ = stacked([motif.matrix for motif in motifs])
        self.thresholds_ = np.array([motif.threshold for motif in motifs], float)
        self.enrichments_ = np.array([motif.enrichment for motif in motifs])
        self.categories_ = classes[[motif.category for motif in motifs]]

    def _read(self, file: str | PathLike, text: str) -> None:
        motifs = read_motifs(file, text)
        for name, matrix in motifs.items():
            if matrix.shape[1] != len(self.background_):
                raise FeatstoreError(
                    f"Motif {name!r} in {file} has {matrix.shape[1]} letters, but the sequences' alphabet "
                    f"{self.alphabet_!r} has {len(self.background_)}. Give motifs of the same alphabet."
                )
        self.names_ = list(motifs)
        self.matrices_, self.widths_ = stacked(list(motifs.values()))
        highest = [log_odds(matrix, self.background_).max(axis=1).sum() for matrix in motifs.values()]
        self.thresholds_ = _FILE_THRESHOLD * np.array(highest)

    def _checked(self, X: Any) -> Sequences:
        check_is_fitted(self)
        return inputs.like_training(as_sequences(X), self.alphabet_, self.resemblance_)

    def _sites(self, sequences: Coded, numbers: Any) -> Sites:
        matrices = [self.matrices_[m, : self.widths_[m]] for m in numbers]
        return scan(sequences, matrices, self.background_, self.both_strands_)

    def _values(self, block: Block[pa.LargeStringArray]) -> np.ndarray:
        numbers, which = np.unique(self.columns_ // 2, return_inverse=True)
        if not len(numbers):
            return np.empty((len(block), 0), np.float32)
        sites = self._sites(Coded.of(block.read(), alphabets.named(self.alphabet_)), numbers)
        places = np.where(sites.scores > 0, sites.starts, -1).astype(np.float32)
        return np.stack([np.maximum(sites.scores, 0), places], axis=2)[:, which, self.columns_ % 2]
