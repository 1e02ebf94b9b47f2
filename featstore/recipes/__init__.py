"""Step names to estimators and back, and fitting them in order without building what is not selected."""

from featstore.recipes.features import FittedFeatures, fit_features
from featstore.recipes.predictor import FittedModel, fit_model
from featstore.recipes.recipe import Recipe, grid
from featstore.recipes.steps import Step, parse

__all__ = ["FittedFeatures", "FittedModel", "Recipe", "Step", "fit_features", "fit_model", "grid", "parse"]
