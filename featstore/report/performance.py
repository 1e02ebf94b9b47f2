"""Figures of the score. All of them come from samples that the fitted steps never saw."""

from collections.abc import Callable
from dataclasses import replace
from textwrap import fill
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator
from sklearn import metrics
from sklearn.base import clone

from featstore.recipes import parse
from featstore.recipes.calls import is_ours
from featstore.report.study import NothingToShow, Study
from featstore.report.style import (
    COLOURS,
    GREY,
    HALF,
    INK,
    WIDE,
    StyledFigure,
    boxes,
    colour,
    figure,
    percent,
    short,
)

METRICS = {
    "balanced_accuracy": "Balanced accuracy",
    "accuracy": "Accuracy",
    "auc": "ROC AUC",
    "average_precision": "Average precision",
    "mcc": "MCC",
}
ROLES = ("features", "prepare", "select", "model")
MOST_COMPARED, SIZE_FOLDS = 24, 3
_SIZES = (1, 3, 10, 30, 100, 300)
_CHANCE: dict[str, Any] = {"color": GREY, "linestyle": (0, (3, 3)), "linewidth": 1}
_HEIGHT, _FEW_CLASSES = 3.4, 4


def recipe_names(scores: pl.DataFrame) -> list[str]:
    """Each row's steps, leaving out those that all rows share."""
    roles = [role for role in ROLES if scores[role].n_unique() > 1] or ["model"]
    return [" > ".join(steps) for steps in scores[roles].iter_rows()]


@figure
def comparison(study: Study) -> StyledFigure:
    """Each recipe's balanced accuracy with its spread or, for a single recipe, each of its metrics."""
    scored = study.scored
    scores, folds = scored.evaluation.scores.head(MOST_COMPARED), scored.evaluation.folds
    several, chance = len(scores) > 1, 1 / len(scored.settings["classes"])
    if several:
        lines = [
            (fill(name, 48), row, "balanced_accuracy", chance)
            for row, name in enumerate(recipe_names(scores), 1)
        ]
    else:
        positive = scored.settings["positive"]
        share = chance if positive is None else (scored.predictions["label"] == positive).mean()
        levels = (chance, scored.scores["baseline"], 0.5, share, 0)
        lines = [
            (name, 1, metric, level) for (metric, name), level in zip(METRICS.items(), levels, strict=True)
        ]
    fig = StyledFigure(*((WIDE, 0.9 + 0.36 * len(lines)) if several else (HALF, _HEIGHT)))
    ax, rng, lowest = fig.subplots(), np.random.default_rng(0), 0.0
    for at, (_, row, metric, level) in enumerate(lines):
        ax.plot([level, level], [at - 0.5, at + 0.5] if several else [at - 0.3, at + 0.3], **_CHANCE)
        if (mean := scores[metric][row - 1]) is None:
            continue
        spread, shade = scores[f"{metric}_sd"][row - 1] or 0, COLOURS[0] if row == scored.row else GREY
        if not scored.settings["pooled"]:
            own = folds.filter(row=row)[metric].drop_nulls()
            ax.scatter(own, at + rng.uniform(-0.2, 0.2, len(own)), 10, shade, alpha=0.3, linewidths=0)
        ax.plot([mean - spread, min(mean + spread, 1)], [at, at], color=shade, linewidth=2)
        ax.plot(mean, at, "o", color=shade, markersize=8, markeredgecolor="white")
        ax.text(1.01, at, f"{mean:.2f}", transform=ax.get_yaxis_transform(), va="center", fontweight="bold")
        lowest = min(lowest, mean - spread)
    ax.set_yticks(range(len(lines)), [line[0] for line in lines])
    ax.set(ylim=(len(lines) - 0.5, -0.5), xlabel="Balanced accuracy" if several else "Score")
    ax.set_xlim(None if several else lowest - 0.04, 1.03)
    ax.grid(axis="x")
    return fig


def _curves(
    study: Study, draw: Callable[[Axes, np.ndarray, np.ndarray, str], Any]
) -> tuple[StyledFigure, Axes]:
    """One curve for the positive class or, without one, for each class against the rest."""
    scored = study.scored
    classes, labels = scored.settings["classes"], scored.predictions["label"]
    names = study.classes if scored.settings["positive"] is None else [scored.settings["positive"]]
    names = [name for name in names if 0 < (labels == name).sum() < len(labels)]
    if not names:
        raise NothingToShow("The tested samples are all of one class.")
    below = len(names) > _FEW_CLASSES
    fig = StyledFigure(HALF, _HEIGHT + below * 0.1 * (len(names) + 2))
    ax = fig.subplots()
    lines = [
        draw(
            ax,
            (labels == name).to_numpy(),
            scored.probabilities[:, classes.index(name)],
            colour(study.classes.index(name)),
        )
        for name in names
    ]
    for line in lines[len(COLOURS) :]:
        line.set_linestyle(":")
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    texts = [short(name) for name in names]
    if below:
        fig.legend(lines, texts, loc="outside lower center", ncols=2, fontsize=8)
    else:
        ax.legend(lines, texts, loc="lower center" if draw is _precision_recall else "lower right")
    return fig, ax


def _roc(ax: Axes, truth: np.ndarray, scores: np.ndarray, shade: str) -> Any:
    return ax.plot(*metrics.roc_curve(truth, scores)[:2], color=shade)[0]


