"""What the classifiers share."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from featstore.core.matrix import Values


class Classifier(ClassifierMixin, BaseEstimator, ABC):
    """Takes dense or sparse input, and predicts the most probable class."""

    def _training(self, X: Any, y: Any) -> tuple[Values, np.ndarray]:
        """The checked values, and each sample's place in `classes_`."""
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=np.float64)
        check_classification_targets(y)
        self.classes_, classes = np.unique(y, return_inverse=True)
        return X, classes

    def _new(self, X: Any) -> Values:
        check_is_fitted(self)
        return validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=False)

    @abstractmethod
    def predict_proba(self, X: Any) -> np.ndarray:
        """Samples x classes."""

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
