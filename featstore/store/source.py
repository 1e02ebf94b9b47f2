"""What `evaluate` and `train` start from: a dataset, or a table or model that lends its recipe."""

from dataclasses import dataclass
from typing import Any

from featstore.core.errors import FeatstoreError
from featstore.recipes import Recipe, grid
from featstore.store import motifs
from featstore.store.dataset import Dataset
from featstore.store.fitted import Fitted, step_options
from featstore.store.manifest import Version
from featstore.store.training import Training

FEATURE_ROLES = ("features", "prepare", "select")


def is_given(step: Any) -> bool:
    """Not `bool(step)`, which asks an unfitted forest for its length."""
    return step not in (None, "", (), [])


@dataclass
class Source:
    given: str  # the name as the user wrote it, which says whether its version is pinned
    item: Dataset | Fitted

    @property
    def dataset(self) -> Dataset:
        return self.item if isinstance(self.item, Dataset) else self.item.dataset

    @property
    def inputs(self) -> dict[str, Version]:
        return {self.given: self.item.stored}

    @property
    def fit_on(self) -> str | None:
        return self.item.details.get("fit_on")

    def recipes(self, steps: dict[str, Any], seed: int) -> list[Recipe]:
        """A table's stored columns are never used: they were chosen with every fold's labels."""
        if isinstance(self.item, Fitted):
            own = self.item.recipe
            lent = {role: getattr(own, role) for role in steps}
            for role in (role for role in FEATURE_ROLES if is_given(steps[role]) and is_given(lent[role])):
                raise FeatstoreError(
                    f"{self.item.name} already has a --{role} step, {own.labels[role]}. "
                    f"To try another, start from its dataset, {self.dataset.name}."
                )
            steps = {role: steps[role] if is_given(steps[role]) else lent[role] for role in lent}
            steps["select"] = steps["select"] if is_given(steps["select"]) else "none"
        return grid(self.dataset.details["data"], **steps, seed=seed)

    def sources(self, recipes: list[Recipe]) -> list[dict[str, str]]:
        """The motif files that were read just now. A table's own are in its lineage already."""
        return motifs.sources(recipes) if isinstance(self.item, Dataset) else []

    def options(self, recipes: list[Recipe]) -> dict[str, list[str]]:
        """The command-line options that give these recipes from this source."""
        lent = self.item.details.get("steps", {})
        rows = [step_options(recipe) for recipe in recipes]
        return {
            role: list(dict.fromkeys(filter(None, (row[role] for row in rows))))
            for role in rows[0]
            if role == "model" or lent.get(role, "none") == "none"
        }

    def training(self, fit_on: str | None = None) -> Training:
        """The labelled samples, keeping out any that the table's own `--fit-on` held back."""
        if chosen_by := self.dataset.details.get("chosen_by"):
            raise FeatstoreError(
                f"The columns of {self.dataset.name} come from {chosen_by}, which saw the labels, so any "
                "score would be inflated. Evaluate or train from that table, whose recipe is refitted."
            )
        if fit_on:
            return Training.of(self.dataset, self.dataset.where(fit_on))
        if isinstance(self.item, Fitted) and self.fit_on:
            return Training.of(self.dataset, self.item.training.mask)
        return Training.of(self.dataset)
