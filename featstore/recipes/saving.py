"""Unfitted estimators as JSON. Reading it back never runs code that the JSON's author chose."""

import math
import sys
from importlib import import_module
from inspect import isfunction, signature
from pathlib import PurePath
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.model_selection import BaseCrossValidator, BaseShuffleSplit

from featstore.core.errors import FeatstoreError
from featstore.recipes.calls import is_ours
from featstore.recipes.steps import changed

_SPLITTERS = (BaseCrossValidator, BaseShuffleSplit)
_SCORES = ("sklearn.feature_selection.", "sklearn.metrics.")


def _path(thing: Any) -> str:
    """The shortest import path, which outlives a move between private modules."""
    parts = (getattr(thing, "__module__", None) or "numpy").split(".")
    modules = [".".join(parts[:end]) for end in range(1, len(parts) + 1)]
    exporting = (name for name in modules if getattr(sys.modules.get(name), thing.__name__, None) is thing)
    return f"{next(exporting, modules[-1])}.{thing.__name__}"


def encode(value: Any) -> Any:
    """Whatever has no faithful form, such as a lambda, is recorded by name and refused by `decode`."""
    match value:
        case np.generic():
            return encode(value.item())
        case float() if not math.isfinite(value):
            return {"float": str(value)}
        case None | bool() | int() | float() | str():
            return value
        case PurePath():
            return str(value)
        case list():
            return [encode(item) for item in value]
        case tuple():
            return {"tuple": encode(list(value))}
        case dict():
            return {"dict": [encode([key, item]) for key, item in value.items()]}
        case np.ndarray():
            return {"array": encode(value.tolist())}
        case _ if callable(value) and hasattr(value, "__name__"):
            return {"name": _path(value)}
        case _ if isinstance(value, _SPLITTERS):
            arguments = {key: getattr(value, key, None) for key in signature(type(value)).parameters}
        case _ if hasattr(value, "get_params"):
            # scikit-learn's unused parameters come and go, while our own defaults must be pinned.
            arguments = value.get_params(deep=False) if is_ours(value) else changed(value)
        case _:
            return {"object": _path(type(value))}
    return {"class": _path(type(value)), "parameters": {key: encode(item) for key, item in arguments.items()}}


def _find(path: str) -> Any:
    module, _, name = path.rpartition(".")
    package, *inner = module.split(".")
    if package in ("featstore", "sklearn") and not any(part.startswith("_") for part in inner):
        try:
            import_module(module)
        except ImportError:
            return None
    return getattr(sys.modules.get(module), name, None)


def harmless(thing: Any) -> bool:
    if isinstance(thing, type):
        return issubclass(thing, np.number | np.bool_) or thing in (bool, int, float)
    return isinstance(thing, np.ufunc) or (isfunction(thing) and thing.__module__.startswith(_SCORES))


def _refusal(what: str) -> FeatstoreError:
    return FeatstoreError(
        f"The stored recipe uses {what}, which featstore does not rebuild from a file. If that is an "
        "estimator of your own, import its module first. Otherwise pass the steps again from Python."
    )


def decode(value: Any) -> Any:
    match value:
        case list():
            return [decode(item) for item in value]
        case {"float": text}:
            return float(text)
        case {"tuple": items}:
            return tuple(decode(items))
        case {"dict": pairs}:
            return dict(decode(pairs))
        case {"array": items}:
            return np.array(decode(items))
        case {"name": path} if harmless(thing := _find(path)):
            return thing
        case {"class": path, "parameters": arguments}:
            kind = _find(path)
            if not (isinstance(kind, type) and issubclass(kind, (BaseEstimator, *_SPLITTERS))):
                raise _refusal(repr(path))
            if arguments.get("memory") is not None:  # A Pipeline unpickles what it finds in that folder.
                raise _refusal(f"a cache folder for {path!r}")
            try:
                return kind(**{key: decode(item) for key, item in arguments.items()})
            except TypeError as error:
                raise FeatstoreError(f"The stored recipe is from another version: {error}.") from None
        case dict():
            raise _refusal(", ".join(map(repr, value.values())))
    return value
