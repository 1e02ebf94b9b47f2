"""Preparation of expression matrices: steps that change values, keep every column and see no labels."""

from featstore.prepare.base import BlockwiseStep
from featstore.prepare.genes import NeighbourImputer, RangeScaler, ZScaler
from featstore.prepare.ranks import RankNormalizer
from featstore.prepare.samples import CountsPerMillion, Log, LogNormalizer

__all__ = [
    "BlockwiseStep",
    "CountsPerMillion",
    "Log",
    "LogNormalizer",
    "NeighbourImputer",
    "RangeScaler",
    "RankNormalizer",
    "ZScaler",
]
