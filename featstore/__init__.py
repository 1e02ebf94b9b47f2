"""A feature store for biological sequences and expression matrices.

Names are imported on first use, so that the command line starts without scikit-learn or Numba.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_EXPORTS = {
    "core.errors": ["FeatstoreError"],
    "core.execute": ["using"],
    "generate": ["KGrams", "MSG", "GappedPairs", "Positions", "WeightMatrices", "SequenceProfile"],
    "prepare": ["Log", "CountsPerMillion", "LogNormalizer", "RankNormalizer"],
    "select": [
        "CFS",
        "InfoGain",
        "ChiSquared",
        "Correlation",
        "MRMR",
        "ForestImportance",
        "ReliefF",
        "ModeratedT",
        "MDLDiscretizer",
    ],
    "classify": ["KMeansClassifier", "SOMClassifier", "ShrunkenLogistic"],
    "evaluate": ["BestOf"],
    "store": ["Store"],
    "report": ["write_report", "write_motifs"],
    "workflow": ["run"],
}
_HOME = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = list(_HOME)


def __getattr__(name: str) -> Any:
    if name == "report":
        return import_module("featstore.report")
    if name not in _HOME:
        raise AttributeError(f"module 'featstore' has no attribute {name!r}")
    return getattr(import_module(f"featstore.{_HOME[name]}"), name)


def __dir__() -> list[str]:
    return __all__
