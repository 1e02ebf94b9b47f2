"""The selectors beside Weka, fast-select, mrmrs and scikit-learn, and on data larger than memory.

Needs a JDK, Debian's `weka`, and `pip install fast-select mrmrs`. Without `--data`, the jobs on
leukemia (72 x 7,129) and SRBCT are left out. A peer is stopped after a minute, or once it has taken
twice what the target asks.
"""

import gzip
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp
from harness import Timing, arguments, compare, measure, row

import featstore as fs
from featstore.core.blocks import Block
from featstore.core.matrix import Matrix
from featstore.select import MDLDiscretizer

WEKA = "/usr/share/java/weka.jar"
Data = Callable[[], tuple[Any, np.ndarray]]


def leukemia(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    labels = dict(pl.read_csv(folder / "papers/golub/actual.csv", infer_schema=False).rows())
    parts = (pl.read_csv(path) for path in sorted(folder.glob("papers/golub/data_set_*")))
    genes = pl.DataFrame([column for part in parts for column in part if column.name in labels])
    y = np.unique([labels[sample] for sample in genes.columns], return_inverse=True)[1]
    return np.ascontiguousarray(genes.to_numpy().T, float), y


def srbct(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    text = gzip.decompress((folder / "formats/arff/02_SRBCT.arff.gz").read_bytes()).decode()
    rows = np.array([line.split(",") for line in text.split("@data")[1].split()])
    return rows[:, :-1].astype(float), np.unique(rows[:, -1], return_inverse=True)[1]


def continuous() -> tuple[np.ndarray, np.ndarray]:
    """1,000 x 20,000, of which a tenth differ between the two classes.

    The classes differ in size: equal ones give mirror-image cuts that tie, and Weka lets rounding decide.
    """
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1_000, 20_000)), (rng.permutation(1_000) < 453).astype(int)
    X[:, ::10] += y[:, None] * rng.normal(0, 0.5, 2_000)
    return X.round(6), y


def boolean() -> tuple[np.ndarray, np.ndarray]:
    """3,190 x 2,000 in three classes, like k-grams of the splice data."""
    rng = np.random.default_rng(0)
    y = rng.choice(3, 3_190, p=[0.24, 0.24, 0.52])
    rates = rng.uniform(0.02, 0.4, 2_000) * rng.lognormal(0, 0.15, (3, 2_000))
    return rng.random((3_190, 2_000)) < rates[y], y


def ours(selector: Any, data: Data) -> Callable[[], Any]:
    X, y = data()
    return lambda: (selector.fit(X, y).scores_, selector.chosen_)


def weka(method: str, data: Data) -> Callable[[], Any]:
    X, y = data()
    with tempfile.NamedTemporaryFile("w", suffix=".arff") as arff:
        arff.write("@relation data\n" + "".join(f"@attribute x{j} numeric\n" for j in range(X.shape[1])))
        arff.write(f"@attribute class {{{','.join(map(str, np.unique(y)))}}}\n@data\n")
        arff.write(pl.DataFrame(X.astype(float)).with_columns(y=y).write_csv(include_header=False))
        arff.flush()
        command = ["java", "-cp", WEKA, Path(__file__).with_name("WekaTimer.java"), method, arff.name]
        java = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        assert java.stdout.readline() == "ready\n"

    def work() -> np.ndarray:
        print(file=java.stdin, flush=True)
        return np.array(java.stdout.readline().split(), float)

    return work


def fast_select_mrmr(data: Data) -> Callable[[], Any]:
    """It takes discrete data, so it is given our bins, and only our time includes finding them."""
    from fast_select import mRMR

    X, y = data()
    bins = MDLDiscretizer().fit_transform(X, y).astype(np.int32)
    selector = mRMR(100, backend="cpu")
    selector.fit(bins[:, :100], y)
    return lambda: (selector.fit(bins, y).relevance_scores_, selector.top_features_)


def fast_select_relieff(data: Data) -> Callable[[], Any]:
    from fast_select import ReliefF

    X, y = data()
    selector = ReliefF(100, n_neighbors=10, backend="cpu")
    selector.fit(X[:, :100], y)
    return lambda: selector.fit(X, y).feature_importances_


def mrmrs(data: Data) -> Callable[[], Any]:
    from mrmrs import mrmr

    X, y = data()
    frame, labels = pl.DataFrame(X.astype(float), [str(j) for j in range(X.shape[1])]), pl.Series("y", y)
    return lambda: {int(each.name): each.relevance for each in mrmr(frame, labels, 100, "classification")}


def mutual_info(data: Data) -> Callable[[], Any]:
    from sklearn.feature_selection import mutual_info_classif

    X, y = data()
    return lambda: mutual_info_classif(X, y, random_state=0)


def same_scores(result: Any, theirs: Any) -> bool:
    return np.allclose(result[0], theirs, rtol=1e-4, atol=1e-4)


def same_set(result: Any, theirs: Any) -> bool:
    return set(result[1]) == set(theirs)


def same_start(result: Any, theirs: Any) -> bool:
    """Later choices follow how each side breaks ties."""
    return same_scores(result, theirs[0]) and np.allclose(result[0][result[1][:5]], result[0][theirs[1][:5]])


def same_relevance(result: Any, theirs: Any) -> bool:
    """mrmrs raises small correlations to a floor, so its choices after the first can differ."""
    return result[1][0] == next(iter(theirs)) and np.allclose(result[0][list(theirs)], list(theirs.values()))


