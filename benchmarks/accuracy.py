"""The figures in docs/default-recipe.md. All jobs together take about ten minutes.

Jobs: gue, fastsk, papers, baseline, motifs, parts, time. `parts` reads only training and dev splits.
"""

import re
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from Bio.SeqIO.FastaIO import SimpleFastaParser
from harness import arguments, measure, planted, row
from interfaces import sequences as unequal
from scipy.stats import rankdata
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import accuracy_score, average_precision_score, matthews_corrcoef
from xopen import xopen

import featstore as fs
from featstore.core.sequences import as_sequences
from featstore.evaluate import evaluate, training_groups
from featstore.generate.discovery import similarities
from featstore.read.motifs import read_motifs
from featstore.recipes import fit_features, fit_model, grid
from featstore.recipes.predictor import FittedClassifier

Labelled = tuple[list[str], np.ndarray]
GUE = ["prom_core_tata", "prom_core_all", "mouse0", "tf0", "tf2", "tf3"]
FASTSK = ["CTCF", "EP300", "RAD21", "ZZZ3"]
PLANTED = "TGA[CG]TCAT[CT]A"
BUNDLED = Path(__file__).parent.parent / "data"
DRAWS = 1000
[DEFAULT] = grid("sequences")


def find(data: Path, pattern: str) -> Path:
    [path] = (data / "sequences").glob(pattern)
    return path


def fasta(path: Path, label: str = "") -> Labelled:
    """The class is true where the header matches `label`."""
    with xopen(path) as file:
        headers, sequences = zip(*SimpleFastaParser(file), strict=True)
    return list(sequences), np.array([bool(re.search(label, header)) for header in headers])


def two_files(data: Path, positive: str, negative: str) -> Labelled:
    ones, zeros = (fasta(find(data, pattern))[0] for pattern in (positive, negative))
    return ones + zeros, np.arange(len(ones + zeros)) < len(ones)


def gue(data: Path, task: str, split: str) -> Labelled:
    table = pl.read_csv(find(data, f"gue_{task}/{split}.*"))
    return table["sequence"].to_list(), table["label"].to_numpy() == 1


def fastsk(data: Path, name: str, split: str) -> Labelled:
    return fasta(find(data, f"fastsk_{name}/*.{split}.*"), "1")


def worm(data: Path) -> Labelled:
    return fasta(find(data, "celegans_acceptor/*.bz2"), "label=1")


def trained(train: Labelled, recipe: Any = DEFAULT) -> Any:
    """As `featstore train` does it: near-copies share an inner fold."""
    sequences = as_sequences(train[0])
    return fit_model(recipe, sequences, train[1], training_groups(sequences))


def mcc(y: np.ndarray, scores: np.ndarray) -> float:
    return matthews_corrcoef(y, scores > 0.5)


def auc(y: np.ndarray, scores: np.ndarray) -> float:
    """By ranks, since scikit-learn's checks of its input would take most of a bootstrap's time."""
    return (rankdata(scores)[y].mean() - (y.sum() + 1) / 2) / (~y).sum()


def resampled(metric: Callable[..., float], y: np.ndarray, scores: np.ndarray, seed: int = 0) -> np.ndarray:
    """The metric, then its values on bootstrap samples of the rows, drawn within each class."""
    rng, classes = np.random.default_rng(seed), [np.flatnonzero(y == one) for one in np.unique(y)]
    draws = (np.concatenate([rng.choice(rows, len(rows)) for rows in classes]) for _ in range(DRAWS))
    return np.array([metric(y[rows], scores[rows]) for rows in (slice(None), *draws)])


def interval(values: np.ndarray, digits: int = 3) -> str:
    low, high = np.quantile(values[1:], [0.025, 0.975])
    return f"{values[0]:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


@cache
def gue_profile(data: Path, task: str) -> tuple[Any, np.ndarray]:
    sequences, y = gue(data, task, "train")
    return fit_features(DEFAULT, sequences, y, training_groups(sequences), describe=True), y


@cache
def gue_values(data: Path, task: str, split: str) -> tuple[np.ndarray, np.ndarray]:
    sequences, y = gue(data, task, split)
    return gue_profile(data, task)[0].transform(sequences), y


