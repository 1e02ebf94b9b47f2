"""Larger than memory, and more than one worker. Needs about 10 GB of temporary disk space."""

import logging
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from harness import Timing, arguments, measure, planted, row

import featstore as fs


def write_fasta(path: Path, n: int, length: int) -> Path:
    with path.open("w") as file:
        step = max(2, 20_000_000 // length)
        for start in range(0, n, step):
            sequences, labels = planted(min(step, n - start), length, seed=start)
            records = enumerate(zip(sequences, labels, strict=True), start)
            file.writelines(f">s{at} label={label}\n{sequence}\n" for at, (sequence, label) in records)
    return path


def _main_job(fasta: Path, scheduler: str | None = None) -> dict:
    with tempfile.TemporaryDirectory(dir=fasta.parent) as folder:
        store, start = fs.Store(folder, scheduler=scheduler), time.perf_counter()
        store.load("d", fasta)
        loaded = time.perf_counter()
        table = store.materialize("t", "d", "msg:k=1-6", "cfs")
        return {
            "load": loaded - start,
            "materialize": time.perf_counter() - loaded,
            "hash": table.show()["sha256"],
        }


def _warm(small: Path, fasta: Path):
    _main_job(small)
    return partial(_main_job, fasta)


def within(name: str, timing: Timing, gigabytes: float) -> None:
    row(
        name,
        timing,
        f"under {gigabytes} GB, {'met' if timing.peak_mb * 2**20 < gigabytes * 1e9 else '**missed**'}",
    )


def many_sequences(folder: Path) -> None:
    small, each = write_fasta(folder / "small.fa", 40_000, 200), []
    for n in (500_000, 5_000_000):
        timing = measure(partial(_warm, small, write_fasta(folder / "many.fa", n, 200)), runs=1)
        within(f"{n:,} x 200 nt: load, MSG 1-6 + CFS, materialize", timing, 2)
        each.append(timing.seconds / n)
    ratio = each[1] / each[0]
    row(
        "Time for each sequence, 5 million against 500,000",
        f"{ratio:.2f}x",
        f"within 2x, {'met' if ratio < 2 else '**missed**'}",
    )


def _long_job(fasta: Path):
    def work() -> int:
        store = fs.Store(fasta.with_name("store"))
        store.load("d", fasta)
        return store.materialize("t", "d", "kgrams:k=12").details["features"]

    return work


def long_sequences(folder: Path) -> None:
    timing = measure(partial(_long_job, write_fasta(folder / "long.fa", 50, 5_000_000)), runs=1)
    within(f"50 x 5 million nt: load, `KGrams` k = 12 ({timing.result:,} features), materialize", timing, 4)


def write_cells(path: Path, cells: int = 200_000, genes: int = 20_000, step: int = 10_000) -> Path:
    """Counts with 5% of the cells filled. The first 50 genes are higher in one of four classes."""
    import anndata
    import h5py
    import pandas as pd
    import scipy.sparse as sp

    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=cells)
    obs = pd.DataFrame({"label": pd.Categorical(labels.astype(str))}, index=[f"c{at}" for at in range(cells)])
    var = pd.DataFrame(index=[f"g{at}" for at in range(genes)])
    with h5py.File(path, "w") as file:
        anndata.io.write_elem(file, "/", anndata.AnnData(obs=obs, var=var))
        for start in range(0, cells, step):
            counts = partial(rng.geometric, 0.5)
            block = sp.random_array(
                (step, genes), density=0.05, format="csr", dtype="float32", rng=rng, data_sampler=counts
            )
            own = np.repeat(labels[start : start + step], np.diff(block.indptr))
            block.data[(block.indices < 50) & (block.indices % 4 == own)] += 3
            if start:
                anndata.io.sparse_dataset(file["X"]).append(block)
            else:
                anndata.io.write_elem(file, "X", block)
    return path


def _cells_job(path: Path):
    def work() -> list[int]:
        store = fs.Store(path.with_name("store"))
        store.load("d", path)
        tables = [store.materialize(step, "d", select=f"{step}:n=100") for step in ("infogain", "mrmr")]
        return [sum(int(name[1:]) < 50 for name in table.feature_names) for table in tables]

    return work


def many_cells(folder: Path) -> None:
    timing = measure(partial(_cells_job, write_cells(folder / "cells.h5ad")), runs=1)
    assert timing.result == [50, 50], timing.result
    within("200,000 cells x 20,000 genes, 5% filled: load, information gain, mRMR for 100", timing, 3)


def two_workers(folder: Path, n: int = 5_000_000) -> None:
    from distributed import LocalCluster

    small, fasta, runs = (
        write_fasta(folder / "small.fa", 100_000, 200),
        write_fasta(folder / "many.fa", n, 200),
        [],
    )
    for workers in (1, 2):
        with LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            silence_logs=logging.ERROR,
        ) as cluster:
            _main_job(small, cluster.scheduler_address)
            runs.append(_main_job(fasta, cluster.scheduler_address))
    one, two = runs
    assert one["hash"] == two["hash"]
    for name, stages in {"whole job": ("load", "materialize"), "materialize alone": ("materialize",)}.items():
        slow, quick = (sum(run[stage] for stage in stages) for run in runs)
        verdict = "met" if slow / quick >= 1.7 else "**missed**"
        row(
            f"Two single-thread workers against one, {name}",
            f"{quick:.0f} s against {slow:.0f} s: {slow / quick:.2f}x",
            f"1.7x, {verdict}",
        )


if __name__ == "__main__":
    only = arguments(__doc__).only
    for job in (many_sequences, long_sequences, many_cells, two_workers):
        if only in job.__name__:
            with tempfile.TemporaryDirectory() as scratch:
                job(Path(scratch))
