"""The first paper's splice grid, beside scikit-learn's loop, and the cost of finding near-copies."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from harness import arguments, compare, measure, planted, row
from sklearn.model_selection import cross_val_score

from featstore.evaluate import evaluate, training_groups
from featstore.evaluate.protocol import cross_validation
from featstore.recipes import Recipe, grid
from featstore.recipes.features import as_data

FEATURES = ["msg:k=1-5", "kgrams:k=1-5", "positions", "pairs"]
MODELS = ["tree", "logistic", "svm"]


def splice() -> tuple[pl.DataFrame, list[Recipe]]:
    samples = pl.read_csv(Path(__file__).parent.parent / "data" / "splice.csv")
    return samples, grid("sequences", FEATURES, select="cfs", model=MODELS)


def ours() -> Callable[[], Any]:
    samples, recipes = splice()

    def work() -> list[float]:
        result = evaluate(samples["sequence"], samples, recipes, cv=10)
        return result.scores["accuracy"].gather(np.argsort(result.settings["order"])).to_list()

    return work


def looped() -> Callable[[], Any]:
    """The same estimators on the same folds, warmed up here since the loop is too slow to repeat."""
    samples, recipes = splice()
    X, y = samples["sequence"].to_list(), samples["label"].to_numpy()
    [folds] = cross_validation(as_data(X), samples, None, 10, 1, 0).splits
    for recipe in recipes:
        recipe.pipeline().fit(X[::10], y[::10])
    return lambda: [cross_val_score(recipe.pipeline(), X, y, cv=folds).mean() for recipe in recipes]


def near_copies(n: int) -> Callable[[], Any]:
    X = as_data(planted(n, 200)[0])
    return lambda: training_groups(X) is None


def main() -> None:
    only = arguments(__doc__).only
    row("Job", "featstore", "Peer", "Ratio", "Target")
    row(*["---"] * 5)
    if only in (name := "splice grid, 4 x 3, 10-fold"):
        shared, loop = measure(ours, runs=3, budget=40), measure(looped, runs=1)
        assert np.allclose(shared.result, loop.result), (shared.result, loop.result)
        compare(name, shared, "`cross_val_score`", loop, 5)
    for n in 100_000, 1_000_000:
        if only in (name := f"near-copies in {n:,} x 200 nt"):
            row(name, measure(partial(near_copies, n), runs=2), "", "", "")


if __name__ == "__main__":
    main()