def gue_scores(data: Path, task: str, split: str, columns: Any = True, recipe: Any = DEFAULT) -> tuple:
    """The split's labels and probabilities, from the columns that this Polars expression picks."""
    (features, y), (values, truth) = gue_profile(data, task), gue_values(data, task, split)
    used = features.describe().with_row_index().filter(columns)["index"].to_numpy()
    model = FittedClassifier(recipe, features.training[:, used], y, None)
    return truth, model.decide(values[:, used])[1][:, 1]


def job_gue(data: Path) -> None:
    row("GUE task", "Test MCC x 100", "Strand", "Place", "Rows that share no 24-gram", "Their MCC x 100")
    results, strict = [], []
    for seed, task in enumerate(GUE):
        y, scores = gue_scores(data, task, "test")
        seen = fs.KGrams(24, both_strands=True).fit(gue(data, task, "train")[0])
        new = seen.transform(gue(data, task, "test")[0]).sum(axis=1) == 0
        results.append(100 * resampled(mcc, y, scores, seed))
        strict.append(100 * mcc(y[new], scores[new]))
        profile = gue_profile(data, task)[0].generator
        decided = profile.stranded_, profile.located_
        row(task, interval(results[-1], 1), *decided, f"{new.mean():.0%}", f"{strict[-1]:.1f}")
    row("Mean", interval(np.mean(results, axis=0), 1), "", "", "", f"{np.mean(strict):.1f}")


def job_fastsk(data: Path) -> None:
    row("FastSK set", "Test AUC")
    results = []
    for seed, name in enumerate(FASTSK):
        sequences, y = fastsk(data, name, "test")
        scores = trained(fastsk(data, name, "train")).predict_proba(sequences)[:, 1]
        results.append(resampled(auc, y, scores, seed))
        row(name, interval(results[-1]))
    row("Mean", interval(np.mean(results, axis=0)))


def job_papers(data: Path) -> None:
    row("Set", "Near-copies share a fold", "Cross-validated accuracy, %")
    splice = pl.read_csv(BUNDLED / "splice.csv")
    sets = {
        "splice": (splice["sequence"].to_list(), splice["label"].to_numpy(), 1),
        "promoters": (*fasta(BUNDLED / "promoters.fasta", "=promoter"), 10),
    }
    for name, (sequences, y, repeats) in sets.items():
        samples = pl.DataFrame({"id": np.arange(len(y)), "label": y}).cast(pl.String)
        for near in True, False:
            result = evaluate(
                as_sequences(sequences), samples, [DEFAULT], cv=10, repeats=repeats, near_copies=near
            )
            right = (pl.col("label") == pl.col("predicted")).mean().alias("right")
            each = result.predictions.group_by("id", "label").agg(right).sort("id")
            shares = resampled(
                lambda _, right: right.mean(), each["label"].to_numpy(), each["right"].to_numpy()
            )
            row(name, near, interval(100 * shares, 1))


def job_baseline(data: Path) -> None:
    row("Set", "Measure", "Default recipe", "K-grams with logistic regression", "Difference")
    amp = [two_files(data, f"amp*/AMP.{part}.fa", f"amp*/DECOY.{part}.fa") for part in ("tr", "te")]
    sequences, y = worm(data)  # In the genome's order, so the last fifth overlaps nothing before it.
    sets = [
        ("Antimicrobial peptides", *amp, "1-3"),
        ("SCOP 1.1", fastsk(data, "scop_1.1", "train"), fastsk(data, "scop_1.1", "test"), "1-3"),
        ("C. elegans acceptors", (sequences[:80_000], y[:80_000]), (sequences[80_000:], y[80_000:]), "1-5"),
    ]
    for name, train, (sequences, y), k in sets:
        [plain] = grid("sequences", features=f"kgrams:k={k}", model="logistic")
        scores = [trained(train, recipe).predict_proba(sequences)[:, 1] for recipe in (DEFAULT, plain)]
        for title, metric in ("AUC", auc), ("Average precision", average_precision_score):
            ours, theirs = (resampled(metric, y, one) for one in scores)
            row(name, title, interval(ours), interval(theirs), interval(ours - theirs))


