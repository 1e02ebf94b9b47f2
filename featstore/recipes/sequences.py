"""The recipe that sequences get when no step is named."""

from typing import Any


def default_sequence_recipe() -> tuple[Any, Any]:
    """The generator and the model. docs/default-recipe.md gives the reasons."""
    return "profile", "logistic:C=0.3"
