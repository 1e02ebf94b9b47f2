"""Every feature through each interface, on inputs of many shapes, to find what is slow for its job.

The estimator is `fit_transform` on data in memory. `Store` is `materialize` from a loaded dataset, so it
also reads Parquet, computes the marker table, saves the fitted steps, and writes and flushes the values. The
command does the same in a new process. SQL is one feature's sum by class from the long view.
`--only cold` times the very first run, with nothing compiled.
"""

import dataclasses
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from harness import arguments, planted, row

import featstore as fs
from featstore.recipes import grid
from featstore.recipes.models import MODELS

COMMAND = str(Path(sys.executable).with_name("featstore"))
AMINO_ACIDS = "ACDEFGHIKLMNPQRSTVWY"


def sequences(n: int, length: int, letters: str = "ACGT", classes: int = 2, share: float = 0.5):
    """Unequal lengths. Every class but the first has a motif of its own."""
    rng = np.random.default_rng(n)
    text = planted(n, 2 * length, letters, letters[0], seed=n)[0]
    y = (rng.random(n) < share).astype(int) if classes == 2 else rng.integers(classes, size=n)
    motifs = [
        "",
        *("".join(rng.choice(list(letters), 6 if len(letters) == 4 else 3)) for _ in range(classes)),
    ]
    sizes = rng.integers(length // 4, 7 * length // 4, size=n)
    return [
        one[: size // 2] + motifs[label] + one[size // 2 : size]
        for one, size, label in zip(text, sizes, y, strict=True)
    ], y


def matrix(n: int, genes: int, classes: int = 2, share: float = 0.5, missing: float = 0):
    rng = np.random.default_rng(n)
    y = (rng.random(n) < share).astype(int) if classes == 2 else rng.integers(classes, size=n)
    X = rng.normal(8, 1, (n, genes))
    X[:, :60] += 4 * (np.arange(60) % classes == y[:, None])
    X[rng.random(X.shape) < missing] = np.nan
    return X, y


def _sequence_steps(k: str) -> list[dict[str, str]]:
    selected = {f"kgrams:k={k}": "infogain", f"msg:k={k}": "cfs", "pairs": "mrmr:n=20", "positions": "chi2"}
    return [
        *({"features": one, "select": select} for one, select in selected.items()),
        {"features": "pwm"},
        {},
    ]


_SELECTORS = ["cfs", "infogain", "chi2", "correlation", "mrmr", "forest", "relieff"]
_PREPARED = ["mean+zscore", "median+minmax", "knn", "cpm", "rank", "log+variance", "discretize"]
MATRIX_STEPS = [
    {},
    *({"select": one} for one in _SELECTORS),
    *({"prepare": one, "select": "ttest"} for one in _PREPARED),
]
SHAPES: dict[str, tuple[Callable[[], Any], list[dict[str, str]]]] = {
    "300 x 80 nt": (partial(sequences, 300, 80), _sequence_steps("1-5")),
    "30,000 x 150 nt, 3% positives": (partial(sequences, 30_000, 150, share=0.03), _sequence_steps("1-6")),
    "5,000 x 120 nt, 20 classes": (partial(sequences, 5000, 120, classes=20), _sequence_steps("1-6")),
    "5,000 x 300 aa": (partial(sequences, 5000, 300, AMINO_ACIDS), _sequence_steps("1-3")),
    "1,000,000 x 50 nt": (partial(sequences, 1_000_000, 50), _sequence_steps("1-6")[:2]),
    "40 x 3,000 genes": (partial(matrix, 40, 3000), MATRIX_STEPS),
    "600 x 12,000 genes, 20 classes, 30% missing": (
        partial(matrix, 600, 12_000, 20, missing=0.3),
        MATRIX_STEPS,
    ),
    "10,000 x 10,000 genes, 3% positives": (partial(matrix, 10_000, 10_000, share=0.03), MATRIX_STEPS[:6]),
}


def seconds(work: Callable[[], Any], again_under: float = 0) -> float:
    """Quick work is timed twice, so that loading its compiled code does not count."""
    start = time.perf_counter()
    work()
    taken = time.perf_counter() - start
    return min(taken, seconds(work)) if taken < again_under else taken


def command(*words: Any, **environment: str) -> None:
    subprocess.run([COMMAND, *map(str, words)], check=True, capture_output=True, env=os.environ | environment)


def class_sums(store: fs.Store, feature: str) -> list[Any]:
    return store.sql(
        "SELECT label, sum(value) FROM long.t WHERE feature = ? GROUP BY label", [feature]
    ).fetchall()


def time_shape(shape: str, folder: Path) -> None:
    make, recipes = SHAPES[shape]
    (X, y), store = make(), fs.Store(folder)
    kind = store.load("d", X, labels=y).details["data"]
    for steps in recipes:
        [recipe] = grid(kind, **steps)
        pipeline = dataclasses.replace(recipe, model=None).pipeline()
        estimator = seconds(partial(pipeline.fit_transform, X, y), again_under=3)
        stored = seconds(partial(store.materialize, "t", "d", **steps), again_under=3)
        options = [word for role, step in steps.items() for word in (f"--{role}", step)]
        called = seconds(partial(command, "materialize", "t", "--from", "d", *options, "--store", folder))
        queried = seconds(partial(class_sums, store, str(store["t"].feature_names[0])), again_under=3)
        row(
            shape,
            " > ".join(steps.values()) or "default",
            *(f"{one:.2f}" for one in (estimator, stored, called, queried)),
        )


def time_models(folder: Path) -> None:
    """Training and then predicting, with each classifier on the default features."""
    (X, y), store = matrix(3000, 5000, 20, missing=0.1), fs.Store(folder)
    store.load("d", X, labels=y)

    def estimator(model: str) -> None:
        grid("matrix", model=model)[0].pipeline().fit(X, y).predict(X)

    def stored(model: str) -> None:
        store.train("m", "d", model=model).predict("d")

    def called(model: str) -> None:
        command("train", "m", "--from", "d", "--model", model, "--store", folder)
        command("predict", "m", "d", "--store", folder)

    for model in (*MODELS, "shrunken"):
        times = (
            f"{seconds(partial(work, model), again_under=2):.2f}" for work in (estimator, stored, called)
        )
        row("3,000 x 5,000 genes, 20 classes", model, *times, "")


def cold_start(folder: Path) -> None:
    data = Path(__file__).parent.parent / "data"
    os.chdir(folder)
    jobs = {
        "`featstore demo`": ["demo"],
        "`featstore run` on the promoters": ["run", data / "promoters.fasta"],
        "`featstore run` on the colon data": [
            "run",
            data / "colon.tsv",
            "--labels",
            data / "colon_labels.csv",
        ],
    }
    for at, (name, words) in enumerate(jobs.items()):
        empty = {"NUMBA_CACHE_DIR": str(folder / f"numba{at}"), "MPLCONFIGDIR": str(folder / f"fonts{at}")}
        row(name, *(f"{seconds(partial(command, *words, **empty)):.1f} s" for _ in ("first", "later")))


if __name__ == "__main__":
    only = arguments(__doc__).only
    jobs = {shape: partial(time_shape, shape) for shape in SHAPES}
    for name, job in {**jobs, "models": time_models, "cold": cold_start}.items():
        if only in name:
            with tempfile.TemporaryDirectory() as scratch:
                job(Path(scratch))
