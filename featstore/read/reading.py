"""The entry point: any sources in, batches of one kind out."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

from featstore.core.errors import FeatstoreError, unknown
from featstore.read import formats
from featstore.read.labels import lookup
from featstore.read.matrices import MatrixStream
from featstore.read.options import Options
from featstore.read.parts import Batch, Measurements
from featstore.read.samples import SampleTable
from featstore.read.sequences import SequenceStream
from featstore.read.sources import Known, Source, input_files, source, sources


@dataclass
class Reading:
    """A dataset as it is read. Any batch may raise, and `alphabet` and `summary` wait for the last."""

    kind: str  # "sequences" or "matrix"
    files: list[Path]
    batches: Iterator[Batch] = field(init=False)
    features: pa.Table | None = None  # `feature`, unique, and its annotations
    alphabet: str | None = None
    positive: str | None = None  # as named, else the first LABEL=FILE or the class given a background
    groups: str | None = None  # a column whose equal values must share a fold
    background: str | None = None
    summary: list[str] = field(default_factory=list)


def read(
    given: Sequence[Any],
    options: Options | None = None,
    *,
    known_features: Collection[str] | None = None,
    ids: Any = None,
    feature_names: Any = None,
) -> Reading:
    """Read paths, `LABEL=FILE`, `-`, objects in memory and `(label, source)` pairs as one dataset.

    `known_features`, a model's genes, show which way round a matrix lies.
    `ids` and `feature_names` name the samples and genes of an array or a list.
    """
    options = options or Options()
    inputs = sources(given, options)
    sides = {
        name: source(value, options, name=name)
        for name in ("labels", "feature_annotations", "genome")
        if (value := getattr(options, name)) is not None
    }
    data = [each.data for each in inputs] if ids is None else [None]
    labels = lookup(sides["labels"], "label", data) if "labels" in sides else None
    known = Known(labels.ids if labels else (), () if known_features is None else set(known_features))
    if (ids is not None or feature_names is not None) and not (
        len(inputs) == 1 and formats.is_array(inputs[0].data)
    ):
        raise FeatstoreError("ids and feature_names go with one array or list. A table has its own names.")
    for each in inputs:
        each.known = known
    contents = {each: formats.content(each, ids, feature_names) for each in inputs}
    matrices = {each: content for each, content in contents.items() if isinstance(content, Measurements)}
    others = {each: content for each, content in contents.items() if not isinstance(content, Measurements)}
    if matrices and others:
        raise FeatstoreError(
            f"{next(iter(matrices)).name} holds a matrix and {next(iter(others)).name} holds sequences. "
            "Load them as two datasets."
        )
    _refuse_idle_options(options, inputs[0], bool(matrices))
    samples = SampleTable(options, labels)
    reading = Reading("matrix" if matrices else "sequences", input_files(given, options))
    reading.positive = next((each.label.strip() for each in inputs if each.label), None)
    stream: MatrixStream | SequenceStream
    if matrices:
        described = sides.get("feature_annotations")
        stream = MatrixStream(
            matrices, samples, lookup(described, "description", [None]) if described else None
        )
        reading.features = stream.features.to_arrow()
    else:
        stream = SequenceStream(others, samples, sides.get("genome"))

    def batches() -> Iterator[Batch]:
        yield from stream.batches()
        if isinstance(stream, SequenceStream):
            reading.alphabet, reading.background = stream.alphabet.name, stream.background
            reading.positive, reading.groups = stream.positive or reading.positive, stream.groups
        notes = (note for each in (*inputs, *sides.values()) for note in each.notes)
        reading.summary = list(dict.fromkeys([*stream.summary(), *samples.finish(), *notes]))
        if options.positive is not None:
            reading.positive, classes = str(options.positive), sorted(filter(None, samples.classes))
            if classes and reading.positive not in classes:
                raise unknown("class", reading.positive, classes)

    reading.batches = batches()
    return reading


def _refuse_idle_options(options: Options, first: Source, is_matrix: bool) -> None:
    """An option that would be ignored shows that the file was not read as the user meant."""
    idle = ("alphabet", "genome", "width") if is_matrix else ("genes", "feature_annotations", "layer")
    given = [name for name in idle if getattr(options, name) is not None]
    given += ["background"] * (is_matrix and options.background not in (None, "auto"))
    if given:
        held = "a matrix" if is_matrix else "sequences"
        raise first.error(f"it holds {held}, to which --{given[0].replace('_', '-')} does not apply.")
