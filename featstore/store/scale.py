"""Telling when new values, or sequences' lengths, are on another scale than the training data's."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from featstore.core import alphabets
from featstore.core.compiled import kernel
from featstore.core.errors import FeatstoreError
from featstore.core.execute import run
from featstore.core.matrix import Matrix, Values
from featstore.core.moments import by_column
from featstore.core.scale import LARGEST_CODE, LARGEST_LOG
from featstore.core.sequences import Sequences, buffers


class _Levels(NamedTuple):
    """One value for each sample."""

    largest: np.ndarray  # magnitude
    logged: np.ndarray  # whether its values look like logarithms: small and fractional
    missing: np.ndarray  # the share of its values
    mean: np.ndarray
    deviation: np.ndarray


@kernel
def _sum_up(values: np.ndarray, starts: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(starts) - 1):
        largest = fractional = missing = total = squares = 0.0
        for value in values[starts[row] : starts[row + 1]]:
            if np.isnan(value):
                missing += 1
            else:
                largest, fractional = max(largest, abs(value)), fractional + (value != np.floor(value))
                total, squares = total + value, squares + value * value
        out[0, row], out[1, row], out[2, row], out[3, row], out[4, row] = (
            largest,
            fractional,
            missing,
            total,
            squares,
        )


def _levels(values: Values) -> _Levels:
    (samples, width), cells = values.shape, by_column(values.T)
    largest, fractional, missing, total, squares = out = np.empty((5, samples))
    _sum_up(cells.values, cells.starts, out)
    mean, square = (sums / np.maximum(width - missing, 1) for sums in (total, squares))
    logged = (largest <= LARGEST_LOG) & (fractional > 0)
    return _Levels(largest, logged, missing / width, mean, np.sqrt(np.maximum(square - mean**2, 0)))


def _readable(array: pa.LargeStringArray, alphabet: str | None) -> np.ndarray:
    """Each sequence's letters that are in the alphabet."""
    letters, offsets = buffers(array)
    outside = np.flatnonzero((alphabets.named(str(alphabet)).codes == alphabets.OUTSIDE).take(letters))
    return np.diff(offsets - outside.searchsorted(offsets))


def odd_lengths(array: pa.LargeStringArray, alphabet: str, scale: dict[str, float]) -> np.ndarray:
    return _beyond(_readable(array, alphabet), scale, 2)


def magnitudes(X: Matrix | Sequences) -> dict[str, float]:
    """The training samples' scale, as `check_scale` or `odd_lengths` needs it."""
    if isinstance(X, Sequences):
        lengths = np.concatenate(list(run(lambda block: _readable(block.read(), X.alphabet), X.blocks)))
        return {"low": int(lengths.min()), "high": int(lengths.max())}
    parts = run(lambda block: _levels(block.read()), X.row_blocks())
    largest, logged, missing, mean, deviation = map(np.concatenate, zip(*parts, strict=True))
    low, middle, high = np.quantile(largest[largest > 0] if largest.any() else [0], [0, 0.5, 1])
    margin = max(2 * mean.std(), np.median(deviation) / 4)
    scale = {"low": low, "middle": middle, "high": high, "logged": logged.mean(), "missing": missing.max()}
    scale |= {
        "empty": (largest == 0).mean(),
        "least_mean": mean.min() - margin,
        "most_mean": mean.max() + margin,
    }
    return {name: float(value) for name, value in scale.items()}


def gaps(values: Values, scale: dict[str, float]) -> tuple[np.ndarray, np.ndarray]:
    """The samples that hold nothing, and those that lack most values. Either is fine if usual in training."""
    found = _levels(values)
    unheard_of = (
        (found.largest == 0) & (scale["empty"] == 0) & (scale["low"] > LARGEST_CODE or scale["logged"] > 0)
    )
    return unheard_of | (found.missing == 1), found.missing > max(0.5, scale["missing"])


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
    largest, logged, *_ = _levels(values)
    if (odd := _other_kind(largest, logged, scale)).any():
        raise FeatstoreError(
            f"These values are on another scale than {name}. {_difference(largest[odd], scale)} "
            "Append values on the same scale, or if they are, load all the files in one command."
        )


def check_scale(values: Values, scale: dict[str, float], first_step: Any) -> None:
    """A step that divides by each sample's depth tolerates any multiple of the values, but no logarithm."""
    if getattr(first_step, "ignores_scale", False):
        return
    largest, logged, missing, mean, _ = _levels(values)
    odd = _other_kind(largest, logged, scale)
    if scale["logged"] == 1 or not getattr(first_step, "ignores_depth", False):
        shifted = _beyond(largest, scale, 3)
        odd |= shifted if shifted.mean() > 0.5 else _beyond(largest, scale, 20)
    difference = _difference(largest[odd], scale) if odd.any() else ""
    if scale["logged"] == 1 and not getattr(first_step, "ignores_depth", False):
        moved = ((mean < scale["least_mean"]) | (mean > scale["most_mean"])) & (largest > 0) & (missing < 0.5)
        if moved.mean() > 0.5 and not difference:
            difference = (
                f"A sample's mean could be {scale['least_mean']:,.3g} to {scale['most_mean']:,.3g} there "
                f"and is about {np.median(mean):,.3g} here, as when one side is centred or has another base."
            )
    if difference:
        raise FeatstoreError(
            f"These values are on another scale than the training data. {difference} "
            "Give values on the training scale, or fit with --prepare rank, which ignores scale."
        )
