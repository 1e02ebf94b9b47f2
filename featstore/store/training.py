"""The samples that a table, a model or an evaluation learns from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from featstore.core.errors import FeatstoreError, log, some
from featstore.core.sequences import Sequences
from featstore.core.tiles import TiledMatrix
from featstore.store.dataset import Dataset
from featstore.store.item import counted


@dataclass
class Training:
    dataset: Dataset
    mask: np.ndarray
    labelled: bool = True

    @classmethod
    def of(cls, dataset: Dataset, mask: np.ndarray | None = None, needs_labels: bool = True) -> "Training":
        """The samples under `mask`. Work that needs labels leaves out the samples without one."""
        mask = np.ones(len(dataset), bool) if mask is None else mask
        has_label = dataset.labels != ""
        classes = counted(dataset.labels[mask])
        if not needs_labels:
            return cls(dataset, mask, labelled=len(classes) > 1 and bool(has_label[mask].all()))
        if not classes:
            raise FeatstoreError(
                f"{dataset.name} has no labels, and this needs them. "
                "Load it with --labels, --label-column, --label-pattern or LABEL=FILE."
            )
        if len(classes) == 1:
            raise FeatstoreError(
                f"This needs two or more classes, but these samples of {dataset.name} have only one class, "
                f"{some(classes)}. Load a second, or make one from sequences with --background."
            )
        if unlabelled := int((mask & ~has_label).sum()):
            log.warning(
                "%s samples of %s have no label, so nothing is learnt from them.", unlabelled, dataset.name
            )
        return cls(dataset, mask & has_label)

    def __len__(self) -> int:
        return int(self.mask.sum())

    @cached_property
    def X(self) -> Sequences | TiledMatrix:
        return self.dataset.data if self.mask.all() else self.dataset.data.where(self.mask)

    @cached_property
    def y(self) -> np.ndarray | None:
        return self.dataset.labels[self.mask] if self.labelled else None

    @cached_property
    def classes(self) -> dict[str, int]:
        return {} if self.y is None else counted(self.y)

    @property
    def samples(self) -> pl.DataFrame:
        return self.dataset.samples.filter(self.mask)

    def groups(self, expression: str | None = None) -> np.ndarray | None:
        groups = self.dataset.groups(expression)
        return None if groups is None else groups[self.mask]

    def inner_groups(self) -> Any:
        """The groups for tuning and cross-fitting: the stored ones, joined with near-copies."""
        from featstore.evaluate import training_groups

        return training_groups(self.X, self.groups())