def _precision_recall(ax: Axes, truth: np.ndarray, scores: np.ndarray, shade: str) -> Any:
    precision, recall, _ = metrics.precision_recall_curve(truth, scores, drop_intermediate=True)
    return ax.plot(recall, precision, color=shade, drawstyle="steps-post")[0]


@figure
def roc(study: Study) -> StyledFigure:
    """ROC curves of the held-out predictions."""
    fig, ax = _curves(study, _roc)
    ax.plot([0, 1], [0, 1], **_CHANCE)
    ax.set(xlabel="False positive rate", ylabel="True positive rate")
    return fig


@figure
def precision_recall(study: Study) -> StyledFigure:
    """Precision-recall curves of the held-out predictions."""
    fig, ax = _curves(study, _precision_recall)
    if (positive := study.scored.settings["positive"]) is not None:
        ax.axhline(float(np.mean(study.scored.predictions["label"].to_numpy() == positive)), **_CHANCE)
    ax.set(xlabel="Recall", ylabel="Precision")
    return fig


@figure
def confusion_matrix(study: Study) -> StyledFigure:
    """What each class's held-out samples were taken for."""
    classes = [name for name in study.scored.settings["classes"] if name in study.classes]
    pairs = study.scored.predictions.group_by("label", "predicted").len().iter_rows()
    found = {(label, predicted): count for label, predicted, count in pairs}
    counts = np.array([[found.get((label, predicted), 0) for predicted in classes] for label in classes])
    shares = counts / [[(study.scored.predictions["label"] == label).sum() or 1] for label in classes]
    few, names = len(classes) <= _FEW_CLASSES, [short(name) for name in classes]
    fig = StyledFigure(*((HALF, _HEIGHT) if few else (WIDE * 0.8, 3 + 0.25 * len(classes))))
    ax = fig.subplots()
    ax.imshow(shares, "Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    for (row, column), count in np.ndenumerate(counts):
        if few or count:
            text = f"{count:,}" + f"\n{shares[row, column]:.0%}" * few
            shade = "white" if shares[row, column] > 0.55 else INK
            ax.text(column, row, text, ha="center", va="center", color=shade, fontsize=10 if few else 8.5)
    slant: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(range(len(names)), names, **(slant if max(map(len, names)) * len(names) > 36 else {}))
    ax.set_yticks(range(len(names)), names)
    ax.set(xlabel="Predicted class", ylabel="True class", frame_on=False)
    ax.tick_params(length=0)
    return fig


@figure
def confidence(study: Study) -> StyledFigure:
    """The probability that the model gave to each held-out sample's true class."""
    scored = study.scored
    classes, labels = scored.settings["classes"], scored.predictions["label"].to_numpy().astype(str)
    own = scored.probabilities[np.arange(len(labels)), np.searchsorted(classes, labels)]
    many = len(study.classes) > _FEW_CLASSES
    fig = StyledFigure(*((WIDE * 0.8, 0.8 + 0.27 * len(study.classes)) if many else (HALF, _HEIGHT)))
    ax = fig.subplots()
    boxes(ax, own, labels, study.classes, upright=False)
    ax.axvline(1 / len(classes), **_CHANCE)
    ax.set_yticks(range(len(study.classes)), map(short, study.classes))
    ax.set(xlabel="Probability of the true class", xlim=(-0.02, 1.02), ylim=(len(study.classes) - 0.4, -0.6))
    return fig


@figure
def accuracy_by_size(study: Study) -> StyledFigure:
    """Balanced accuracy of logistic regression on the best few features, ranked anew inside each fold.

    The ranking is the recipe's own selector's if that takes `n`, and otherwise the moderated t's.
    """
    if study.has_blocks:
        raise NothingToShow("One of these features can sum up thousands of patterns, so a count says little.")
    recipe = study.recipe
    selector = (
        recipe.select if is_ours(recipe.select) and hasattr(recipe.select, "n") else parse("select", "ttest")
    )
    model = parse("model", "logistic:class_weight=balanced")
    recipes = [replace(recipe, select=clone(selector).set_params(n=n), model=model) for n in _SIZES]
    result = study.score_drawn(recipes, SIZE_FOLDS)
    columns = "n_features", "balanced_accuracy", "balanced_accuracy_sd"
    sizes, means, spreads = result.scores[columns].unique("n_features").sort("n_features").to_numpy().T
    if len(sizes) < 2:
        raise NothingToShow("There is only one number of features to try.")
    fig = StyledFigure(HALF, _HEIGHT)
    ax = fig.subplots()
    ax.fill_between(
        sizes, means - spreads, np.minimum(means + spreads, 1), color=COLOURS[0], alpha=0.15, lw=0
    )
    ax.plot(sizes, means, "o-", color=COLOURS[0])
    ax.axhline(1 / len(result.settings["classes"]), **_CHANCE)
    ax.set(xscale="log", xlabel="Features", ylabel="Balanced accuracy", ylim=(None, 1.02))
    ticks = sizes[np.append(sizes[1:] > 1.5 * sizes[:-1], True)]
    ax.set_xticks(ticks, [f"{size:.0f}" for size in ticks])
    ax.xaxis.set_minor_locator(NullLocator())
    ax.yaxis.set_major_formatter(percent)
    ax.grid(axis="y")
    return fig
