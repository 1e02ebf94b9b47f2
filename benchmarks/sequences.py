"""Sequence features beside scikit-learn's CountVectorizer and bionumpy (`pip install bionumpy`)."""

import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from harness import arguments, compare, measure, planted, row

SEQUENCES, LENGTH = 100_000, 200
AMINO_ACIDS = "ACDEFGHIKLMNPQRSTVWY"
MOTIF = "TGA[CG]TCAT[CT]A"


def fingerprint(matrix):
    """Equal for two matrices with the same columns in any order. A sample of rows keeps it off the clock."""
    rows = [set(matrix.indices[matrix.indptr[i] : matrix.indptr[i + 1]].tolist()) for i in range(8)]
    return matrix.shape, matrix.nnz, [len(a & b) for a in rows for b in rows]


def ours(name, options, n=None, length=LENGTH):
    import featstore as fs

    sequences, _ = planted(n or SEQUENCES, length)
    return lambda: fingerprint(getattr(fs, name)(**options).fit_transform(sequences))


def count_vectorizer(k, n=None, length=LENGTH):
    from sklearn.feature_extraction.text import CountVectorizer

    sequences, _ = planted(n or SEQUENCES, length)
    peer = CountVectorizer(analyzer="char", ngram_range=k, lowercase=False, binary=True)
    return lambda: fingerprint(peer.fit_transform(sequences))


def bionumpy(k):
    """It gives each window's code and no sparse matrix, so SciPy builds that."""
    import bionumpy as bnp

    sequences, _ = planted(SEQUENCES, LENGTH)

    def part(encoded, size):
        codes = bnp.get_kmers(encoded, size) if size > 1 else encoded
        ends = np.r_[0, np.cumsum(codes.lengths)]
        cells = np.ones(ends[-1], bool), codes.ravel().raw().astype(np.int32), ends.astype(np.int32)
        matrix = sp.csr_array(cells, shape=(len(sequences), 4**size))
        matrix.sum_duplicates()
        seen = np.zeros(4**size, bool)
        seen[matrix.indices] = True
        return matrix if seen.all() else matrix[:, seen]

    def work():
        encoded = bnp.as_encoded_array(sequences, bnp.DNAEncoding)
        return fingerprint(sp.hstack([part(encoded, size) for size in range(k[0], k[1] + 1)], format="csr"))

    return work


def materialized(folder):
    import featstore as fs

    sequences, labels = planted(SEQUENCES, LENGTH)
    fasta = Path(folder) / "planted.fasta"
    with fasta.open("w") as file:
        file.writelines(f">{i} label={labels[i]}\n{sequence}\n" for i, sequence in enumerate(sequences))
    store = fs.Store(Path(folder) / "store")
    store.load("planted", fasta)
    steps = {"features": fs.MSG(k=(1, 6)), "select": fs.CFS()}
    return lambda: store.materialize("motifs", "planted", **steps).features["feature"].to_list()


def msg(options, n, length, letters="ACGT"):
    import featstore as fs

    sequences, labels = planted(n, length, letters, MOTIF)

    def work():
        fitted = fs.MSG(**options).fit(sequences, labels)
        best = fitted.keep(fitted.gini_ == fitted.gini_.min())
        return len(fitted.gini_), min(best.get_feature_names_out(), key=len)

    return work


@cache
def baseline(k, n=None, length=LENGTH):
    return measure(partial(count_vectorizer, k, n, length), runs=1)


@cache
def kgram_timing(k):
    return measure(partial(ours, "KGrams", {"k": k}))


def kgrams(name, k):
    timing, peers = kgram_timing(k), {"CountVectorizer": (baseline(k), 25)}
    peers["bionumpy"] = measure(partial(bionumpy, k), runs=2, budget=4), 5
    for peer, (other, target) in peers.items():
        assert timing.result == other.result, f"{peer} gives another matrix"
        compare(name, timing, peer, other, target)
    least = min(other.peak_mb for other, _ in peers.values())
    limit(f"{name}: memory", timing.peak_mb, least, "MB", "the smaller peer")


def limit(name, value, most, unit, what):
    verdict = "met" if value <= most else "**missed**"
    row(name, f"{value:,.1f} {unit}", f"{what}: {most:,.1f} {unit}", "", f"no more, {verdict}")


def table(name):
    with tempfile.TemporaryDirectory() as folder:
        timing = measure(partial(materialized, folder), runs=3, budget=20)
    assert {"TGA[CG]TC", "GA[CG]TCA"} & set(timing.result), "the planted motif was not selected"
    compare(name, timing, "CountVectorizer 1-6", baseline((1, 6)), 10)
    limit(f"{name}: memory", timing.peak_mb, 1000, "MB", "the limit")


def motif(name, min_count):
    timing = measure(partial(msg, {"k": 10, "mutations": 2, "min_count": min_count}, 10_000, 100), runs=2)
    assert timing.result[1] == MOTIF, f"the best feature is {timing.result[1]}"
    compare(name, timing, "CountVectorizer 1-6", baseline((1, 6), 10_000, 100), 0.5)


def alone(name, *job):
    timing = measure(partial(msg, *job), runs=2, budget=4)
    row(name, timing, "", "", f"none; {timing.result[0]:,} features")


def per_window(name, generator, lengths, k):
    """Beside k-grams with as near the same number of windows for each letter."""

    def nanoseconds(timing, lengths):
        return 1e9 * timing.seconds / (SEQUENCES * sum(LENGTH - length + 1 for length in lengths))

    cost = nanoseconds(measure(partial(ours, generator, {})), lengths)
    limit(name, cost, nanoseconds(kgram_timing(k), range(k[0], k[1] + 1)), "ns", f"KGrams {k[0]}-{k[1]}")


JOBS = {
    "KGrams 6": (kgrams, (6, 6)),
    "KGrams 1-6": (kgrams, (1, 6)),
    "KGrams 12": (kgrams, (12, 12)),
    "GappedPairs, a window": (per_window, "GappedPairs", range(2, 13), (1, 6)),
    "Positions, a window": (per_window, "Positions", [1], (6, 6)),
    "MSG 1-6 + CFS to a table": (table,),
    "Planted motif, 10,000 x 100 nt, min_count=5": (motif, 5),
    "Planted motif, 10,000 x 100 nt, min_count=1": (motif, 1),
    "MSG 1-5, 106 x 57 nt": (alone, {"k": (1, 5)}, 106, 57),
    "MSG 10, 20,000 x 200 nt": (alone, {"k": 10}, 20_000, 200),
    "MSG 10, 20,000 x 200 nt, min_count=10": (alone, {"k": 10, "min_count": 10}, 20_000, 200),
    "MSG 1-3, 10,000 x 200 amino acids": (alone, {"k": (1, 3)}, 10_000, 200, AMINO_ACIDS),
}

if __name__ == "__main__":
    only = arguments(__doc__).only
    row("Job", "featstore", "Peer", "Ratio", "Target")
    row(*["---"] * 5)
    for name, (job, *settings) in JOBS.items():
        if only in name:
            job(name, *settings)
