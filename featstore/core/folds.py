"""Stratified folds that keep each group whole, for evaluation and for every inner tuning loop."""

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

Split = tuple[np.ndarray, np.ndarray]  # training rows, test rows


def stratified(y: np.ndarray, groups: np.ndarray | None, folds: int, seed: int = 0) -> list[Split]:
    """At most `folds` splits: fewer if the smallest class is smaller than that."""
    folds = max(2, min(folds, np.unique(y, return_counts=True)[1].min()))
    kind = StratifiedKFold if groups is None else StratifiedGroupKFold
    return list(kind(folds, shuffle=True, random_state=seed).split(y, y, groups))
