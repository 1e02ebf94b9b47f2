"""Telling when new expression values are on another scale than the ones that a recipe was fitted on."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from featstore.core.errors import FeatstoreError
from featstore.core.execute import run
from featstore.core.matrix import Matrix, Values
from featstore.core.scale import LARGEST_LOG
from featstore.core.sequences import Sequences


def _levels(values: Values) -> tuple[np.ndarray, np.ndarray]:
    """Each sample's largest magnitude, and whether its values look like logarithms: small and fractional."""
    sparse = sp.issparse(values)
    cells = np.abs(np.nan_to_num(values.data if sparse else values))

    def by_sample(terms: np.ndarray) -> np.ndarray:
        if sparse:
            return type(values)((terms, values.indices, values.indptr), values.shape).max(axis=1).toarray()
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


def check_scale(values: Values, scale: dict[str, float], first_step: Any) -> None:
    """A step that divides by each sample's depth tolerates any multiple of the values, but no logarithm."""
    if getattr(first_step, "ignores_scale", False):
        return
    largest, logged = _levels(values)

    def beyond(low: float, high: float, factor: float) -> np.ndarray:
        return (largest > 0) & ((largest < low / factor) | (largest > high * factor))

    other_kind = np.where(logged, scale["logged"] == 0, scale["logged"] == 1)
    odd = other_kind & beyond(scale["middle"], scale["middle"], 2) & beyond(scale["low"], scale["high"], 1)
    if scale["logged"] == 0 and scale["middle"] > LARGEST_LOG:
        odd |= logged & beyond(scale["middle"], scale["middle"], 2)
    if scale["logged"] == 1 or not getattr(first_step, "ignores_depth", False):
        shifted = beyond(scale["low"], scale["high"], 3)
        odd |= shifted if shifted.mean() > 0.5 else beyond(scale["low"], scale["high"], 20)
    if odd.any():
        raise FeatstoreError(
            f"These values are on another scale than the training data. A sample's largest value was about "
            f"{scale['middle']:,.3g} there and is about {np.median(largest[odd]):,.3g} here, "
            "as when only one side is "
            "in logarithms. Give values on the training scale, or fit with --prepare rank, "
            "which ignores scale."
        )
