"""A stored dataset: samples with sequences, or with a matrix's values."""

from collections.abc import Iterator
from functools import cached_property, partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from featstore.core import parquet
from featstore.core.blocks import Block
from featstore.core.errors import FeatstoreError
from featstore.core.sequences import Sequences
from featstore.core.tiles import TiledMatrix
from featstore.store.expressions import evaluated, linked
from featstore.store.item import Rows


def _read_sequences(path: Path) -> pa.LargeStringArray:
    return parquet.read(path, ["sequence"])["sequence"].combine_chunks()


class Dataset(Rows):
    _names_file = "genes"

    @property
    def is_matrix(self) -> bool:
        return self.details["data"] == "matrix"

    @property
    def samples(self) -> pl.DataFrame:
        """`id`, `label` and the annotations."""
        return self.columns(*self.details["columns"])

    @property
    def genes(self) -> pl.DataFrame:
        """A matrix's features and their annotations."""
        return self._frame("genes").drop("position") if self.is_matrix else pl.DataFrame()

    @cached_property
    def data(self) -> Sequences | TiledMatrix:
        """The sequences or values, unread. Every featstore estimator streams over this."""
        if self.is_matrix:
            return self.matrix()
        stops = list(accumulate(self.details["parts"]))
        readers = (partial(_read_sequences, path) for path in self.stored.files("samples"))
        blocks = tuple(map(Block, [0, *stops], stops, readers))
        return Sequences(blocks, self.details["letters"], self.details["alphabet"])

    def where(self, condition: str) -> np.ndarray:
        """The mask of the samples that meet a SQL condition."""
        met = evaluated(self.stored.files("samples"), condition, "--fit-on")
        if met.dtype != pl.Boolean:
            raise FeatstoreError(
                f"--fit-on takes a condition, such as \"split = 'train'\", not {condition!r}."
            )
        if not met.any():
            raise FeatstoreError(f"No sample of {self.name} meets {condition!r}.")
        return met.fill_null(False).to_numpy()

    def groups(self, expression: str | None = None) -> np.ndarray | None:
        """Each sample's group. Samples are together if the stored groups or `expression` put them so."""
        expressions = dict.fromkeys(filter(None, [*self.details["groups"], expression]))
        columns = [evaluated(self.stored.files("samples"), each, "--groups") for each in expressions]
        return linked(columns) if columns else None

    def to_xy(self) -> tuple[Any, np.ndarray]:
        if isinstance(self.data, Sequences):
            return self.data.to_arrow().to_numpy(zero_copy_only=False), self.labels
        return super().to_xy()

    def batches(self) -> Iterator[pa.Table]:
        samples = self.samples.to_arrow(compat_level=pl.CompatLevel.oldest())
        if self.is_matrix:
            yield from self._with_values(samples)
        else:
            for block in self.data.blocks:  # type: ignore[union-attr]
                yield samples[block.span].append_column("sequence", block.read())

    def _about(self) -> str:
        about = self.details
        shape = (
            f"samples x {about['features']:,} features"
            if self.is_matrix
            else f"{about['alphabet']} sequences"
        )
        classes = ", ".join(f"{name} {count:,}" for name, count in list(about["classes"].items())[:10])
        return f"{len(self):,} {shape}; {classes or 'no labels'}"
