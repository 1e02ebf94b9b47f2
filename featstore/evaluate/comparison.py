"""Scoring a grid of recipes on shared folds, as tables."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from featstore.core.errors import FeatstoreError
from featstore.core.progress import track
from featstore.evaluate import notes
from featstore.evaluate.fitting import Outcome, fit_grid, subset
from featstore.evaluate.metrics import METRICS
from featstore.evaluate.protocol import (
    Folds,
    Protocol,
    cross_validation,
    fixed_test,
    positive_class,
)
from featstore.evaluate.scoring import BALANCED, Scorer
from featstore.evaluate.tuning import best_first, fit_tuned
from featstore.generate.inputs import whole
from featstore.recipes import Recipe
from featstore.recipes.features import Data, as_data

Rows = list[list[Outcome]]  # for each row of the result, its outcome on each split


@dataclass(frozen=True)
class Evaluation:
    """`row` ties the frames together. It counts from 1, the best, as `repeat` and `fold` do.

    Attributes:
        scores: A row for each recipe: its steps, `n_features`, each metric with its `_sd`, `baseline`,
            `p_value` (against row 1) and `permutation_p`.
        folds: Each fold's metrics, null where the fold holds too few classes.
        predictions: Each tested sample's `label`, `predicted` class and `scores` in class order.
        selections: In how many `folds` each feature was chosen, and that as a `frequency`.
        notes: What must be read beside the score.
        settings: The classes, the positive one and the protocol, as JSON.
    """

    scores: pl.DataFrame
    folds: pl.DataFrame
    predictions: pl.DataFrame
    selections: pl.DataFrame
    notes: list[str]
    settings: dict[str, Any]


def _labelled(X: Any, samples: pl.DataFrame, role: str) -> tuple[Data, pl.DataFrame, np.ndarray]:
    X = as_data(X)
    if len(X) != len(samples):
        raise FeatstoreError(f"The {role} data has {len(X):,} samples but {len(samples):,} rows of labels.")
    rows = np.flatnonzero(samples["label"].is_not_null())
    if not len(rows):
        raise FeatstoreError(f"The {role} samples have no labels. Load them with --labels or LABEL=FILE.")
    return X if len(rows) == len(X) else subset(X, rows), samples[rows].cast({"label": pl.String}), rows


def _check(recipes: list[Recipe], cv: Folds, repeats: int, seed: int, permutations: int, fixed: bool) -> None:
    if not recipes or any(recipe.model is None for recipe in recipes):
        raise FeatstoreError("Give at least one recipe to evaluate, each with a model.")
    if cv not in (None, "loo"):
        whole("Unless it is 'loo', cv", cv, 2)
    for name, value, least in ("repeats", repeats, 1), ("seed", seed, 0), ("permutations", permutations, 0):
        whole(name, value, least)
    if fixed and (cv is not None or repeats > 1):
        raise FeatstoreError("--test is one fixed split, so it takes no --cv or --repeats.")
    if cv == "loo" and repeats > 1:
        raise FeatstoreError("Leave-one-out has the same folds every time, so it takes no --repeats.")


def _permutation_p(
    protocol: Protocol, fit: Callable[..., Rows], observed: np.ndarray, permutations: int
) -> np.ndarray:
    """Each row meets the best row under shuffled labels, so a large grid cannot buy a small p-value."""
    if not permutations:
        return np.full(len(observed), np.nan)
    rng, reached = np.random.default_rng(protocol.seed), np.ones(len(observed))
    for _ in track(range(permutations), "Permuting labels", permutations):
        scorer = Scorer(protocol.permuted(rng), None)
        reached += max(scorer.mean(own)[BALANCED] for own in fit(scorer.protocol)) >= observed - 1e-12
    return reached / (permutations + 1)


def _choice_labels(recipes: list[Recipe]) -> dict[str, str]:
    options = {role: list(dict.fromkeys(one.labels[role] for one in recipes)) for role in recipes[0].labels}
    return {role: own[0] if len(own) == 1 else f"best of {' | '.join(own)}" for role, own in options.items()}


def _folds(scorer: Scorer, rows: Rows) -> pl.DataFrame:
    places = [(repeat, fold) for repeat, own in enumerate(scorer.protocol.splits) for fold in range(len(own))]
    keys = np.array([(row, *place) for row in range(len(rows)) for place in places]) + 1
    metrics = pl.DataFrame(np.vstack([scorer.by_fold(own) for own in rows]), METRICS, orient="row")
    widths = pl.Series("n_features", [outcome.width for own in rows for outcome in own])
    return pl.DataFrame(keys, ["row", "repeat", "fold"], orient="row").hstack(
        [widths, *metrics.fill_nan(None)]
    )


def _predictions(scorer: Scorer, rows: Rows, folds: pl.DataFrame) -> pl.DataFrame:
    outcomes, tests = [outcome for own in rows for outcome in own], scorer.tests * len(rows)
    keys = folds["row", "repeat", "fold"][np.repeat(np.arange(len(tests)), [len(test) for test in tests])]
    predicted = np.concatenate([outcome.predicted for outcome in outcomes])
    return keys.hstack(scorer.protocol.tested["id", "label"][np.concatenate(tests)]).with_columns(
        predicted=pl.Series(scorer.protocol.task.classes).gather(predicted),
        scores=pl.Series(np.vstack([outcome.scores for outcome in outcomes])).arr.to_list(),
    )


def _selections(rows: Rows) -> pl.DataFrame:
    counted = [
        (row, feature, folds, folds / len(own))
        for row, own in enumerate(rows, 1)
        for feature, folds in Counter(name for one in own for name in one.selected.tolist()).most_common()
    ]
    schema = {"row": pl.Int64, "feature": pl.String, "folds": pl.Int64, "frequency": pl.Float64}
    return pl.DataFrame(counted, schema, orient="row")


def _scores(
    scorer: Scorer, rows: Rows, labels: list[dict[str, str]], means: np.ndarray, permutation_p: np.ndarray
) -> pl.DataFrame:
    table = []
    for at, own in enumerate(rows):
        row = {"row": at + 1, **labels[at], "n_features": np.mean([outcome.width for outcome in own])}
        for name, mean, spread in zip(METRICS, means[at], scorer.spread(own), strict=True):
            row |= {name: mean, f"{name}_sd": spread}
        p_value = scorer.p_value(own, rows[0]) if at else np.nan
        table.append(
            row | {"baseline": scorer.baseline(), "p_value": p_value, "permutation_p": permutation_p[at]}
        )
    return pl.DataFrame(table).fill_nan(None)


def evaluate(
    X: Any,
    samples: pl.DataFrame,
    recipes: list[Recipe],
    *,
    cv: Folds = None,
    repeats: int = 1,
    seed: int = 0,
    groups: np.ndarray | None = None,
    test: tuple[Any, pl.DataFrame] | None = None,
    positive: str | None = None,
    permutations: int = 0,
    tune: bool = False,
    near_copies: bool = True,
) -> Evaluation:
    """Score every recipe on the same folds, fitting all its steps inside each. See docs/evaluation.md.

    `samples` has `id`, `label` and any annotations, for each row of X. With `tune`, the recipes form one
    model, which picks among them by inner cross-validation. Without `near_copies`, only identical
    sequences are kept in one fold, as most published scores have it.
    """
    _check(recipes, cv, repeats, seed, permutations, test is not None)
    total = len(samples)
    if groups is not None and len(groups) != total:
        raise FeatstoreError(
            f"There are {total:,} samples but {len(groups):,} group values. Give one for each."
        )
    X, samples, kept = _labelled(X, samples, "training")
    groups = None if groups is None else np.asarray(groups)[kept]
    positive = positive_class(samples["label"], positive)
    if test is None:
        protocol = cross_validation(X, samples, groups, cv, repeats, seed, near_copies)
    else:
        protocol = fixed_test(X, samples, groups, *_labelled(*test, "test")[:2], seed)
    remarks = notes.on_data(protocol, samples)
    if unlabelled := total - len(samples) + (len(test[1]) - len(protocol.tested) if test else 0):
        remarks.append(f"{unlabelled:,} samples have no label and were left out.")
    tune = tune and len(recipes) > 1

    def fit(protocol: Protocol) -> Rows:
        splits = [split for own in protocol.splits for split in own]
        method = partial(fit_tuned, seed=seed) if tune else fit_grid
        return method(protocol.task, recipes, splits, "Evaluating")

    classes = protocol.task.classes.tolist()
    scorer, rows = Scorer(protocol, None if positive is None else classes.index(positive)), fit(protocol)
    labels = [_choice_labels(recipes)] if tune else [recipe.labels for recipe in recipes]
    means = np.array([scorer.mean(own) for own in rows])
    order = best_first(means)
    rows, labels, means = [rows[at] for at in order], [labels[at] for at in order], means[order]
    permutation_p = _permutation_p(protocol, fit, means[:, BALANCED], permutations)
    settings = {
        "classes": classes,
        "positive": positive,
        "protocol": protocol.words,
        "samples": len(samples),
        "folds": len(protocol.splits[0]),
        "repeats": int(repeats),
        "seed": int(seed),
        "permutations": int(permutations),
        "tune": tune,
        "near_copies": near_copies,
        "ranked_by": METRICS[BALANCED],
        "pooled": scorer.pooled,
        "spread": "jackknife standard error" if scorer.pooled else "standard deviation over folds",
        "order": order.tolist(),  # each row's place in `recipes`
        **protocol.settings,
    }
    folds = _folds(scorer, rows)
    return Evaluation(
        _scores(scorer, rows, labels, means, permutation_p),
        folds,
        _predictions(scorer, rows, folds),
        _selections(rows),
        [*notes.on_results(recipes, rows, tune), *remarks],
        settings,
    )
