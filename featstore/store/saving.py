"""Fitted steps on disk. skops stores no code, and only known classes are rebuilt from it."""

import sys
import warnings
import zipfile
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import skops.io
from sklearn.base import BaseEstimator
from sklearn.exceptions import InconsistentVersionWarning

from featstore.core.errors import FeatstoreError, some
from featstore.recipes.saving import harmless

_OURS = tuple(f"featstore.{layer}." for layer in ("generate", "prepare", "select", "classify", "recipes"))
_PLAIN = (
    "numpy.dtype",
    "scipy.sparse._csr.csr_array",
    "scipy.sparse._csc.csc_array",
    "sklearn.utils._bunch.Bunch",
)
_SKLEARN = tuple(
    f"sklearn.{part}."
    for part in ("_loss", "calibration", "ensemble", "metrics", "model_selection", "neighbors", "tree")
)


def _trusted(path: str) -> bool:
    """Our classes, scikit-learn's inner ones, and estimators whose module the user has imported."""
    module, _, name = path.rpartition(".")
    if known := f"{module}.".startswith(_OURS + _SKLEARN):
        with suppress(ImportError):  # As for a method, whose "module" is a class.
            import_module(module)
    thing = getattr(sys.modules.get(module), name, None)
    if isinstance(thing, type) and known:
        return thing.__module__.startswith(("featstore.", "sklearn.", "_loss"))
    return path in _PLAIN or harmless(thing) or (isinstance(thing, type) and issubclass(thing, BaseEstimator))


def _vetted(path: Path) -> list[str]:
    types = skops.io.get_untrusted_types(file=path)
    if strangers := [name for name in types if not _trusted(name)]:
        raise FeatstoreError(
            f"The fitted steps use {some(strangers)}, which a store cannot hold without running code. Use "
            "scikit-learn's or featstore's steps, or estimator classes from a module that you have imported."
        )
    return types


def save(path: Path, fitted: Any) -> None:
    try:
        skops.io.dump(fitted, path, compression=zipfile.ZIP_DEFLATED, compresslevel=1)
        _vetted(path)
    except FeatstoreError:
        raise
    except (TypeError, ValueError) as error:
        raise FeatstoreError(f"The fitted steps cannot be stored without a pickle: {error}") from None


def restore(path: Path) -> Any:
    """The saved steps, or None if the installed libraries cannot rebuild them faithfully."""
    with warnings.catch_warnings(action="error", category=InconsistentVersionWarning):
        try:
            return skops.io.load(path, trusted=_vetted(path))
        except FeatstoreError:
            raise
        except (InconsistentVersionWarning, AttributeError, ImportError, KeyError, TypeError, ValueError):
            return None
