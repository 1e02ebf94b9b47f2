"""The report's time and size, beside the evaluation that it tells of."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from harness import arguments, compare, measure, planted, row

import featstore as fs
from featstore.report import write_report


def sequences(store, n):
    text, y = planted(n, 200)
    store.load("data", pl.DataFrame({"sequence": text, "label": y}))


def genes(store, n):
    rng = np.random.default_rng(0)
    y, level = np.arange(n) % 2, np.exp(rng.normal(4, 2, 20_000))
    counts = rng.poisson(
        level * rng.gamma(5, 0.2, (n, 20_000)) * np.where(np.arange(20_000) < 50, 1 + y[:, None], 1)
    )
    store.load("data", counts, labels=y)


JOBS = {
    "100,000 sequences, MSG + CFS": (
        partial(sequences, n=100_000),
        {"features": "msg:k=1-6", "select": "cfs"},
    ),
    "20,000 genes x 1,000 samples": (partial(genes, n=1000), {}),
    "20,000 genes x 100 samples": (partial(genes, n=100), {}),
}


def evaluation(folder, steps):
    return lambda: fs.Store(folder).evaluate("data", **steps).ref


def report(folder):
    return lambda: (
        write_report(fs.Store(folder), "data_evaluation", Path(folder) / "report.html").stat().st_size
    )


def main():
    options = arguments(__doc__)
    for name, (load, steps) in JOBS.items():
        if options.only not in name:
            continue
        with tempfile.TemporaryDirectory() as folder:
            store = fs.Store(folder)
            load(store)
            store.materialize("features", "data", **steps)
            scored, written = (
                measure(partial(evaluation, folder, steps), runs=2),
                measure(partial(report, folder), runs=2),
            )
        compare(f"Report, {name}", written, "its evaluation", scored, 1)
        row(
            "Its size",
            f"{written.result / 1e6:.2f} MB",
            "",
            "",
            "5 MB, " + ("met" if written.result < 5e6 else "**missed**"),
        )


if __name__ == "__main__":
    main()
