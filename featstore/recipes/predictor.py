"""A whole recipe, fitted: data in, classes and probabilities out."""

from typing import Any

import numpy as np
from sklearn.base import clone

from featstore.core.errors import FeatstoreError, log, some
from featstore.core.matrix import Values
from featstore.recipes import calls
from featstore.recipes.features import FittedFeatures, as_labels, fit_candidates
from featstore.recipes.models import NamedModel, probabilities
from featstore.recipes.recipe import Recipe


class FittedClassifier:
    """A recipe's model, fitted on feature values. With no feature, or one class, it gives class shares."""

    def __init__(self, recipe: Recipe, values: Values, y: np.ndarray, groups: np.ndarray | None) -> None:
        self.classes_, counts = np.unique(y, return_counts=True)
        self.shares = counts / counts.sum()
        self.input: Any = None
        self.estimator: Any = None
        if values.shape[1] and len(counts) > 1:
            self.input, self.estimator = recipe.model_input(), clone(recipe.model)
            calls.call(self.estimator.fit, calls.call(self.input.fit_transform, values, y, None), y, groups)

    def decide(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        """Each sample's class, and its probability of every class."""
        if self.estimator is None:
            scores = np.tile(self.shares, (values.shape[0], 1))
        else:
            with calls.blaming(getattr(self.estimator, "estimator_", self.estimator), "cannot predict"):
                values = self.input.transform(values)
                scores = probabilities(self.estimator, values)
                if not isinstance(self.estimator, NamedModel):  # It may have a threshold of its own.
                    return self.estimator.predict(values), scores
        return self.classes_[scores.argmax(axis=1)], scores


class FittedModel:
    """Takes a block of sequences, or of a matrix's rows."""

    def __init__(self, features: FittedFeatures, classifier: FittedClassifier) -> None:
        self.features, self.classifier, self.classes_ = features, classifier, classifier.classes_

    def decide(self, block: Any) -> tuple[np.ndarray, np.ndarray]:
        """`predict` and `predict_proba`, for the cost of one."""
        with calls.native_threads():
            return self.classifier.decide(self.features.transform(block))

    def predict(self, block: Any) -> np.ndarray:
        return self.decide(block)[0]

    def predict_proba(self, block: Any) -> np.ndarray:
        return self.decide(block)[1]


def class_labels(y: Any) -> np.ndarray:
    labels = as_labels(y)
    if labels is None:
        raise FeatstoreError("A model needs labels, and these samples have none.")
    if len(classes := np.unique(labels)) < 2:
        raise FeatstoreError(f"A model needs more than one class, but the only label is {some(classes)}.")
    return labels


def fit_model(
    recipe: Recipe, X: Any, y: Any, groups: np.ndarray | None = None, describe: bool = False
) -> FittedModel:
    """The model learns from the steps' `fit_transform` output, as it would in a `Pipeline`."""
    y = class_labels(y)
    with calls.native_threads():
        candidates, features, columns = fit_candidates(recipe, X, y, groups, describe)
        if not features.width:
            log.warning("No feature was kept, so this model always predicts the largest class.")
        return FittedModel(features, FittedClassifier(recipe, candidates.values(columns), y, groups))
