"""Loading a FASTA file and an expression matrix, and one gene's class means in SQL, each beside its peer."""

import gzip
import shutil
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from harness import arguments, compare, measure, row

SEQUENCES, LENGTH = 900_000, 200  # 200 MB with headers and line ends
GENES, SAMPLES = 20_000, 1_000
GENE = "gene12345"


def write_fasta(path: Path, count: int) -> None:
    rng = np.random.default_rng(0)
    with path.open("wb") as file:
        for first in range(0, count, 50_000):
            codes = rng.integers(4, size=(min(50_000, count - first), LENGTH), dtype=np.uint8)
            for number, text in enumerate(
                np.frombuffer(b"ACGT", np.uint8)[codes].view(f"S{LENGTH}")[:, 0], first
            ):
                lines = b"\n".join(text[at : at + 60] for at in range(0, LENGTH, 60))
                file.write(b">s%d label=%d\n%s\n" % (number, number % 2, lines))


def write_matrices(folder: Path) -> None:
    import polars as pl

    values = np.random.default_rng(0).lognormal(3, 1, (SAMPLES, GENES)).round(3)
    samples, genes = [f"s{i}" for i in range(SAMPLES)], [f"gene{i}" for i in range(GENES)]
    labels = pl.DataFrame({"id": samples, "label": ["normal", "tumour"] * (SAMPLES // 2)})
    by_sample = pl.DataFrame(values, genes, orient="row")
    by_gene = pl.DataFrame(values, samples, orient="col")
    labels.write_csv(folder / "labels.csv")
    by_gene.insert_column(0, pl.Series("gene", genes)).write_csv(folder / "rows.tsv", separator="\t")
    labels.select("id").hstack(by_sample).write_csv(folder / "columns.tsv", separator="\t")
    labels.hstack(by_sample).write_parquet(folder / "wide.parquet")


def load(folder: Path, path: Path, **options):
    import featstore as fs

    return lambda: fs.Store(folder).load("data", path, **options).name


def biopython(path: Path, out: Path):
    import pandas as pd
    from Bio import SeqIO

    def work():
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
            records = SeqIO.parse(file, "fasta")
            rows = [(r.id, r.description.partition("label=")[2], str(r.seq)) for r in records]
        pd.DataFrame(rows, columns=["id", "label", "sequence"]).to_parquet(out)

    return work


def pandas_matrix(path: Path, out: Path):
    import pandas as pd

    return lambda: pd.read_csv(path, sep="\t", index_col=0).to_parquet(out)


def means_in_store(folder: Path, connected: bool):
    import featstore as fs

    sql = fs.Store(folder).connect().sql if connected else fs.Store(folder).sql
    query = f"SELECT label, avg(value) FROM long.data WHERE feature = '{GENE}' GROUP BY label ORDER BY label"
    return lambda: [mean for _, mean in sql(query).fetchall()]


def means_in_wide_parquet(path: Path):
    import duckdb

    connection = duckdb.connect()
    query = f"SELECT label, avg({GENE}) FROM read_parquet(?) GROUP BY label ORDER BY label"
    return lambda: [mean for _, mean in connection.execute(query, [str(path)]).fetchall()]


def fasta_jobs(work: Path, only: str) -> None:
    import duckdb

    import featstore as fs

    names = {"plain": "load 200 MB FASTA", "gzip": "load 200 MB FASTA, gzipped", "small": "FASTA memory"}
    if not any(only in name for name in names.values()):
        return
    plain, zipped, out = work / "big.fasta", work / "big.fasta.gz", work / "peer.parquet"
    write_fasta(plain, SEQUENCES)
    with plain.open("rb") as source, gzip.open(zipped, "wb", compresslevel=1) as target:
        shutil.copyfileobj(source, target)
    for kind, path in ("plain", plain), ("gzip", zipped):
        if only in names[kind]:
            ours = measure(partial(load, work / kind, path), runs=3)
            peer = measure(partial(biopython, path, out), runs=2)
            digest = "SELECT count(*), bit_xor(hash(id, label, sequence)) FROM "
            expected = duckdb.execute(digest + "read_parquet(?)", [str(out)]).fetchall()
            assert fs.Store(work / kind).sql(digest + "data").fetchall() == expected
            compare(names[kind], ours, "Biopython + pandas", peer, 2)
    if only in names["small"]:
        write_fasta(work / "small.fasta", SEQUENCES // 4)
        small, big = (
            measure(partial(load, work / "memory", p), runs=1) for p in (work / "small.fasta", plain)
        )
        growth = big.peak_mb / small.peak_mb
        verdict = "met" if growth < 1.25 else "**missed**"
        row(
            names["small"],
            f"200 MB: {big.peak_mb:.0f} MB",
            f"50 MB: {small.peak_mb:.0f} MB",
            f"{growth:.2f}x",
            f"flat, {verdict}",
        )


def matrix_jobs(work: Path, only: str) -> None:
    import pandas as pd

    import featstore as fs

    names = {genes: f"load {GENES:,} x {SAMPLES:,} TSV, genes in {genes}" for genes in ("rows", "columns")}
    query = "SQL for one gene's class means"
    if not any(only in name for name in (*names.values(), query)):
        return
    write_matrices(work)
    labels, out = work / "labels.csv", work / "peer.parquet"
    for genes, name in names.items():
        if only in name:
            ours = measure(partial(load, work / genes, work / f"{genes}.tsv", labels=labels), runs=3)
            peer = measure(partial(pandas_matrix, work / f"{genes}.tsv", out), runs=2)
            expected = pd.read_parquet(out).to_numpy()
            values, _ = fs.Store(work / genes)["data"].to_xy()
            np.testing.assert_allclose(values, expected.T if genes == "rows" else expected, rtol=1e-14)
            compare(name, ours, "pandas", peer, 2)
    if only in query:
        fs.Store(work / "query").load("data", work / "rows.tsv", labels=labels)
        peer = measure(partial(means_in_wide_parquet, work / "wide.parquet"), runs=10)
        for connected, way in (False, "Store.sql"), (True, "an open connection"):
            ours = measure(partial(means_in_store, work / "query", connected), runs=10)
            np.testing.assert_allclose(ours.result, peer.result)
            compare(f"{query}, {way}", ours, "DuckDB on wide Parquet", peer, 5)


if __name__ == "__main__":
    wanted = arguments(__doc__).only
    with tempfile.TemporaryDirectory() as scratch:
        fasta_jobs(Path(scratch), wanted)
        matrix_jobs(Path(scratch), wanted)
