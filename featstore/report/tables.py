"""A report's sortable tables, as cells for the template."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from featstore.report.findings import heaviest
from featstore.report.performance import METRICS, recipe_names
from featstore.report.study import Scored, Study, by_class
from featstore.report.style import GREY, colour

_MOST_CLASS_COLUMNS = 4


@dataclass(frozen=True)
class Cell:
    text: str
    key: float | str | None = None  # what it sorts by; None sorts last
    colour: str | None = None  # of a dot before the text
    bar: float | None = None  # from 0 to 1
    note: str | None = None


@dataclass(frozen=True)
class Column:
    title: str
    meaning: str
    cells: Sequence[Cell]
    kind: str = "number"  # or `text`, or `code`


def _figures(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:#.3g}"


def _probability(value: float) -> str:
    return (
        "<1e-300"
        if value < 1e-300
        else f"{value:.0e}".replace("e-0", "e-")
        if value < 0.001
        else f"{value:.3f}"
    )


def _numbers(values: Any, text: Callable[[float], str] = _figures) -> list[Cell]:
    return [Cell("" if value is None else text(value), value) for value in values]


def class_colour(study: Study, name: str | None) -> str | None:
    return None if name is None else colour(study.classes.index(name)) if name in study.classes else GREY


def _level(value: float | None, binary: bool) -> Cell:
    if value is None:
        return Cell("")
    return Cell(f"{value:.0%}", value, bar=value) if binary else Cell(_figures(value), value)


def _levels(study: Study) -> list[Column]:
    """Each class's mean or frequency; with many classes, the enriched one's and all the others'."""
    rows = study.top.rows(named=True)
    classes, sizes = np.unique(study.fitted_on.y, return_counts=True)
    means = [by_class(row.get("class_means")) or [None] * len(classes) for row in rows]
    titles = classes.tolist()
    if len(classes) > _MOST_CLASS_COLUMNS:
        own = [classes == row["enriched"] for row in rows]
        known = np.nan_to_num(np.array(means, float))
        means = [
            [mean[at].item(), np.average(mean[~at], weights=sizes[~at])] if at.any() else [None, None]
            for mean, at in zip(known, own, strict=True)
        ]
        titles = ["that class", "the others"]
    binary = [row.get("class_counts") is not None for row in rows]
    start, meaning = (
        ("In", "The share that has it") if all(binary) else ("Mean in", "The mean before preparation")
    )
    return [
        Column(
            f"{start} {title}",
            meaning,
            [_level(mean[at], flag) for mean, flag in zip(means, binary, strict=True)],
        )
        for at, title in enumerate(titles)
    ]


def _note(row: dict[str, Any], classes: list[str]) -> str | None:
    """A gene's description, or the patterns that weigh most in a block."""
    patterns = [f"{pattern} ({label})" for pattern, label in heaviest(row, classes)[:2]]
    return f"led by {', '.join(patterns)}" if patterns else row["note"]


def _stability(study: Study, scored: Scored | None) -> list[Cell]:
    if scored is None or scored.settings["folds"] == 1:
        return []
    shares = dict(scored.evaluation.selections.filter(row=scored.row)["feature", "frequency"].iter_rows())
    if not shares or study.has_blocks:  # Every fold has the same blocks.
        return []
    return [
        # Each fold grows its own matrices and spells them its own way, so their names do not recur.
        _level(None if row.get("enrichment") else shares.get(row["feature"], 0), True)
        for row in study.top.rows(named=True)
    ]


def feature_table(study: Study, scored: Scored | None) -> list[Column]:
    """Only the columns that hold something."""
    top, two, classes = study.top, "{:.2f}".format, np.unique(study.fitted_on.y).tolist()
    names = [Cell(row["feature"], row["feature"], note=_note(row, classes)) for row in top.rows(named=True)]
    enriched = [Cell(name or "", name, class_colour(study, name)) for name in top["enriched"]]
    columns = [
        Column("#", "The rank", _numbers(range(1, len(top) + 1), str)),
        Column("Feature", "", names, "text" if study.dataset.is_matrix else "code"),
        Column("Higher in", "The class with the highest mean", enriched, "text"),
        *_levels(study),
        Column("log₂ fold change", "That class over all others", _numbers(top["log2_fold_change"], two)),
        Column("Odds ratio", "That class over all others", _numbers(top["odds_ratio"])),
        Column("Effect size", "Cohen's d", _numbers(top["effect"], two)),
        Column("Score", "The selector's", _numbers(top["score"])),
        Column(
            "q\N{NON-BREAKING HYPHEN}value",
            "The false discovery rate over all candidates",
            _numbers(top["q_value"], _probability),
        ),
        Column("Stability", "The share of folds that chose this same feature", _stability(study, scored)),
    ]
    return [column for column in columns if any(cell.text for cell in column.cells)]


def score_table(scored: Scored) -> list[Column]:
    """The recipes of a comparison; nothing if there is only one."""
    scores = scored.evaluation.scores
    if len(scores) == 1:
        return []
    return [
        Column("#", "The rank", _numbers(scores["row"], str)),
        Column("Recipe", "", [Cell(name, name) for name in recipe_names(scores)], "code"),
        Column("Features", "The mean over folds", _numbers(scores["n_features"], "{:,.0f}".format)),
        *(Column(name, "", _numbers(scores[metric], "{:.3f}".format)) for metric, name in METRICS.items()),
        Column(
            "p against the best", "The corrected paired t-test", _numbers(scores["p_value"], _probability)
        ),
    ]
