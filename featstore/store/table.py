"""A stored feature table."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import polars as pl
import pyarrow as pa

from featstore.core import parquet
from featstore.store.columns import distinct, wide
from featstore.store.fitted import Fitted
from featstore.store.item import Rows


class Table(Fitted, Rows):
    _names_file = "features"

    def batches(self) -> Iterator[pa.Table]:
        if not self.details["wide"]:
            yield from self._with_values(self.columns("id", "label").to_arrow())
            return
        names = ["id", "label", *distinct(self.feature_names.tolist(), ["id", "label"])]
        dtype = pa.from_numpy_dtype(self.details["dtype"])
        for path in self.stored.files("samples"):
            part = parquet.read(path).remove_column(0).rename_columns(names)
            if part.field(2).type != dtype:  # An extension has widened the type since.
                part = part.cast(pa.schema([*part.schema][:2] + [(name, dtype) for name in names[2:]]))
            yield part

    def transform(self, *sources: Any, **options: Any) -> pl.DataFrame:
        """These same features for new samples: files, a dataset's name, or data in memory."""
        from featstore.store.incoming import applied

        parts = applied(self, partial(_transformed, self.fitted), sources, options)
        return pl.DataFrame(pa.concat_tables(parts, promote_options="permissive"))

    def _refit(self) -> Any:
        from featstore.store.materialize import fit

        return fit(self.recipe, self.training)

    def _about(self) -> str:
        return f"{len(self):,} samples x {super()._about()}"


def _transformed(features: Any, samples: pa.Table, block: Any) -> pa.Table:
    names = distinct(features.names.tolist(), ["id", "label"])
    return pa.concat_tables(wide(samples, features.transform(block), names))
