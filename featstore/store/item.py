"""What every stored version offers in Python, and what datasets and feature tables share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
import pyarrow as pa

from featstore.core import parquet
from featstore.core.errors import FeatstoreError
from featstore.core.matrix import dense
from featstore.core.tiles import Tile, TiledMatrix
from featstore.store import lineage
from featstore.store.columns import distinct, wide
from featstore.store.expressions import read_columns
from featstore.store.manifest import Version

if TYPE_CHECKING:
    from featstore.store.store import Store


def text_array(column: pl.Series) -> np.ndarray:
    """Fixed-width text, without a Python object for each row. A null becomes the empty string."""
    column = column.fill_null("")
    values = column.unique().sort()
    return values.to_numpy().astype(str)[column.cast(pl.Enum(values)).to_physical().to_numpy()]


class Item:
    """One version. It never changes, whatever is stored under its name later."""

    def __init__(self, store: "Store", stored: Version) -> None:
        self.store, self.stored = store, stored
        self.name, self.version, self.ref = stored.name, stored.number, stored.ref
        self.kind, self.details = stored.kind, stored.details

    def show(self) -> dict[str, Any]:
        """What it was made from, and whether that has changed since."""
        return lineage.provenance(self.store.catalogue, self.stored)

    def commands(self) -> list[str]:
        """The command lines that make it, from its files onwards."""
        return lineage.commands(self.store.catalogue, self.stored)

    def _frame(self, stem: str) -> pl.DataFrame:
        return pl.DataFrame(parquet.read(self.stored.file(stem)))

    def _about(self) -> str:
        return f"{self.details['samples']:,} samples"

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.ref}: {self._about()}>"


class Rows(Item, ABC):
    """A row for each sample: a dataset or a feature table."""

    _names_file: str

    def __len__(self) -> int:
        return self.details["samples"]

    def columns(self, *names: str) -> pl.DataFrame:
        """Some columns of the SQL view."""
        return read_columns(self.stored.files("samples"), names)

    @cached_property
    def labels(self) -> np.ndarray:
        """Each sample's class as text, and the empty string where it has none."""
        return text_array(self.columns("label")["label"])

    @cached_property
    def feature_names(self) -> np.ndarray:
        names = parquet.read(self.stored.file(self._names_file), ["feature"])["feature"]
        return names.to_numpy().astype(str)

    def matrix(self, names: bool = True) -> TiledMatrix:
        """The values, unread. Every featstore estimator streams over this."""
        if not (paths := self.stored.files("values")):
            raise FeatstoreError(f"{self.name} holds sequences, not numbers. Materialize features from it.")
        about = self.details
        tiles = tuple(map(Tile, paths, about["parts"]))
        named = self.feature_names if names else None
        return TiledMatrix(
            tiles, about["features"], named, about["sparse"], np.dtype(about["dtype"]), about["cells"]
        )

    def to_xy(self) -> tuple[Any, np.ndarray]:
        """Values and labels for scikit-learn. Sparse values stay sparse."""
        return self.matrix(names=False).load(), self.labels

    def to_numpy(self) -> np.ndarray:
        """The values as a dense array."""
        matrix = self.matrix(names=False)
        matrix.check_room(len(self) * matrix.features)
        return dense(matrix.load())

    @abstractmethod
    def batches(self) -> Iterator[pa.Table]:
        """The samples with a column for each feature, a part at a time."""

    def _with_values(self, samples: pa.Table) -> Iterator[pa.Table]:
        names = distinct(self.feature_names.tolist(), samples.column_names)
        for block in self.matrix(names=False).row_blocks():
            yield from wide(samples[block.span], block.read(), names)

    def to_arrow(self) -> pa.Table:
        if self.stored.files("values"):
            self.matrix(names=False).check_room(len(self) * self.details["features"] // 2)
        return pa.concat_tables(self.batches(), promote_options="permissive")

    def to_polars(self) -> pl.DataFrame:
        return pl.DataFrame(self.to_arrow())

    def to_pandas(self) -> Any:
        return self.to_arrow().to_pandas()


def counted(labels: Sequence[str] | np.ndarray) -> dict[str, int]:
    """The size of each class, in `numpy.unique` order."""
    classes, counts = np.unique(labels, return_counts=True)
    return {name: count for name, count in zip(classes.tolist(), counts.tolist(), strict=True) if name}
