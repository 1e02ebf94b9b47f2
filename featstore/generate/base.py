"""What all generators of letter patterns share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from typing import Any, ClassVar

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from featstore.core import alphabets
from featstore.core.presence import Presence
from featstore.core.sequences import Sequences, as_sequences
from featstore.generate.index import Index
from featstore.generate.patterns import Patterns


class SequenceGenerator(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """A transformer that takes one string for each sample."""

    from_labels = False  # whether the features are built from the labels
    alphabet_: str
    _parameter_constraints: ClassVar[dict[str, Any]] = {}  # `_validate_params` words its own refusals.

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        tags.target_tags.required = self.from_labels
        tags.transformer_tags.preserves_dtype = []
        return tags


class PatternGenerator(SequenceGenerator, ABC, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """A column for each pattern of letters."""

    def __init_subclass__(cls, **options: Any) -> None:
        """As with `CountVectorizer`, the output stays sparse whatever `set_config` asks for."""
        super().__init_subclass__(auto_wrap_output_keys=None, **options)

    @abstractmethod
    def _patterns(self) -> Patterns:
        """Each column's pattern."""

    @abstractmethod
    def _names(self) -> pl.Series:
        """Each column's name."""

    @abstractmethod
    def _hits(self, sequence: str) -> pl.DataFrame:
        """The `column`, `start` and `end` of each match."""

    @abstractmethod
    def keep(self, columns: Any) -> "PatternGenerator":
        """A fitted copy that generates only these columns, in this order."""

    def fit_transform(self, X: Any, y: Any = None, **params: Any) -> Any:
        """Fit, then transform, converting the input only once."""
        return super().fit_transform(as_sequences(X), y, **params)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The columns' names. `describe()` has them too, without a Python string for each."""
        check_is_fitted(self)
        return self._names().to_numpy()

    def motifs(self) -> dict[str, np.ndarray]:
        """Each column as width x letters probabilities."""
        check_is_fitted(self)
        letters = alphabets.named(self.alphabet_).letters
        return dict(zip(self._names(), self._patterns().motifs(letters), strict=True))

    def matches(self, sequence: str) -> pl.DataFrame:
        """Every match in one sequence: `feature`, `start`, `end` (0-based, half-open), `strand`, `text`."""
        check_is_fitted(self)
        # A byte for each character, so that positions are the caller's.
        hits = self._hits(sequence.encode("ascii", "replace").decode()).sort("start", "column")
        columns, numbers = np.unique(hits["column"], return_inverse=True)
        matched = self.keep(columns)
        texts = pl.Series(
            [sequence[start:end] for start, end in hits["start", "end"].rows()], dtype=pl.String
        )
        read = texts.str.to_uppercase().str.replace_all("U", "T" if self.alphabet_ == "dna" else "U")
        patterns = matched._patterns().forward().gather(numbers)
        forward = pl.select(pl.lit(read).str.contains(pl.lit(patterns))).to_series()
        return pl.DataFrame(
            {
                "feature": matched._names().gather(numbers),
                "start": hits["start"],
                "end": hits["end"],
                "strand": pl.Series(["-", "+"]).gather(forward.cast(pl.UInt8)),
                "text": texts,
            }
        )

    def _presence(
        self, sequences: Sequences, counts: np.ndarray, index: Index, members: Callable[[np.ndarray], Any]
    ) -> Presence:
        """`members` gives columns x the index's k-grams."""
        fitted = copy(self)  # A later fit must not change what was counted.
        return Presence(
            len(sequences),
            counts.astype(np.int64),
            bits=lambda columns: index.bits(members(columns)),
            take=lambda columns: fitted.keep(columns).transform(sequences),
        )
