"""One function for each command. Their docstrings are the help text."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import App, Group, Parameter

import featstore
from featstore.cli.options import (
    AS_FOUND,
    HERE,
    NO_STEPS,
    FeatureSteps,
    Format,
    Place,
    Reading,
    Steps,
    folds,
    given,
)
from featstore.cli.output import print_frame, print_records, print_rows
from featstore.cli.results import print_evaluation, print_facts, print_run, tell_stored
from featstore.core.errors import FeatstoreError, log

app = App(
    name="featstore",
    help="Which features tell your sequences or samples apart, how well, and what about new ones?",
    version=featstore.__version__,
    help_format="plaintext",
    default_parameter=Parameter(negative_iterable=(), json_list=False, json_dict=False),
)
_ANALYSE, _BUILD, _USE, _KEEP, _ABOUT = map(
    Group.create_ordered, ("Analyse in one step", "Build", "Use", "Look after the store", "About")
)
app["--help"].group = app["--version"].group = _ABOUT
From = Annotated[str, Parameter(name="--from")]
Flag = Annotated[bool, Parameter(negative=(), show_default=False)]
Output = Annotated[Path | None, Parameter(name=["--output", "-o"])]


@app.command(group=_ANALYSE)
def run(
    *files: str,
    name: str | None = None,
    output: Output = None,
    cv: str | None = None,
    repeats: int = 1,
    groups: str | None = None,
    steps: Steps = NO_STEPS,
    reading: Reading = AS_FOUND,
    format: Format = "table",
    place: Place = HERE,
) -> None:
    """Go from files to stored features, an honest score, a model and a report.

    Parameters
    ----------
    files
        Each is FILE, LABEL=FILE, or - for standard input.
    name
        Of the dataset. By default, the first file's.
    output
        The report. By default NAME.html.
    cv
        The number of folds, or loo.
    repeats
        How often to cross-validate, on new folds each time.
    groups
        A column or SQL expression whose equal values share a fold.
    """
    options = {"cv": folds(cv), "repeats": repeats, "groups": groups, **given(reading)}
    print_run(
        featstore.run(place.open(), *files, name=name, report=output or True, **asdict(steps), **options),
        format,
    )


@app.command(group=_ANALYSE)
def demo(*, place: Place = HERE) -> None:
    """Analyse the bundled promoter, splice and colon data, as run would."""
    from featstore.workflow import demos

    for name, (file, options) in demos().items():
        print_run(featstore.run(place.open(), file, name=name, **options), "table")


@app.command(group=_BUILD)
def load(
    name: str,
    /,
    *files: str,
    sql: str | None = None,
    groups: str | None = None,
    append: Flag = False,
    reading: Reading = AS_FOUND,
    place: Place = HERE,
) -> None:
    """Store sequences or a matrix as a dataset.

    Parameters
    ----------
    name
        Of the dataset. Loading it again makes a new version.
    files
        Each is FILE, LABEL=FILE, or - for standard input.
    sql
        A query over the store, in place of files.
    groups
        A column or SQL expression whose equal values share a fold in every evaluation.
    append
        Add the samples to the dataset's latest version.
    """
    if "." in name and Path(name.rpartition("=")[2]).exists():
        raise FeatstoreError(f"The dataset's name comes first, as in: featstore load my_data {name}")
    place.open().load(name, *files, sql=sql, groups=groups, append=append, **given(reading))


@app.command(group=_BUILD)
def materialize(
    name: str | None = None,
    /,
    *,
    source: Annotated[str | None, Parameter(name="--from")] = None,
    fit_on: str | None = None,
    seed: int = 0,
    extend: Flag = False,
    spec: Path | None = None,
    dry_run: Flag = False,
    steps: FeatureSteps | None = None,
    format: Format = "table",
    place: Place = HERE,
) -> None:
    """Store a dataset's features as a table, or bring the store up to date with a spec file.

    Parameters
    ----------
    name
        Of the table.
    source
        The dataset.
    fit_on
        Learn only from the samples that meet this SQL condition.
    seed
        For the steps that draw random numbers.
    extend
        Give the table the samples that were appended to its dataset, without refitting it.
    spec
        A TOML file of datasets, tables, evaluations and models, in place of a name.
    dry_run
        Only tell what the spec file would make.
    """
    store, recipe = place.open(), source or fit_on or seed or steps
    if spec and not (name or recipe or extend):
        print_records(store.materialize_spec(spec, dry_run), format)
    elif name and extend and not (spec or recipe or dry_run):
        tell_stored(store.extend(name))
    elif name and source and not (spec or extend or dry_run):
        chosen = asdict(steps or FeatureSteps())
        tell_stored(store.materialize(name, source, **chosen, fit_on=fit_on, seed=seed))
    else:
        raise FeatstoreError(
            "Give NAME --from DATASET and its steps, or NAME --extend, or --spec FILE [--dry-run]."
        )


@app.command(group=_BUILD)
def evaluate(
    source: str,
    /,
    *,
    cv: str | None = None,
    repeats: int = 1,
    seed: int = 0,
    groups: str | None = None,
    test: str | None = None,
    positive: str | None = None,
    permutations: int = 0,
    tune: Flag = False,
    near_copies: bool = True,
    name: str | None = None,
    steps: Steps = NO_STEPS,
    format: Format = "table",
    place: Place = HERE,
) -> None:
    """Score recipes, fitting every step inside each fold. Repeat a step's option to compare.

    Parameters
    ----------
    source
        A dataset, or a table or model whose recipe is refitted.
    cv
        The number of folds, or loo to leave one out.
    repeats
        How often to cross-validate, on new folds each time.
    seed
        For the folds and the steps.
    groups
        A column or SQL expression whose equal values share a fold.
    test
        A dataset to score on, in place of cross-validation.
    positive
        The positive one of two classes.
    permutations
        How many label shuffles to base a p-value on.
    tune
        Score the grid as one model that picks its recipe by inner cross-validation.
    near_copies
        Keep sequences that share a long stretch in one fold. Identical ones always are.
    name
        To store the result under. By default SOURCE_evaluation.
    """
    evaluation = place.open().evaluate(
        source, **asdict(steps), cv=folds(cv), repeats=repeats, seed=seed, groups=groups, test=test,
        positive=positive, permutations=permutations, tune=tune, near_copies=near_copies, name=name,
    )  # fmt: skip
    print_evaluation(evaluation, format)
    if hasattr(evaluation, "ref"):
        log.info("Stored %s", evaluation.ref)


@app.command(group=_BUILD)
def train(
    name: str,
    /,
    *,
    source: From,
    fit_on: str | None = None,
    seed: int = 0,
    steps: Steps = NO_STEPS,
    place: Place = HERE,
) -> None:
    """Fit a model and store it. Of several alternatives, inner cross-validation picks one.

    Parameters
    ----------
    name
        Of the model.
    source
        A dataset, or a table whose recipe to use.
    fit_on
        Learn only from the samples that meet this SQL condition.
    seed
        For the steps that draw random numbers.
    """
    tell_stored(place.open().train(name, source, **asdict(steps), fit_on=fit_on, seed=seed))


@app.command(group=_USE)
def sql(query: str, /, *, format: Format = "table", place: Place = HERE) -> None:
    """Query the store with DuckDB's SQL. With - as the query, it is read from standard input."""
    query = sys.stdin.read() if query == "-" else query
    session = place.open().session(query)
    with session.explained():
        if (rows := session.sql(query)) is not None:
            print_rows(rows.columns, rows.iter_rows(), format)


