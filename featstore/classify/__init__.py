"""Classifiers that scikit-learn does not have."""

from featstore.classify.logistic import ShrunkenLogistic
from featstore.classify.prototypes import KMeansClassifier, SOMClassifier

__all__ = ["KMeansClassifier", "SOMClassifier", "ShrunkenLogistic"]
