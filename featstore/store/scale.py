"""Telling when new expression values are on another scale than the ones that a recipe was fitted on."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from featstore.core.errors import FeatstoreError
from featstore.core.execute import run
from featstore.core.matrix import Matrix, Values
from featstore.core.scale import LARGEST_CODE, LARGEST_LOG
from featstore.core.sequences import Sequences


def _levels(values: Values) -> tuple[np.ndarray, np.ndarray]:
    """Each sample's largest magnitude, and whether its values look like logarithms: small and fractional."""
    sparse = sp.issparse(values)
    cells = np.abs(values.data if sparse else values)
    np.fmax(cells, cells.dtype.type(0), out=cells)  # A missing value counts as 0.

    def by_sample(terms: np.ndarray) -> np.ndarray:
        if sparse:
            # `max` sorts the indices in place, so shared ones would scramble the genes of `values`.
            own = type(values)((terms, values.indices, values.indptr), values.shape, copy=True)
            return own.max(axis=1).toarray()
        return terms.max(axis=1)

    largest = by_sample(cells).astype(float)
    return largest, (largest <= LARGEST_LOG) & by_sample(cells != np.floor(cells))


def magnitudes(X: Matrix | Sequences) -> dict[str, float]:
    """The training samples' scale, as `check_scale` needs it. Sequences have none."""
    if isinstance(X, Sequences):
        return {}
    levels = run(lambda block: _levels(block.read()), X.row_blocks())
    largest, logged = map(np.concatenate, zip(*levels, strict=True))
    low, middle, high = np.quantile(largest[largest > 0] if largest.any() else [0], [0, 0.5, 1]).tolist()
    return {"low": low, "middle": middle, "high": high, "logged": float(logged.mean())}


def _beyond(largest: np.ndarray, scale: dict[str, float], factor: float) -> np.ndarray:
    return (largest > 0) & ((largest < scale["low"] / factor) | (largest > scale["high"] * factor))


def _other_kind(largest: np.ndarray, logged: np.ndarray, scale: dict[str, float]) -> np.ndarray:
    """The samples that are logarithms where `scale` is of raw values, or the reverse."""
    if scale["logged"] > 0.5:
        return ~logged & (largest > max(scale["high"], 2 * scale["middle"]))
    if scale["logged"] > 0:
        return logged & (largest < min(scale["low"], scale["middle"] / 2))
    # Shallow counts are as small as their logarithms, but whole.
    shallow = scale["low"] <= LARGEST_LOG and scale["high"] > LARGEST_CODE
    return logged & (shallow | (largest < scale["middle"] / 2))


def _difference(largest: np.ndarray, scale: dict[str, float]) -> str:
    return (
        f"A sample's largest value was about {scale['middle']:,.3g} there and is about "
        f"{np.median(largest):,.3g} here, as when only one side is in logarithms."
    )


def check_joinable(values: Values, scale: dict[str, float], name: str) -> None:
    """Samples of any depth may join the dataset `name`, but logarithms may not mix with raw values."""
    largest, logged = _levels(values)
    if (odd := _other_kind(largest, logged, scale)).any():
        raise FeatstoreError(
            f"These values are on another scale than {name}. {_difference(largest[odd], scale)} "
            "Append values on the same scale, or if they are, load all the files in one command."
        )


def check_scale(values: Values, scale: dict[str, float], first_step: Any) -> None:
    """A step that divides by each sample's depth tolerates any multiple of the values, but no logarithm."""
    if getattr(first_step, "ignores_scale", False):
        return
    largest, logged = _levels(values)
    odd = _other_kind(largest, logged, scale)
    if scale["logged"] == 1 or not getattr(first_step, "ignores_depth", False):
        shifted = _beyond(largest, scale, 3)
        odd |= shifted if shifted.mean() > 0.5 else _beyond(largest, scale, 20)
    if odd.any():
        raise FeatstoreError(
            f"These values are on another scale than the training data. {_difference(largest[odd], scale)} "
            "Give values on the training scale, or fit with --prepare rank, which ignores scale."
        )
