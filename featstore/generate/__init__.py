"""Sequence features: estimators that turn letters into named columns."""

from featstore.generate.kgrams import GappedPairs, KGrams, Positions
from featstore.generate.msg import MSG

__all__ = ["MSG", "GappedPairs", "KGrams", "Positions"]
