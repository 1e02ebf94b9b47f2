"""Sequence features: estimators that turn letters into named columns."""

from featstore.generate.kgrams import GappedPairs, KGrams, Positions
from featstore.generate.matrices import WeightMatrices
from featstore.generate.msg import MSG
from featstore.generate.profile import SequenceProfile

__all__ = ["MSG", "GappedPairs", "KGrams", "Positions", "SequenceProfile", "WeightMatrices"]
