"""Several generators' features side by side: the step `a+b`."""

from collections import Counter
from copy import copy
from functools import partial
from typing import Any, Self

import numpy as np
import polars as pl
import scipy.sparse as sp
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils import Tags, get_tags

from featstore.core.blocks import Block
from featstore.core.execute import run
from featstore.core.matrix import Values, stacked
from featstore.core.presence import Presence
from featstore.core.scratch import Kept, Scratch
from featstore.core.sequences import Sequences, as_sequences
from featstore.recipes.calls import as_values, call, for_step, takes_groups, transformed


def cross_fits(generator: Any) -> bool:
    """Whether the training samples get out-of-fold values, which `transform` cannot repeat."""
    if isinstance(generator, Union):
        return any(cross_fits(part) for _, part in generator.parts)
    return takes_groups(generator.fit_transform)


def _beside(outputs: list[Values]) -> Values:
    return stacked([*map(sp.csr_array, outputs)] if any(map(sp.issparse, outputs)) else outputs, axis=1)


def _pack(union: "Union", scratch: Scratch, block: Block[Any]) -> Kept:
    rows, columns = union.transform(block.read()).nonzero()
    bits = np.zeros((len(union.columns_), -(-len(block) // 64)), np.uint64)
    np.bitwise_or.at(bits, (columns, rows // 64), np.uint64(1) << (rows % 64).astype(np.uint64))
    return scratch.keep(bits)


def _unpack(kept: Kept, scratch: Scratch) -> np.ndarray:
    """Holding `scratch` keeps its files."""
    return kept.read()[0]


def _bits(union: "Union", sequences: Sequences) -> list[Block[np.ndarray]]:
    """Built afresh, since each part's own bits have the samples in an order of its own."""
    scratch = Scratch(len(union.columns_) * len(sequences) // 8)
    packed = run(partial(_pack, union, scratch), sequences.blocks, "Uniting features")
    return [
        Block(block.start, block.stop, partial(_unpack, kept, scratch))
        for block, kept in zip(sequences.blocks, packed, strict=True)
    ]


class Union(TransformerMixin, BaseEstimator):
    """`parts` are (name, generator) pairs. A feature that several of them make is called `name:feature`."""

    def __init__(self, parts: list[tuple[str, Any]]) -> None:
        self.parts = parts

    @property
    def from_labels(self) -> bool:
        return any(getattr(part, "from_labels", False) for _, part in self.parts)

    @property
    def alphabet_(self) -> str:
        return self.parts_[0].alphabet_

    def _each(self, method: str, X: Any, y: Any, groups: np.ndarray | None) -> list[Any]:
        X = as_sequences(X)
        parts = [clone(part) for _, part in self.parts]
        results = [call(getattr(part, method), for_step(part, X), y, groups) for part in parts]
        self._adopt(parts)
        return results

    def _adopt(self, parts: list[Any]) -> None:
        names = [part.get_feature_names_out().tolist() for part in parts]
        uses = Counter(name for own in names for name in own)
        self.parts_ = parts
        self.names_ = np.array(
            [
                name if uses[name] == 1 else f"{prefix}:{name}"
                for (prefix, _), own in zip(self.parts, names, strict=True)
                for name in own
            ],
            str,
        )
        self.starts_ = np.cumsum([0, *map(len, names)])
        self.columns_ = np.arange(len(self.names_))

    def fit(self, X: Any, y: Any = None, groups: np.ndarray | None = None) -> Self:
        self._each("fit", X, y, groups)
        return self

    def fit_transform(self, X: Any, y: Any = None, groups: np.ndarray | None = None) -> Values:
        return _beside([as_values(output) for output in self._each("fit_transform", X, y, groups)])

    def fit_presence(self, X: Any, y: Any) -> Presence | None:
        sequences, parts, counts = as_sequences(X), [clone(part) for _, part in self.parts], []
        if not all(hasattr(part, "fit_presence") for part in parts):
            return None
        for part in parts:
            if (presence := part.fit_presence(sequences, y)) is None:
                return None
            counts.append(presence.counts)
        self._adopt(parts)
        fitted = copy(self)
        return Presence(
            len(sequences),
            np.concatenate(counts),
            bits=lambda columns: _bits(fitted.keep(columns), sequences),
            take=lambda columns: fitted.keep(columns).transform(sequences),
        )

    def transform(self, X: Any) -> Values:
        values = _beside([transformed(part, X) for part in self.parts_])
        in_order = np.array_equal(self.columns_, np.arange(values.shape[1]))
        return values if in_order else values[:, self.columns_]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return self.names_[self.columns_].astype(object)

    def keep(self, columns: np.ndarray) -> Self:
        wanted = self.columns_[columns]
        kept, made = copy(self), []
        kept.parts_ = []
        for part, start, stop in zip(self.parts_, self.starts_, self.starts_[1:], strict=False):
            own = np.arange(start, stop)
            if hasattr(part, "keep"):
                own = np.intersect1d(own, wanted)
                part = part.keep(own - start)
            kept.parts_.append(part)
            made.append(own)
        kept.starts_ = np.cumsum([0, *map(len, made)])
        kept.names_ = self.names_[np.concatenate(made)]
        kept.columns_ = np.searchsorted(np.concatenate(made), wanted)
        return kept

    def _renames(self, method: str) -> list[tuple[Any, dict[str, str]]]:
        """Each part that has this method, with the output name of each of its features that is output."""
        output = set(self.get_feature_names_out())
        renames = []
        for part, start in zip(self.parts_, self.starts_, strict=False):
            pairs = zip(part.get_feature_names_out(), self.names_[start:].tolist(), strict=False)
            if hasattr(part, method):
                renames.append((part, {own: name for own, name in pairs if name in output}))
        return renames

    def _gather(self, method: str, *arguments: Any) -> pl.DataFrame:
        frames = [
            getattr(part, method)(*arguments).with_columns(
                pl.col("feature").replace_strict(names, default=None, return_dtype=pl.String)
            )
            for part, names in self._renames(method)
        ]
        return pl.concat(frames, how="diagonal_relaxed").drop_nulls("feature")

    def describe(self) -> pl.DataFrame:
        features = pl.DataFrame({"feature": self.names_[self.columns_]})
        return features.join(self._gather("describe"), on="feature", how="left", maintain_order="left")

    def matches(self, sequence: str) -> pl.DataFrame:
        return self._gather("matches", sequence).sort("start", maintain_order=True)

    def motifs(self) -> dict[str, np.ndarray]:
        return {
            names[own]: motif
            for part, names in self._renames("motifs")
            for own, motif in part.motifs().items()
            if own in names
        }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        tags.target_tags.required = any(get_tags(part).target_tags.required for _, part in self.parts)
        return tags
