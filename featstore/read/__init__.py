"""Files and in-memory objects to batches of labelled samples: one module a format, one entry point.

Only `Options` is imported at once, so that the command line starts without NumPy, PyArrow or Polars.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from featstore.read.options import Options

if TYPE_CHECKING:
    from featstore.read.reading import Batch, Reading, read
    from featstore.read.sources import input_files

__all__ = ["Batch", "Options", "Reading", "input_files", "read"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'featstore.read' has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{'sources' if name == 'input_files' else 'reading'}"), name)
