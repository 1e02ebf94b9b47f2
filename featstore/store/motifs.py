"""The motif files that recipes name: recording them, and noticing one that has seen a dataset's labels."""

import re
from pathlib import Path

from featstore.core.errors import FeatstoreError
from featstore.recipes import Recipe
from featstore.recipes.steps import motif_readers
from featstore.store.dataset import Dataset
from featstore.store.parts import hashed

_LEARNT = "Learnt by featstore from the labels of the dataset sha256:"


def _texts(recipes: list[Recipe]) -> list[str]:
    return [step.text for recipe in recipes for step in motif_readers(recipe.features)]


def sources(recipes: list[Recipe]) -> list[dict[str, str]]:
    """For a manifest, so that `show` can tell when a file has changed."""
    files = (Path(step.file) for recipe in recipes for step in motif_readers(recipe.features))
    return hashed(list(dict.fromkeys(files)))


def origins(recipe: Recipe, learnt_from: Dataset | None) -> list[str]:
    """The lines with which an exported file names each dataset whose labels shaped its motifs."""
    inherited = (line for text in _texts([recipe]) for line in re.findall(rf"{_LEARNT}\w+", text))
    own = [] if learnt_from is None else [_LEARNT + learnt_from.stored.content_hash]
    return list(dict.fromkeys([*inherited, *own]))


def has_seen(recipes: list[Recipe], dataset: Dataset) -> bool:
    return any(_LEARNT + dataset.stored.content_hash in text for text in _texts(recipes))


def check_unseen(recipes: list[Recipe], scored: Dataset) -> None:
    if has_seen(recipes, scored):
        raise FeatstoreError(
            f"The motifs in that file were learnt from the labels of {scored.name}, so any score on it "
            "would be inflated. Use --features pwm, which learns them inside each fold, or score other "
            "samples with --test."
        )
