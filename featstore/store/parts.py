"""Making a dataset: a reader's batches become parts, written while the next batch is being read."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from featstore.core import parquet
from featstore.core.execute import locally, meanwhile, run
from featstore.core.tiles import write_tile
from featstore.read import Batch, Reading
from featstore.store.catalogue import Catalogue
from featstore.store.columns import numbered, part
from featstore.store.commit import Draft, Files, drafting, publish
from featstore.store.manifest import Version, file_hash


@dataclass
class Parts:
    """The parts of a dataset so far, and what its manifest says of them."""

    files: Files = field(default_factory=dict)
    sizes: list[int] = field(default_factory=list)
    classes: Counter[str] = field(default_factory=Counter)
    columns: dict[str, None] = field(default_factory=dict)
    letters: int = 0
    cells: int = 0
    dtypes: set[str] = field(default_factory=set)
    sparse: bool = False

    def _count(self, batches: Iterable[Batch]) -> Iterator[tuple[int, int, Batch]]:
        for batch in (batch for batch in batches if len(batch.samples)):
            samples, values = batch.samples, batch.values
            yield len(self.sizes), sum(self.sizes), batch
            self.sizes.append(len(samples))
            for entry in pc.value_counts(samples["label"].drop_null()).to_pylist():
                self.classes[entry["values"]] += entry["counts"]
            names = samples.column_names
            if values is None:
                self.letters += pc.sum(pc.binary_length(samples[names.pop()])).as_py()
            else:
                self.cells += values.size
                self.dtypes.add(values.dtype.name)
                self.sparse = sp.issparse(values)
            self.columns |= dict.fromkeys(names)

    def write(self, draft: Draft, batches: Iterable[Batch]) -> None:
        with locally():
            for files in run(partial(_write_part, draft), self._count(batches), "Loading"):
                self.files |= files

    def details(self) -> dict[str, Any]:
        return {
            "samples": sum(self.sizes),
            "parts": self.sizes,
            "classes": dict(sorted(self.classes.items())),
            "columns": list(self.columns),
            "letters": self.letters,
            "cells": self.cells,
            "dtype": np.result_type(*self.dtypes).name if self.dtypes else None,
            "sparse": self.sparse,
        }


def _write_part(draft: Draft, job: tuple[int, int, Batch]) -> Files:
    index, first, batch = job
    files = draft.add(part("samples", index), partial(parquet.write, table=numbered(batch.samples, first)))
    if batch.values is not None:
        files |= draft.add(part("values", index), partial(write_tile, values=batch.values, first=first))
    return files


def hashed(paths: Sequence[Path]) -> list[dict[str, str]]:
    """A pipe has been used up by now, so only true files are listed."""
    files = [path.absolute() for path in map(Path, paths) if path.is_file()]
    return [{"path": str(path), "sha256": file_hash(path)} for path in files]


def store_reading(
    catalogue: Catalogue,
    name: str,
    reading: Reading,
    request: dict[str, Any],
    inputs: Mapping[str, Version] = {},
    inherited: Mapping[str, Any] = {},
) -> Version:
    """Publish what a reader gives as the next version of `name`. SQL datasets have `inputs`."""
    with drafting(catalogue, name, "dataset") as draft:
        parts, sources = Parts(), meanwhile(partial(hashed, reading.files))
        parts.write(draft, reading.batches)
        if (genes := reading.features) is not None:
            genes = genes.append_column("position", pa.array(np.arange(len(genes))))
            parts.files |= draft.add("genes.parquet", partial(parquet.write, table=genes))
        if groups := request.get("groups"):
            from featstore.store.expressions import evaluated

            evaluated([draft.path / part("samples", 0)], groups, "--groups")
        details = {
            "data": reading.kind,
            **parts.details(),
            "features": None if genes is None else len(genes),
            "alphabet": reading.alphabet,
            "positive": reading.positive
            or next(filter(parts.classes.get, inherited.get("positives", [])), None),
            "groups": list(
                dict.fromkeys(filter(None, [*inherited.get("groups", []), reading.groups, groups]))
            ),
            "background": reading.background or inherited.get("background"),
            "chosen_by": inherited.get("chosen_by"),
            "summary": reading.summary,
        }
        return publish(
            catalogue,
            draft,
            name,
            "dataset",
            files=parts.files,
            details=details,
            request=request,
            inputs=inputs,
            sources=sources(),
        )
