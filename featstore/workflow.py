"""From files to features, a score, a model and a report, in one call."""

import re
from dataclasses import dataclass
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any

from featstore.core.errors import FeatstoreError, log, some
from featstore.recipes import grid
from featstore.recipes.recipe import Choices
from featstore.store import Store
from featstore.store.dataset import Dataset
from featstore.store.evaluation import Evaluation
from featstore.store.materialize import only
from featstore.store.model import Model
from featstore.store.table import Table


@dataclass(frozen=True)
class Run:
    dataset: Dataset
    table: Table
    evaluation: Evaluation
    model: Model
    report: Path | None


def _name_for(source: Any) -> str:
    """`bound=data/CTCF.train.fa.gz` gives `ctcf`."""
    stem = Path(source).name.rpartition("=")[2].split(".")[0] if isinstance(source, str | PathLike) else ""
    name = re.sub(r"[^a-z0-9]+", "_", stem.lower()).strip("_")[:60]
    return name if name[:1].isalpha() else f"data_{name}".rstrip("_")


def _check_labelled(dataset: Dataset) -> None:
    """Refuse data without classes, with the ways to get them that fit these data."""
    if dataset.details["classes"]:
        return
    varied = [column.name for column in dataset.samples if 1 < column.n_unique() < len(column)]
    ways = [f"name one of {some(varied, 8)} with --label-column"] * bool(varied)
    if dataset.samples["id"].str.contains("#", literal=True).mean() > 0.9:  # type: ignore[operator]
        ways += [r"use --label-pattern '^(\S+)' if the repeated ids are the classes"]
    ways += ["give a table of ids and labels with --labels", "write each file as LABEL=FILE"]
    ways += ["add --background shuffle if you have positives only"] * (not dataset.is_matrix)
    raise FeatstoreError(f"There are no classes to tell apart. To get them, {', or '.join(ways)}.")


def run(
    store: Store,
    *sources: Any,
    name: str | None = None,
    features: Choices = None,
    prepare: Choices = None,
    select: Choices = None,
    model: Choices = None,
    cv: int | str | None = None,
    repeats: int = 1,
    report: str | PathLike[str] | bool = True,
    **options: Any,
) -> Run:
    """Store the dataset `name`, and `NAME_features`, `NAME_evaluation` and `NAME_model` from it.

    `sources` and `options` are those of `Store.load`. The report goes to `report`, by default `NAME.html`.
    """
    from featstore.report.page import page_path, write_report

    if not sources:
        raise FeatstoreError(
            "Give the files to analyse, such as: featstore run bound=peaks.fa unbound=other.fa"
        )
    seed = options.get("seed", 0)
    only(grid("sequences", features, prepare, select, model))  # A mistyped step is refused before any work.
    name = name or _name_for(sources[0])
    path = page_path(f"{name}.html" if report is True else report) if report else None
    dataset = store.load(name, *sources, **{**options, "background": options.get("background") or "auto"})
    try:
        _check_labelled(dataset)
        log.info("Cross-validating")
        evaluation = store.evaluate(name, features, select, model, prepare, cv=cv, repeats=repeats, seed=seed)
    except FeatstoreError:
        store.rm(dataset.ref)
        raise
    log.info("Fitting on all samples")
    table = store.materialize(f"{name}_features", name, features, select, prepare, seed=seed)
    trained = store.train(f"{name}_model", table.name, model=model, seed=seed)
    return Run(
        dataset, table, evaluation, trained, write_report(store, evaluation.ref, path) if path else None
    )


def demos() -> dict[str, tuple[str, dict[str, Any]]]:
    """Each bundled set's file and options for `run`. The sequences get the first paper's features."""
    data = Path(str(files("featstore.data")))
    paper = {"select": "cfs", "model": "logistic"}
    return {
        "promoters": (
            str(data / "promoters.fasta"),
            {"features": "msg:k=1-5", **paper, "cv": 5, "repeats": 3},
        ),
        "splice": (str(data / "splice.csv"), {"features": "msg:k=1-5+positions", **paper, "cv": 5}),
        "colon": (
            str(data / "colon.tsv"),
            {"labels": data / "colon_labels.csv", "positive": "tumour", "repeats": 3},
        ),
    }
