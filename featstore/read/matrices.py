"""Matrices, from one file or several, as batches of samples over one list of genes."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl
import scipy.sparse as sp

from featstore.core.errors import some
from featstore.core.execute import resources
from featstore.core.matrix import Values, stacked
from featstore.read import names
from featstore.read.labels import Lookup
from featstore.read.numbers import narrowest
from featstore.read.parts import Batch, Measurements, counted, distinct, named
from featstore.read.samples import SampleTable
from featstore.read.sources import Source

BATCH_CELLS = 10_000_000  # few enough that one batch is written while the next is made
_BYTES_A_CELL = 64  # what a batch may cost, with the copies made on its way into a store
MOST_FEATURES = 5_000_000


def _feature_names(source: Source, matrix: Measurements) -> pl.Series:
    if not len(matrix.features) or not len(matrix.samples.ids):
        raise source.error(
            f"the matrix has {len(matrix.samples.ids):,} samples and {len(matrix.features):,} genes."
        )
    if len(matrix.features) > MOST_FEATURES:
        raise source.error(f"a matrix may have {MOST_FEATURES:,} features. Check --genes, or filter them.")
    if matrix.dtype.kind not in "biuf":
        raise source.error(f"the matrix holds {matrix.dtype} values, not real numbers.")
    given = [name or f"feature{place}" for place, name in enumerate(matrix.features.to_list(), 1)]
    if 0 < (blank := matrix.features.null_count()) < len(given):
        source.note(f"Numbered the genes that have no name: {blank:,}.")
    unique = distinct(given)
    if renamed := [new for old, new in zip(given, unique, strict=True) if old != new]:
        source.note(f"Made repeated gene names unique: {some(renamed, 3)}.")
    return pl.Series(unique, dtype=pl.String)


def _short_ids(matrices: dict[Source, Measurements]) -> dict[Source, Measurements]:
    """Samples that are named by a BAM file, or by their own file, take its stem."""
    paths = {
        source: matrix.samples.ids.to_list()
        for source, matrix in matrices.items()
        if all(id == source.name or names.ALIGNMENT.fullmatch(id or "") for id in matrix.samples.ids)
    }
    stems = iter(names.stems([path for each in paths.values() for path in each]))
    short = {source: pl.Series([next(stems) for _ in each]) for source, each in paths.items()}
    for source in list(short)[:1]:
        source.note(f"Shortened file names to sample ids: {paths[source][0]!r} is {short[source][0]!r}.")
    return matrices | {
        source: replace(matrices[source], samples=replace(matrices[source].samples, ids=ids))
        for source, ids in short.items()
    }


class MatrixStream:
    def __init__(
        self, matrices: dict[Source, Measurements], samples: SampleTable, described: Lookup | None
    ) -> None:
        self.names = {source: _feature_names(source, matrix) for source, matrix in matrices.items()}
        self.matrices, self.samples = _short_ids(matrices), samples
        self.first = next(iter(matrices))
        self.orders = {source: self._order(source) for source in matrices}
        self.features = self._describe(described)
        self.sparse = any(matrix.stored is not None for matrix in matrices.values())
        self.dtype = np.result_type(*{matrix.dtype for matrix in matrices.values()})
        if self.dtype.char in "?e":  # Arrow and SciPy have no full support for these.
            self.dtype = np.dtype(np.uint8 if self.dtype.kind == "b" else np.float32)
        self.missing = 0
        for source, matrix in self.matrices.items():
            samples.survey(source, [matrix.samples])

    def _order(self, source: Source) -> np.ndarray | None:
        """Where this source has each of the first one's genes, unless in the same place."""
        ours, wanted = self.names[source], self.names[self.first]
        if ours.equals(wanted):
            return None
        if odd := sorted(set(ours) ^ set(wanted)):
            raise source.error(
                f"its genes differ from those of {self.first.name}: only one of them has {some(odd, 3)}. "
                "The files of a dataset must have the same genes."
            )
        return ours.arg_sort().gather(wanted.arg_sort().arg_sort()).to_numpy()

    def _describe(self, described: Lookup | None) -> pl.DataFrame:
        matrix, features = self.matrices[self.first], self.names[self.first]
        pairs = list(matrix.descriptions.items())
        if described:
            rows = described.rows(matrix.features, 0)
            if not rows.count():
                raise described.source.error(
                    f"none of its ids ({some(described.ids, 3)}) is a gene's ({some(features, 3)})."
                )
            if rows.null_count():
                described.source.note(f"Genes not in {described.source.name}: {rows.null_count():,}.")
            pairs += described.take(rows).items()
        columns = {
            name: cells.cast(pl.String if (kind := narrowest(cells)) == pl.Null else kind, strict=False)
            for name, cells in named(pairs, ["feature", "position"]).items()
        }
        return pl.DataFrame({"feature": features, **columns})

    def _values(self, source: Source, start: int, stop: int, ids: pl.Series) -> Values:
        with source.parsing("a matrix"):
            values = self.matrices[source].rows(start, stop).astype(self.dtype, copy=False)
            if self.sparse:
                values = sp.csr_array(values)
                values.check_format()
            if (order := self.orders[source]) is not None:
                values = values[:, order]
        if self.sparse and not (values.has_canonical_format and values.data.all()):
            values = values.copy()  # It may be the user's own.
            values.sum_duplicates()
            values.eliminate_zeros()
        cells = values.data if self.sparse else values
        if not np.isfinite(cells).all():
            self.missing += int(np.isnan(cells).sum())
            if np.isinf(cells).any():
                row, column = (int(found[0]) for found in (abs(values) == np.inf).nonzero())
                raise source.error(
                    f"the value of {self.features['feature'][column]!r} in {ids[start + row]!r} is infinite. "
                    "Make it a number or missing."
                )
        return values

    def _joined(self, pieces: list[tuple[pl.DataFrame, Values]]) -> Batch:
        frames, values = zip(*pieces, strict=True)
        pieces.clear()
        return Batch(pl.concat(frames).to_arrow(), stacked(values))

    def batches(self) -> Iterator[Batch]:
        labelled = {
            source: self.samples.admit(source, self.samples.label(source, matrix.samples))
            for source, matrix in self.matrices.items()
        }
        self.samples.finish()  # A refusal should not wait for the values.
        most = min(BATCH_CELLS, resources().memory // _BYTES_A_CELL)
        pieces: list[tuple[pl.DataFrame, Values]] = []
        held = 0.0
        for source, frame in labelled.items():
            stored = self.matrices[source].stored
            each = len(self.features) if stored is None else max(stored / len(frame), 1)
            step = max(1, int(most / each))
            for start in range(0, len(frame), step):
                stop = min(start + step, len(frame))
                if pieces and held + (stop - start) * each > most:
                    yield self._joined(pieces)
                    held = 0
                pieces.append((frame[start:stop], self._values(source, start, stop, frame["id"])))
                held += (stop - start) * each
        yield self._joined(pieces)

    def summary(self) -> list[str]:
        shape = (
            f"{counted(self.samples.classes.total(), 'sample')} x {counted(len(self.features), 'feature')}"
        )
        missing = counted(self.missing, "missing value") if self.missing else "no missing values"
        lines = [f"{shape}{', sparse' * self.sparse}; {missing}."]
        if described := self.features.columns[1:]:
            lines.append(f"Feature annotations: {some(described, 10)}.")
        return lines
