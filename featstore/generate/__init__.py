"""Sequence features: estimators that turn letters into named columns."""

from featstore.generate.kgrams import GappedPairs, KGrams, Positions

__all__ = ["GappedPairs", "KGrams", "Positions"]
