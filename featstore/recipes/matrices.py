"""The named preparation steps, and the recipe that a matrix gets when no step is named."""

from collections.abc import Callable
from functools import partial
from typing import Any

from sklearn.feature_selection import VarianceThreshold
from sklearn.impute import SimpleImputer

from featstore import select
from featstore.classify import ShrunkenLogistic
from featstore.prepare import (
    CountsPerMillion,
    Log,
    LogNormalizer,
    NeighbourImputer,
    RangeScaler,
    RankNormalizer,
    ZScaler,
)

PREPARE: dict[str, Callable[..., Any]] = {
    "mean": partial(SimpleImputer, strategy="mean", keep_empty_features=True),
    "median": partial(SimpleImputer, strategy="median", keep_empty_features=True),
    "knn": NeighbourImputer,
    "zscore": ZScaler,
    "minmax": RangeScaler,
    "log": Log,
    "cpm": CountsPerMillion,
    "rank": RankNormalizer,
    "lognorm": LogNormalizer,
    "variance": VarianceThreshold,
    "discretize": lambda: select.MDLDiscretizer(),
}


def default_matrix_recipe() -> tuple[tuple[Any, ...], Any, Any]:
    """The preparation steps, the selector and the model. docs/expression-methods.md gives the reasons."""
    return (LogNormalizer(),), select.ModeratedT(), ShrunkenLogistic()