def same_best(result: Any, theirs: Any) -> bool:
    """The peer is another estimate of the same quantity, so only the top of the rankings can agree."""
    return len(set(result[1]) & set(np.argsort(-theirs)[:100])) >= 50


class Cells(Matrix):
    """200,000 x 20,000 counts, 5% filled, with ten classes and a marker in every column, read from files."""

    shape, names, sparse, dtype, cells = (200_000, 20_000), None, True, np.dtype(np.float32), 200_000_000
    labels = np.arange(200_000) % 10
    _ROWS, _COLUMNS = 10_000, 200

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def write(self) -> None:
        rng = np.random.default_rng(0)
        for start in range(0, 20_000, self._COLUMNS):
            rows = rng.geometric(0.05, (self._COLUMNS, 11_000)).cumsum(axis=1) - 1
            column, at = np.nonzero(rows < 200_000)
            rows = rows[column, at].astype(np.int32)
            counts = rng.geometric(np.where(rows % 10 == column % 10, 0.3, 0.6)).astype(np.float32)
            block = sp.csc_array((counts, (rows, column.astype(np.int32))), (200_000, self._COLUMNS))
            sp.save_npz(self.folder / f"{start}.npz", block, compressed=False)
        whole = sp.hstack([block.read() for block in self.column_blocks()]).tocsr()
        for start in range(0, 200_000, self._ROWS):
            sp.save_npz(self.folder / f"rows{start}.npz", whole[start : start + self._ROWS], compressed=False)

    def _blocks(self, prefix: str, total: int, step: int) -> list[Block]:
        return [
            Block(start, start + step, partial(sp.load_npz, self.folder / f"{prefix}{start}.npz"))
            for start in range(0, total, step)
        ]

    def row_blocks(self) -> list[Block]:
        return self._blocks("rows", 200_000, self._ROWS)

    def column_blocks(self) -> list[Block]:
        return self._blocks("", 20_000, self._COLUMNS)

    def take(self, columns: np.ndarray) -> Any:
        return sp.vstack([block.read()[:, columns] for block in self.row_blocks()])

    def load(self) -> Any:
        return self.take(np.arange(20_000))


def cells(folder: Path) -> tuple[Cells, np.ndarray]:
    return Cells(folder), Cells.labels


class TimeOnly(Timing):
    """For a peer whose memory is another process's."""

    def __str__(self) -> str:
        return f"{self.seconds:.3g} s"


def peer(job: Callable[[], Any], needed: float) -> Timing:
    limit = min(60, max(12, 2 * needed))
    # Another run starts only while there is time for it, so a stop always means that one run took this long.
    return measure(job, runs=12, budget=limit / 3, limit=limit)


def main() -> None:
    options = arguments(__doc__)
    shapes: dict[str, Data] = {"1,000 x 20,000": continuous, "3,190 x 2,000 boolean": boolean}
    jobs = []
    if options.data:
        shapes = {"72 x 7,129": partial(leukemia, options.data), **shapes}
        for name, load in [("leukemia", leukemia), ("SRBCT", srbct)]:
            data = partial(load, options.data)
            jobs.append(
                (f"CFS, {name}", fs.CFS(weka=True), data, "Weka", partial(weka, "cfs"), 200, same_set)
            )
    for shape, data in shapes.items():
        pairs = [
            ("mRMR, mutual information", fs.MRMR(), "fast-select", fast_select_mrmr, 100, same_start),
            ("mRMR, F-statistic", fs.MRMR(measure="f"), "mrmrs", mrmrs, 2, same_relevance),
            ("Information gain", fs.InfoGain(), "Weka", partial(weka, "infogain"), 5, same_scores),
            ("Chi-squared", fs.ChiSquared(), "Weka", partial(weka, "chi2"), 5, same_scores),
        ]
        if data is not boolean:
            pairs.append(
                ("Information gain", fs.InfoGain(), "mutual_info_classif", mutual_info, 100, same_best)
            )
        if data is continuous:
            pairs.append(("ReliefF", fs.ReliefF(), "fast-select", fast_select_relieff, 2, same_scores))
        jobs += [(f"{name}, {shape}", selector, data, *rest) for name, selector, *rest in pairs]

    row("Job", "featstore", "Peer", "Ratio", "Target")
    row(*["---"] * 5)
    for name, selector, data, peer_name, job, target, agree in jobs:
        if options.only in name:
            mine = measure(partial(ours, selector, data), runs=12, budget=2)
            theirs = peer(partial(job, data), target * mine.seconds)
            assert theirs.stopped or agree(mine.result, theirs.result), f"{name}: {peer_name} disagrees"
            if peer_name == "Weka" and not theirs.stopped:
                theirs = TimeOnly(**vars(theirs))
            compare(name, mine, peer_name, theirs, target)

    large = {"Information gain, 200,000 cells": fs.InfoGain(), "mRMR, 200,000 cells": fs.MRMR()}
    if wanted := [name for name in large if options.only in name]:
        with tempfile.TemporaryDirectory() as folder:
            Cells(Path(folder)).write()
            for name in wanted:
                mine = measure(partial(ours, large[name], partial(cells, Path(folder))), runs=1)
                row(name, mine, "", "", f"under 3 GB, {'met' if mine.peak_mb < 3_000 else '**missed**'}")


if __name__ == "__main__":
    main()
