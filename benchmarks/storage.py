"""The store's targets: start-up, reading a training table, spec files, many tables and prediction.

Feast needs an environment of its own: set FEAST_PYTHON to the Python of one with `feast[duckdb]`.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from harness import Timing, arguments, compare, measure, planted, row

import featstore as fs

COMMAND = str(Path(sys.executable).with_name("featstore"))


def wall(*command: object, runs: int = 9) -> float:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        subprocess.run(list(map(str, command)), check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return min(times)


def at_most(name: str, seconds: float, peer_name: str, peer: float, limit: float) -> None:
    verdict = "met" if seconds / peer <= limit else "**missed**"
    row(
        name,
        f"{seconds:.3g} s",
        f"{peer_name}: {peer:.3g} s",
        f"{seconds / peer:.2g} of it",
        f"at most {limit:g}, {verdict}",
    )


def start_up(folder: Path) -> None:
    fs.Store(folder).load("d", ["ACGT"])
    floor = wall(sys.executable, "-c", "import duckdb")
    for words in (["sql", "SELECT 1", "--store", folder], ["ls", "--store", folder], ["--help"]):
        at_most(f"`featstore {words[0]}`", wall(COMMAND, *words), "`import duckdb`", floor, 3)


def _read_table(folder: Path, method: str):
    return lambda: getattr(fs.Store(folder)["wide"], method)().shape


def training_table(folder: Path) -> None:
    if not (feast := os.environ.get("FEAST_PYTHON")):
        print("Set FEAST_PYTHON to compare with Feast.", file=sys.stderr)
        return
    values, store = np.random.default_rng(0).normal(size=(100_000, 200)), fs.Store(folder / "store")
    store.load("d", values, labels=np.arange(len(values)) % 2)
    assert np.array_equal(store.materialize("wide", "d", select="none").to_numpy(), values)
    np.save(folder / "values.npy", values)
    done = subprocess.run(
        [feast, Path(__file__).with_name("feast_peer.py"), folder], check=True, stdout=subprocess.PIPE
    )
    peer = Timing(**json.loads(done.stdout.splitlines()[-1]))
    for method in ("to_numpy", "to_polars"):
        compare(
            f"100,000 x 200 table, `{method}`",
            measure(partial(_read_table, store.path, method)),
            "Feast on DuckDB",
            peer,
            5,
        )


def spec_rerun(folder: Path) -> None:
    command = [
        COMMAND,
        "materialize",
        "--spec",
        Path(__file__).parent.parent / "examples/features.toml",
        "--store",
    ]
    wall(*command, folder / "compiling", runs=1)
    first = wall(*command, folder / "store", runs=1)
    at_most("Up-to-date spec, whole command", wall(*command, folder / "store"), "its first run", first, 0.05)


def _query(folder: Path, query: str):
    return lambda: fs.Store(folder).sql(query).fetchall()


def many_tables(folder: Path) -> None:
    for size in (5, 500):
        store = fs.Store(folder / str(size))
        sequences, labels = planted(1000, 50)
        store.load("d", sequences, labels=labels)
        store.materialize("t0", "d", "kgrams:k=3")
        for at in range(1, size):
            shutil.copytree(store.path / "objects/t0", store.path / f"objects/t{at}")
    queries = {
        "a table": 'SELECT label, avg("TGA"::INT) FROM t3 GROUP BY label',
        "`meta.features`": "SELECT feature FROM meta.features WHERE name = 't3' ORDER BY q_value LIMIT 5",
    }
    for name, query in queries.items():
        few, many = (measure(partial(_query, folder / size, query), runs=20).seconds for size in ("5", "500"))
        at_most(f"Query on {name}, among 500 tables", many, "among 5", few, 2)


def _predict(folder: Path):
    return lambda: len(fs.Store(folder).predict("finder", folder / "new.fasta"))


def _count():
    from sklearn.feature_extraction.text import CountVectorizer

    sequences = planted(100_000, 200, seed=1)[0]
    counter = CountVectorizer(analyzer="char", ngram_range=(6, 6), lowercase=False, binary=True)
    return lambda: counter.fit_transform(sequences).shape[0]


def prediction(folder: Path) -> None:
    store, (sequences, labels) = fs.Store(folder), planted(100_000, 200)
    store.load("d", sequences, labels=labels)
    store.train("finder", "d", "msg:k=1-6", "cfs", "logistic")
    new = planted(100_000, 200, seed=1)[0]
    (folder / "new.fasta").write_text("".join(f">{at}\n{sequence}\n" for at, sequence in enumerate(new)))
    ours, peer = measure(partial(_predict, folder)), measure(_count, runs=2)
    assert ours.result == peer.result
    compare("`predict`, FASTA of 100,000 x 200 nt", ours, "`CountVectorizer`, 6-grams", peer, 5)


if __name__ == "__main__":
    only = arguments(__doc__).only
    for job in (start_up, training_table, spec_rerun, many_tables, prediction):
        if only in job.__name__:
            with tempfile.TemporaryDirectory() as scratch:
                job(Path(scratch))
