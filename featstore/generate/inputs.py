"""What every sequence generator checks: its settings, its labels, and the kind of letters it is given."""

from collections.abc import Collection
from math import inf
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa

from featstore.core import alphabets
from featstore.core.blocks import Block
from featstore.core.compiled import kernel
from featstore.core.errors import FeatstoreError, unknown
from featstore.core.execute import run
from featstore.core.sequences import Sequences, as_sequences, buffers

_GLANCE = 1 << 16  # letters that tell DNA from protein


def whole(name: str, value: Any, least: int, most: float = inf) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise FeatstoreError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    if int(value) > most:
        raise FeatstoreError(f"{name} = {value} is past the limit of {most:,}. Lower {name}.")
    return int(value)


def inclusive(name: str, value: Any, least: int, most: int) -> range:
    """A number, or a pair that gives a range with both its ends."""
    ends = value if isinstance(value, tuple | list) and len(value) == 2 else (value, value)
    low, high = (whole(name, end, least, most) for end in ends)
    if low > high:
        raise FeatstoreError(f"{name}={value!r} is an empty range. Give the lower end first.")
    return range(low, high + 1)


def one_of(name: str, value: Any, choices: Collection[object]) -> None:
    if value not in list(choices):
        raise unknown(name, str(value), map(str, choices))


def positions(columns: Any) -> np.ndarray:
    """Column numbers, from numbers or from a selector's mask."""
    given = np.asarray(columns)
    return np.flatnonzero(given) if given.dtype == np.bool_ else given.astype(np.intp)


def training(X: Any) -> Sequences:
    sequences = as_sequences(X)
    if not len(sequences):
        raise FeatstoreError("There are no sequences to learn from.")
    return sequences


def classes(y: Any, n: int) -> tuple[np.ndarray, np.ndarray]:
    """The classes in `numpy.unique` order, and each sequence's class number."""
    if y is None:
        raise FeatstoreError("This step requires y to be passed, but the target y is None. Give labels.")
    labels = np.asarray(y).ravel()
    if len(labels) != n:
        raise FeatstoreError(f"There are {n:,} sequences but {len(labels):,} labels. Give one label each.")
    # Arrow encodes millions of Python strings far faster than NumPy sorts them.
    encoded = pa.array(labels, from_pandas=True).dictionary_encode()
    if encoded.null_count:
        raise FeatstoreError(f"{encoded.null_count:,} of the labels are missing. Drop those samples.")
    names, numbers = np.unique(encoded.dictionary.to_pylist(), return_inverse=True)
    return names, numbers.astype(np.int32)[encoded.indices.to_numpy()]


@kernel
def _count_bytes(letters: np.ndarray, counts: np.ndarray) -> None:
    """Four tallies in turn, since a repeated letter would otherwise wait for its own last count."""
    for i in range(len(letters)):
        counts[i & 3, letters[i]] += 1


def _survey(block: Block[pa.LargeStringArray]) -> tuple[np.ndarray, int]:
    letters, offsets = buffers(block.read())
    counts = np.zeros((4, 256), np.int64)
    _count_bytes(letters, counts)
    return counts.sum(axis=0), int(np.diff(offsets).max())


def survey(sequences: Sequences) -> tuple[str, int]:
    """The alphabet that the letters suggest, and the length of the longest sequence."""
    counts, lengths = zip(*run(_survey, sequences.blocks), strict=True)
    return alphabets.detect(np.sum(counts, axis=0)).name, max(lengths)


def resemblance(sequences: Sequences) -> str:
    """`dna` or `protein` if the first letters plainly are, else ''."""
    if not len(sequences):
        return ""
    letters, _ = buffers(sequences.blocks[0].read())
    return alphabets.resembles(np.bincount(letters[:_GLANCE], minlength=256))


def like_training(sequences: Sequences, alphabet: str, trained_on: str) -> Sequences:
    """Refuse proteins for a DNA fit and the reverse, unless the training set had that `resemblance` too."""
    kind = resemblance(sequences)
    if {kind, alphabet} == {"dna", "protein"} and kind != trained_on:
        raise FeatstoreError(
            f"These sequences look like {kind}, but the features were fitted on {alphabet}. "
            f"Give {alphabet} sequences, or fit again on {kind}."
        )
    return sequences
