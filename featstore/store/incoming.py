"""New samples for a stored table or model: read, matched to the training data, or refused."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from featstore.core import alphabets, parquet
from featstore.core.blocks import Block
from featstore.core.errors import FeatstoreError, log, some
from featstore.core.execute import run
from featstore.core.matrix import Values
from featstore.recipes.calls import native_threads
from featstore.recipes.features import blocks
from featstore.store.catalogue import REF, Catalogue
from featstore.store.commit import scratch_folder
from featstore.store.dataset import Dataset
from featstore.store.fitted import Fitted
from featstore.store.load import reading_of
from featstore.store.parts import store_reading
from featstore.store.scale import check_scale

R = TypeVar("R")


def _gene_columns(trained: Dataset, present: np.ndarray) -> np.ndarray:
    """Where each training gene is among `present`. Every one counts towards a sample's normalisation."""
    place = {name: column for column, name in enumerate(present.tolist())}
    wanted = trained.feature_names.tolist()
    if missing := [name for name in wanted if name not in place]:
        raise FeatstoreError(
            f"{len(missing):,} of the {len(wanted):,} genes of the training data, {trained.name}, "
            f"are missing: {some(missing)}. "
            "Give all of them, under the same names, or fit on the genes that both have."
        )
    return np.array([place[name] for name in wanted])


def _check_kind(trained: Dataset, kind: str, alphabet: str | None = None) -> None:
    if kind != trained.details["data"]:
        nouns = {"matrix": "a matrix", "sequences": "sequences"}
        raise FeatstoreError(
            f"The training data, {trained.name}, is {nouns[trained.details['data']]}, "
            f"but this is {nouns[kind]}."
        )
    if alphabet and alphabets.named(alphabet) != alphabets.named(trained.details["alphabet"]):
        raise FeatstoreError(
            f"The training data, {trained.name}, holds {trained.details['alphabet']} sequences, "
            f"but these are {alphabet}. "
            f"If they are not, read them with --alphabet {trained.details['alphabet']}."
        )


def one_sequence(item: Fitted, sequence: str) -> str:
    _check_kind(item.dataset, "sequences")
    letters = re.sub(r"\s", "", sequence)
    if re.search(r"[>/]|\.[a-z]+$", letters):
        raise FeatstoreError("Give the letters of one sequence, such as GATTACA, not a file or a header.")
    found = alphabets.detect(np.bincount(np.frombuffer(letters.encode(), np.uint8), minlength=256))
    if item.dataset.details["alphabet"] == "dna":
        _check_kind(item.dataset, "sequences", found.name)
    return letters


def _as_row(source: Any) -> Any:
    """A pandas Series of genes is one sample."""
    return source.to_frame().T if hasattr(source, "iloc") and source.ndim == 1 else source


def _as_dataset(item: Fitted, sources: Sequence[Any], options: dict[str, Any], scratch: Path) -> Dataset:
    """The stored dataset that `sources` names, or else the sources loaded into a store of their own."""
    catalogue = item.store.catalogue
    match sources:
        case [Dataset() as dataset]:
            return dataset
        case [str(ref)] if REF.fullmatch(ref):
            if not (Path(ref).is_file() or (Path(ref).is_dir() and not catalogue.holds(ref))):
                return Dataset(item.store, catalogue.get(ref, "dataset"))
    known = item.dataset.feature_names.tolist() if item.dataset.is_matrix else None
    reading = reading_of(
        [_as_row(one) if known else one for one in sources], {**options, "known_features": known}
    )
    _check_kind(item.dataset, reading.kind)
    return Dataset(item.store, store_reading(Catalogue(scratch), "incoming", reading, {}))


def aligner(
    trained: Dataset, dataset: Dataset, scale: dict[str, float], steps: Sequence[Sequence[Any]]
) -> Callable[[Any], Any]:
    """What brings a block of `dataset` into the form of `trained`, for each chain of preparation `steps`."""
    _check_kind(trained, dataset.details["data"], dataset.details["alphabet"])
    if not dataset.is_matrix:
        return lambda block: block
    columns = _gene_columns(trained, dataset.feature_names)
    in_place = np.array_equal(columns, np.arange(dataset.details["features"]))
    if (np.diff(columns) < 0).any() and (
        twice := [n for n in trained.feature_names.tolist() if n.endswith("#2")]
    ):
        log.warning("The genes come in another order, so repeated names may be swapped: %s.", some(twice, 3))

    def align(values: Values) -> Values:
        values = values if in_place else values[:, columns]
        for chain in steps:
            check_scale(values, scale, next(iter(chain), None))
        return values

    return align


def matcher(item: Fitted, dataset: Dataset) -> Callable[[Any], Any]:
    return aligner(item.dataset, dataset, item.details["scale"], [item.fitted_features.prepare])


def _task(work: Callable[[pa.Table, Any], R], match: Callable[[Any], Any], job: tuple[Path, Block[Any]]) -> R:
    with native_threads():
        return work(parquet.read(job[0], ["id", "label"]), match(job[1].read()))


def applied(
    item: Fitted, work: Callable[[pa.Table, Any], R], sources: Sequence[Any], options: dict[str, Any]
) -> list[R]:
    """`work(ids and labels, block)` for each block of the new samples, in order."""
    with item.store.working(), scratch_folder(item.store.catalogue) as scratch:
        dataset = _as_dataset(item, sources, options, scratch)
        jobs = list(zip(dataset.stored.files("samples"), blocks(dataset.data), strict=True))
        return list(run(partial(_task, work, matcher(item, dataset)), jobs, "Reading new samples"))