def job_motifs(data: Path) -> None:
    row("Set", "Rank", "Matrix", "Nearest in the database", "Similarity")
    known = read_motifs(data / "formats/motifs/Jaspar.meme.gz")
    sets = {
        "CTCF": fastsk(data, "CTCF", "train"),
        "NFE2": two_files(data, "lsgkm_nfe2/*0.tr.fa", "lsgkm_nfe2/*.neg.tr.fa"),
    }
    for name, train in sets.items():
        found = dict(list(fs.SequenceProfile().fit(*train).motifs().items())[:3])
        alike = similarities([*found.values(), *known.values()], both_strands=True)[
            : len(found), len(found) :
        ]
        for rank, (consensus, scores) in enumerate(zip(found, alike, strict=True), 1):
            nearest = ", ".join(list(known)[at] for at in np.argsort(-scores)[:2])
            row(name, rank, consensus, nearest, f"{scores.max():.2f}")


def job_parts(data: Path) -> None:
    row("Columns", "Mean dev MCC x 100", "Mean dev AUC x 100", "Change in AUC")
    name, kind = pl.col("feature").str, pl.col("kind")
    parts = {
        "gapped k-grams": name.starts_with("gapped"),
        "10- and 16-grams": name.contains("^1[06]-grams"),
        "k-grams by place": name.contains(" by "),
        "tuned matrices": name.starts_with("tuned"),
        "grown matrices": kind == "matrix",
        "composition": kind == "composition",
    }
    plain = pl.col("feature") == "1-6-grams"
    trials: dict[str, tuple] = {"All": (True, DEFAULT), "1-6-grams alone": (plain, DEFAULT)}
    trials |= {f"1-6-grams and {title}": (plain | part, DEFAULT) for title, part in parts.items()}
    trials |= {f"All but {title}": (~part, DEFAULT) for title, part in parts.items()}
    trials |= {
        f"All, with {model}": (True, grid("sequences", model=model)[0]) for model in ("logistic", "boost")
    }
    whole = None
    for title, (columns, recipe) in trials.items():
        results = [gue_scores(data, task, "dev", columns, recipe) for task in GUE]
        aucs = 100 * np.mean([resampled(auc, *one, seed) for seed, one in enumerate(results)], axis=0)
        whole = aucs if whole is None else whole
        row(
            title,
            f"{100 * np.mean([mcc(*one) for one in results]):.1f}",
            f"{aucs[0]:.2f}",
            interval(aucs - whole, 2),
        )


def counting(load: Callable[[], Labelled]) -> Callable[[], Any]:
    sequences, _ = load()
    return lambda: CountVectorizer(analyzer="char", ngram_range=(1, 6)).fit_transform(sequences).shape[0]


def training(load: Callable[[], Labelled]) -> Callable[[], Any]:
    train = load()
    return lambda: accuracy_score(train[1][:1000], trained(train).predict(train[0][:1000]))


def finding(load: Callable[[], Labelled]) -> Callable[[], Any]:
    train = load()
    return lambda: fs.WeightMatrices().fit(*train).get_feature_names_out()[0]


def job_time(data: Path | None) -> None:
    row("Job", "featstore", "CountVectorizer, 1-6-grams", "Ratio", "At most")
    synthetic = partial(planted, 10_000, 100, motif=PLANTED)
    jobs = [
        ("Find the planted motif", finding, synthetic, 2),
        ("Train on 10,000 x 100", training, synthetic, 10),
        (
            "Train on 10,000 x 120, 20 classes",
            training,
            partial(unequal, 10_000, 120, classes=20),
            10,
        ),
    ]
    if data:
        jobs.append(("Train on tf2, 19,000 x 101", training, partial(gue, data, "tf2", "train"), 10))
        jobs.append(("Train on C. elegans, 100,000 x 398", training, partial(worm, data), 10))
    for name, work, load, most in jobs:
        ours, peer = measure(partial(work, load)), measure(partial(counting, load))
        assert ours.result == PLANTED if work is finding else ours.result > 0.8, ours.result
        ratio = ours.seconds / peer.seconds
        row(name, ours, peer, f"{ratio:.1f}x", f"{most}x, {'met' if ratio <= most else '**missed**'}")


if __name__ == "__main__":
    options = arguments(__doc__)
    for job in job_gue, job_fastsk, job_papers, job_baseline, job_motifs, job_parts, job_time:
        if options.only in job.__name__.removeprefix("job_"):
            if options.data or job in (job_papers, job_time):
                job(options.data)
            else:
                print(f"Skipped {job.__name__}, which needs --data.")
