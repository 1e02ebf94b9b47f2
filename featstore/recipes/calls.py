"""Calling an estimator, ours or anyone's, with its data in the form that it takes."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from inspect import signature
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import config_context
from sklearn.utils import get_tags
from threadpoolctl import ThreadpoolController

from featstore.core.errors import FeatstoreError
from featstore.core.execute import resources
from featstore.core.matrix import HeldMatrix, Matrix, Values
from featstore.core.presence import Presence
from featstore.core.sequences import as_sequences

CELL_BYTES = 12  # at most: a value and its index


def is_ours(step: Any) -> bool:
    """featstore's own steps stream over lazy data. Any other needs its input in memory."""
    return type(step).__module__.startswith("featstore.")


def takes_groups(method: Any) -> bool:
    return "groups" in signature(method).parameters


@contextmanager
def blaming(step: Any, failure: str) -> Iterator[None]:
    """scikit-learn refuses input with a ValueError, which does not say which step of a recipe it was."""
    try:
        yield
    except FeatstoreError:
        raise
    except ValueError as error:
        raise FeatstoreError(f"{type(step).__name__} {failure}: {error}") from error


def call(method: Any, X: Any, y: np.ndarray | None, groups: np.ndarray | None) -> Any:
    """Run `fit` or `fit_transform`, with the groups if it splits the samples inside."""
    step = method.__self__
    if y is None and get_tags(step).target_tags.required:
        raise FeatstoreError(f"{type(step).__name__} needs labels, and these samples have none.")
    with blaming(step, "cannot be fitted"):
        return method(X, y, groups=groups) if takes_groups(method) else method(X, y)


def require_memory(size: int, user: str) -> None:
    allowed = resources().memory
    if size > allowed:
        raise FeatstoreError(
            f"{user} needs all its input in memory, about {size / 1e9:,.2g} GB, but may use "
            f"{allowed / 1e9:,.2g} GB. Keep fewer features with one of featstore's selectors "
            "(--select infogain), raise --memory-limit, or lower --threads."
        )


def loaded(data: Matrix | Presence, user: str) -> Values:
    if not isinstance(data, HeldMatrix):
        require_memory(CELL_BYTES * (data.counts.sum() if isinstance(data, Presence) else data.cells), user)
    return data.load()


def dense(values: Values, user: str) -> np.ndarray:
    if not sp.issparse(values):
        return values
    require_memory(values.shape[0] * values.shape[1] * 8, user)
    return values.toarray()


def as_values(output: Any) -> Values:
    return sp.csr_array(output) if sp.issparse(output) else np.asarray(output)


def for_step(step: Any, data: Any) -> Any:
    """Sequences or values, as `step` takes them."""
    if is_ours(step):
        return data
    name = type(step).__name__
    if isinstance(data, Matrix | Presence):
        data = loaded(data, name)
    if len(getattr(data, "shape", ())) < 2:
        sequences = as_sequences(data)
        require_memory(2 * sequences.letters, name)
        return sequences.to_arrow().to_pylist()
    return data if get_tags(step).input_tags.sparse else dense(data, name)


def transformed(step: Any, data: Any) -> Values:
    with blaming(step, "cannot transform these samples"):
        return as_values(step.transform(for_step(step, data)))


def names_out(step: Any, names: np.ndarray | None, width: int) -> np.ndarray:
    """The names of a fitted step's `width` output columns."""
    try:
        return np.asarray(step.get_feature_names_out(names), str)
    except AttributeError:  # It, or a step inside it, has no such method.
        if names is not None and len(names) == width:
            return names
        return np.array([f"{type(step).__name__.lower()}{column}" for column in range(width)], str)


_pools = cache(ThreadpoolController)  # Finding the libraries takes longer than a small fit.


@contextmanager
def native_threads() -> Iterator[None]:
    """One thread for BLAS and OpenMP: their sums depend on the number, and they stall on a busy machine.

    Steps also pass plain arrays here, whatever the user has set scikit-learn's output to.
    """
    with _pools().limit(limits=1), config_context(transform_output="default"):
        yield