@app.command(group=_USE)
def predict(
    model: str, /, *files: str, reading: Reading = AS_FOUND, format: Format = "table", place: Place = HERE
) -> None:
    """Give each new sample's class and probabilities. FILES may be one dataset's name."""
    print_frame(place.open().predict(model, *files, **given(reading)), format)


@app.command(group=_USE)
def transform(
    table: str, /, *files: str, reading: Reading = AS_FOUND, format: Format = "table", place: Place = HERE
) -> None:
    """Give a table's features for new samples. FILES may be one dataset's name."""
    print_frame(place.open().transform(table, *files, **given(reading)), format)


@app.command(group=_USE)
def matches(name: str, sequence: str, /, *, format: Format = "table", place: Place = HERE) -> None:
    """Tell which of a table's or model's features match one sequence, and where."""
    print_frame(place.open().matches(name, sequence), format)


@app.command(group=_USE)
def report(name: str, /, *, output: Output = None, place: Place = HERE) -> None:
    """Write an HTML report on a dataset, table, evaluation or model, by default to NAME.html."""
    store = place.open()
    path = output or Path(f"{store.catalogue.locate(name)[0]}.html")
    log.info("Report: %s", featstore.write_report(store, name, path))


@app.command(group=_USE)
def export(name: str, file: Path, /, *, verbatim: Flag = False, place: Place = HERE) -> None:
    """Write a dataset or table as .parquet, .csv, .tsv, .arff or .duckdb, or its motifs as .meme.

    Parameters
    ----------
    verbatim
        In CSV and TSV, put no ' before text that a spreadsheet would run as a formula.
    """
    if file.suffix.lower() == ".meme":
        featstore.write_motifs(place.open(), name, file)
    else:
        place.open().export(name, file, verbatim)
    log.info("Wrote %s", file)


@app.command(group=_KEEP)
def ls(*, all: Flag = False, format: Format = "table", place: Place = HERE) -> None:
    """List the latest version of everything, or with --all, every version."""
    store = place.open()
    if not (rows := store.ls(all)):
        log.info("There is nothing in %s yet.", store.path)
    print_records(rows, format)


@app.command(group=_KEEP)
def show(name: str, /, *, format: Format = "table", place: Place = HERE) -> None:
    """Tell what NAME or NAME@N was made from, and whether it is stale."""
    print_facts(place.open().show(name), format)


@app.command(group=_KEEP)
def rm(name: str, /, *, cascade: Flag = False, place: Place = HERE) -> None:
    """Remove NAME@N, or every version of NAME. With --cascade, what depends on it goes too."""
    log.info("Removed %s", ", ".join(place.open().rm(name, cascade)))


@app.command(group=_KEEP)
def prune(name: str | None = None, /, *, keep: int = 1, place: Place = HERE) -> None:
    """Remove all but the last versions of NAME, or of everything, except those still in use."""
    log.info("Removed %s", ", ".join(place.open().prune(name, keep)) or "nothing")


@app.command(group=_KEEP)
def verify(*, format: Format = "table", place: Place = HERE) -> int:
    """Check every file against its checksum, and list the faults."""
    store = place.open()
    print_records(faults := store.verify(), format)
    log.info(
        "Checked %d versions: %s.",
        len(store.catalogue.refs()),
        f"{len(faults)} faults" if faults else "all sound",
    )
    return 1 if faults else 0
