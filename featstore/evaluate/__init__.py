"""Honest scores: every step is fitted inside the folds, and related samples stay on one side."""

from featstore.evaluate.checks import confounders, repeated_subjects, sequence_traits
from featstore.evaluate.comparison import Evaluation, evaluate
from featstore.evaluate.copies import training_groups
from featstore.evaluate.protocol import positive_class
from featstore.evaluate.tuning import BestOf

__all__ = [
    "BestOf",
    "Evaluation",
    "confounders",
    "evaluate",
    "positive_class",
    "repeated_subjects",
    "sequence_traits",
    "training_groups",
]
