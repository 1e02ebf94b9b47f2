"""The report as one HTML file that needs nothing else."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import polars as pl
from jinja2 import Environment, PackageLoader, StrictUndefined

from featstore.core.errors import FeatstoreError
from featstore.core.progress import track
from featstore.report import genes, motifs, performance, samples, tables, words
from featstore.report.findings import leading
from featstore.report.study import NothingToShow, Scored, Study
from featstore.report.style import HALF, StyledFigure
from featstore.store import Store

T = TypeVar("T")
_Plan = tuple[str, Callable[[Study], StyledFigure], str, str]  # section, figure, title, caption
_LEADING = 5


@dataclass(frozen=True)
class _Panel:
    section: str
    title: str
    caption: str
    svg: str
    inches: float

    @property
    def wide(self) -> bool:
        return self.inches > HALF


def destination(path: str | PathLike[str]) -> Path:
    """The path, refused before any work if it cannot be a file."""
    path = Path(path)
    if path.is_dir() or not path.absolute().parent.is_dir():
        raise FeatstoreError(f"Cannot write {path}. Name a file in a folder that exists.")
    return path


def page_path(path: str | PathLike[str]) -> Path:
    if Path(path).suffix.lower() not in ("", ".html", ".htm"):
        raise FeatstoreError(f"A report is HTML, so {path} must end in .html. A browser can print it as PDF.")
    return destination(path)


def _if_any(find: Callable[[], T]) -> tuple[T | None, str | None]:
    """The result, or the reason that there is none."""
    try:
        return find(), None
    except NothingToShow as reason:
        return None, str(reason)


def _plans(study: Study, scored: Scored | None) -> list[_Plan]:
    drawn, unit = len(study.drawn.y), words.unit(study)
    among = f" From {drawn:,} {unit}, drawn evenly from the classes." * (drawn < len(study.training))
    box = "Boxes span the middle half, and whiskers the middle 90%."
    seen = " Descriptive: these same samples chose the {}, so even random labels can look separated."
    seen *= study.training.labelled
    sites = "The share of each class's sequences in which the motif starts at each place."
    plans: list[_Plan] = [
        ("data", samples.class_sizes, "Class sizes", ""),
        ("data", samples.sample_traits, f"The {unit} in each class", box),
        (
            "features",
            motifs.logos,
            "The best motifs, and where they match",
            sites + among + seen.format("motifs"),
        ),
        (
            "features",
            motifs.class_logos,
            "What each class conserves",
            "Taller letters are more conserved." + among,
        ),
        (
            "features",
            genes.heat_map,
            "Clustered heat map",
            "Ward's clustering." + among + seen.format("genes"),
        ),
        ("features", genes.gene_boxes, "The best genes in each class", box + among + seen.format("genes")),
        (
            "features",
            genes.pca,
            "Principal components",
            "Of the genes in the table." + among + seen.format("genes"),
        ),
    ]
    if scored is None:
        return plans
    settings, chance = scored.settings, " Dashes mark chance."
    spread = f"The mean, and a bar of one {settings['spread']}." + " Small dots are folds." * (
        not settings["pooled"]
    )
    held_out = "Held-out predictions" + " of the first repeat" * (settings["repeats"] > 1)
    curves = held_out + (", each class against the rest." if settings["positive"] is None else "." + chance)
    sizes = (
        f"Logistic regression in a separate {performance.SIZE_FOLDS}-fold test, with features ranked inside "
        "each fold, so it can differ from the main score."
    )
    return [
        *plans,
        ("performance", performance.comparison, "Scores and their spread", spread + chance),
        ("performance", performance.accuracy_by_size, "How many features it takes", sizes + among),
        ("performance", performance.roc, "ROC curve", curves),
        ("performance", performance.precision_recall, "Precision and recall", curves),
        (
            "performance",
            performance.confusion_matrix,
            "Confusion matrix",
            held_out + ", shaded by share of the row.",
        ),
        ("performance", performance.confidence, "How sure the model was", f"{held_out}. {box}"),
    ]


def _panel(study: Study, plan: _Plan) -> _Panel | None:
    section, draw, title, caption = plan
    fig, _ = _if_any(lambda: draw(study))
    return None if fig is None else _Panel(section, title, caption, fig._repr_svg_(), fig.get_figwidth())


def _leads(study: Study, best: pl.DataFrame) -> Iterator[tuple[str, str, str | None]]:
    """The name, the words under it, and its class's colour."""
    if "enriched" not in best:
        return
    symbols = dict(study.top["feature", "name"].iter_rows())
    for row in best.drop_nulls("enriched").head(_LEADING).iter_rows(named=True):
        name, label = row[best.columns[0]], row["enriched"]
        text = f"higher in “{label}”"
        if "in_that_class" in row:
            text = f"in {row['in_that_class']} of “{label}”, {row['in_the_rest']} of the rest"
        if (row.get("q_value") or 0) > 0.05:
            text += f"; q = {row['q_value']:.2g}, may be chance"
        yield symbols.get(name, name), text, tables.class_colour(study, label)


def _context(study: Study) -> dict[str, Any]:
    scored, unscored = _if_any(lambda: study.scored)
    top, featureless = _if_any(lambda: study.top)
    plans = _plans(study, scored)
    panels = [_panel(study, plan) for plan in track(plans, "Drawing the report", len(plans))]
    best = leading(study)
    return {
        "study": study,
        "unit": words.unit(study),
        "scored": scored,
        "unscored": unscored,
        "featureless": featureless,
        "verdict": words.verdict(study, scored) if scored else "These data have no score",
        "answer": words.answer(study, scored) if scored else unscored,
        "leading": list(_leads(study, best)),
        "leading_kind": best.columns[0],
        "facts": list(words.facts(study)),
        "features": [] if top is None else tables.feature_table(study, scored),
        "recipes": tables.score_table(scored) if scored else [],
        "panels": list(filter(None, panels)),
        "methods": words.methods(study, scored),
        "commands": words.commands(study, scored),
    }


def write_report(store: Store, name: str, path: str | PathLike[str]) -> Path:
    """Write the report of a dataset, table, evaluation or model. The store is not changed."""
    path = page_path(path)
    templates = Environment(
        loader=PackageLoader("featstore.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    with store.working():
        path.write_text(templates.get_template("report.html").render(_context(Study(store[name]))), "utf-8")
    return path
