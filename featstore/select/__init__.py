"""Feature selection: scikit-learn selectors that also stream over a `Matrix` or a `Presence`."""

from featstore.select.cfs import CFS
from featstore.select.discretizer import MDLDiscretizer
from featstore.select.forest import ForestImportance
from featstore.select.moderated import ModeratedT
from featstore.select.mrmr import MRMR
from featstore.select.relieff import ReliefF
from featstore.select.univariate import ChiSquared, Correlation, InfoGain

__all__ = [
    "CFS",
    "MRMR",
    "ChiSquared",
    "Correlation",
    "ForestImportance",
    "InfoGain",
    "MDLDiscretizer",
    "ModeratedT",
    "ReliefF",
]
