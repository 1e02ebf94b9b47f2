"""Evaluations and runs, as a person reads them."""

from typing import Any

from featstore.cli.output import print_frame, print_records, print_rows
from featstore.core.errors import log
from featstore.core.terminal import printable

_METRICS = ("accuracy", "balanced_accuracy", "mcc", "auc", "average_precision")


def _spread(row: dict[str, Any], metric: str) -> str | None:
    mean, sd = row[metric], row[f"{metric}_sd"]
    return None if mean is None else f"{mean:.3f}" if sd is None else f"{mean:.3f} ±{sd:.3f}"


def print_evaluation(evaluation: Any, format: str) -> None:
    settings, scores = evaluation.settings, evaluation.scores
    positive = f" Positive class: {settings['positive']}." if settings["positive"] else ""
    protocol = settings["protocol"].rstrip(".")
    heading = [f"{protocol[:1].upper()}{protocol[1:]}.{positive}", *evaluation.notes]
    if format != "table":
        log.info("%s", "\n".join(heading))
        print_frame(
            scores.with_columns(positive=scores["model"].replace_strict({}, default=settings["positive"])),
            format,
        )
        return
    print(*map(printable, heading), sep="\n", end="\n\n")
    steps = [role for role in ("features", "prepare", "select", "model") if set(scores[role]) != {"none"}]
    tests = [name for name in ("baseline", "p_value", "permutation_p") if scores[name].is_not_null().any()]
    rows = [
        [
            *(row[key] for key in (*steps, "n_features")),
            *(_spread(row, m) for m in _METRICS),
            *(row[key] for key in tests),
        ]
        for row in scores.iter_rows(named=True)
    ]
    print_rows([*steps, "n_features", *_METRICS, *tests], rows, format)


def tell_stored(item: Any) -> None:
    log.info("Stored %s", repr(item)[1:-1].partition(" ")[2])


def _print_findings(run: Any) -> None:
    from featstore.report import Study, leading
    from featstore.report.study import Scored
    from featstore.report.words import verdict

    study = Study(run.table)
    print(f"\n{printable(verdict(study, Scored(run.evaluation)))}.\n")
    if len(best := leading(study)):
        print(f"The leading {best.columns[0]}s, from {run.table.name}:\n")
        print_frame(best, "table")
        print()


def print_run(run: Any, format: str) -> None:
    if format == "table":
        _print_findings(run)
    print_evaluation(run.evaluation, format)
    stored = ", ".join(item.ref for item in (run.dataset, run.table, run.evaluation, run.model))
    log.info("\nStored %s.%s\n", stored, f"\nReport: {run.report}" if run.report else "")


def print_facts(facts: dict[str, Any], format: str) -> None:
    if format != "table":
        print_records([facts], format)
        return
    rows = []
    for key, value in facts.items():
        values = value if key in ("inputs", "sources", "stale_because") else [value]
        rows += [
            ["" if at else key, str(each) if type(each) is int else each] for at, each in enumerate(values)
        ]
    print_rows(["property", "value"], rows, format)
