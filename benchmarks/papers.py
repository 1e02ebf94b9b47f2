"""Both papers' experiments, with features chosen on all samples and inside folds. Prints Markdown.

Choosing on all samples lets the test labels shape the features. It is here only to show by how much
that raises a score: the product has no such switch. See docs/papers.md.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from harness import arguments, row

from featstore.core.matrix import HeldMatrix
from featstore.evaluate import BestOf, Evaluation, evaluate
from featstore.evaluate.copies import find_copies
from featstore.evaluate.metrics import corrected_t_test
from featstore.read import Options, read
from featstore.recipes import fit_features, grid
from featstore.recipes.features import Data, as_data, blocks

BUNDLED = Path(__file__).parent.parent / "data"
WAN_MODELS = {"Tree": "tree", "Logistic": "logistic", "SVM": "svm:kernel=linear"}
# Wan, Ruiz and Beck 2014: features kept, p-values against MSG (Tables 3, 5 and 8), and correlations.
WAN = {
    "promoters": ([61, 43, 7, 29], [[0.08, 0.01, 0.08], [0.02, 0.06, 0.08], [0.03, 0.01, 0.01]]),
    "splice": (
        [28, 29, 22, 49],
        [[0.23, 0.72, 0.15], [6.5e-18, 6.78e-16, 2.3e-17], [2.12e-13, 7.3e-13, 3e-14]],
    ),
    "stand-in": ([97, 63, 122, 4], [[0.18, 0.18, 0.21], [0.41, 6.89e-6, 8.39e-5], [0.01, 1.45e-5, 4.59e-5]]),
}
TABLE_4 = """AT[AT] -.37 CCC[AG] -.41 T[AT]TA -.61 [AC]AAA -.58 AAA[ACGT]T -.50 TA[ACGT]AA -.58
    CT[ACGT]TT -.41 AT[ACG]AT -.51 ATA[ACGT]T -.53 TTA[ACT]A -.44 AATT[ACGT] -.51 A[ACGT]AAT -.56
    AAA[ACGT]C -.44 C[ACGT]GGT .42 TGAG[AG] .43"""
TABLE_6 = """GT[AG]A -.35 GGT[AG] -.38 [AGT]GGTA -.32 GTA[AG]G -.34 GTG[AC]G -.35 GT[AG]AG -.50 GGT[AG]A -.44
    AGGT[AG] -.35 [CT]AG -.02 T[CT]TC .01 TC[CT]T -.03"""
PHA_4 = [  # Table 7: A, C, G and T at each position
    [0.097, 0.144, 0.52, 0.238],
    [0.003, 0.755, 0.003, 0.238],
    [0.003, 0.097, 0.003, 0.896],
    [0.003, 0.896, 0.097, 0.003],
    [0.003, 0.99, 0.003, 0.003],
    [0.849, 0.003, 0.144, 0.003],
    [0.99, 0.003, 0.003, 0.003],
    [0.614, 0.05, 0.191, 0.144],
]
SELECTORS = ["none", "forest", "infogain", "chi2", "correlation", "mrmr"]
OMARA_MODELS = {
    "k-NN": BestOf([f"knn:n_neighbors={k}" for k in range(2, 10)]),
    "k-means": "kmeans",
    "SOM": "som",
    "Forest": "forest",
}
OMARA = {  # Omara, Lazaar and Tabii 2018, Table 4: models x selectors
    "leukemia": [
        [89.28, 96.43, 92.86, 95.24, 94.29, 100],
        [84.72, 98.61, 98.61, 97.22, 97.22, 98.61],
        [93.05, 91.66, 94.44, 87.5, 95.83, 94.44],
        [97.11, 98.55, 97.76, 98.63, 97.13, 97.13],
    ],
    "colon": [
        [78.01, 87.22, 86.82, 87.77, 88.88, 85.63],
        [79.03, 87.09, 88.70, 88.70, 88.70, 90.32],
        [88.70, 98.38, 96.77, 93.54, 96.77, 95.16],
        [83.39, 88.40, 86.50, 88.73, 86.82, 85.06],
    ],
    "lymphoma": [
        [93.33, 100, 100, 100, 100, 100],
        [82.22, 93.33, 97.7, 100, 100, 100],
        [87.68, 88.88, 95.55, 93.33, 95.55, 97.77],
        [90.74, 98.33, 95.16, 93.05, 93.16, 100],
    ],
}


def load(*files: Path, **options: Any) -> tuple[Data, pl.DataFrame]:
    reading = read(files, Options(**options))
    batches = list(reading.batches)
    samples = pl.concat(pl.DataFrame(batch.samples) for batch in batches)
    if reading.features is None:
        return as_data(samples["sequence"]), samples
    names = np.asarray(reading.features["feature"].to_pylist())
    return HeldMatrix(np.vstack([batch.values for batch in batches]), names), samples


def planted_pha_4() -> tuple[Data, pl.DataFrame]:
    """The paper's sizes, at C. elegans' 36% GC, with three sites in each expressed promoter."""
    rng = np.random.default_rng(0)
    letters = rng.choice(list("ACGT"), (615, 1000), p=[0.32, 0.18, 0.18, 0.32])
    for promoter in letters[:311]:
        for start in rng.choice(125, 3, replace=False) * 8:
            promoter[start : start + 8] = [rng.choice(list("ACGT"), p=np.divide(p, sum(p))) for p in PHA_4]
    samples = pl.DataFrame({"id": range(615), "label": ["expressed"] * 311 + ["silent"] * 304})
    return as_data(["".join(promoter) for promoter in letters]), samples


def heading(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def by_recipe(result: Evaluation, metric: str = "accuracy") -> np.ndarray:
    """Recipes, in the order given, x folds."""
    rows = np.argsort(result.settings["order"]) + 1
    return np.array([result.folds.filter(row=one)[metric] for one in rows])


def chosen_on_all(
    X: Data, samples: pl.DataFrame, steps: dict[str, str], models: Iterable[Any], **protocol: Any
) -> tuple[list[str], Evaluation]:
    """The folds are those of `evaluate` with only identical samples kept together."""
    [recipe] = grid("sequences" if "features" in steps else "matrix", **steps)
    features = fit_features(recipe, X, samples["label"])
    [values] = [features.transform(block.read()) for block in blocks(X)]
    recipes = grid("matrix", select="none", model=list(models))
    groups = find_copies(X, near_copies=False).identical
    return features.names.tolist(), evaluate(HeldMatrix(values), samples, recipes, groups=groups, **protocol)


def first_paper(
    title: str,
    paper: str | None,
    X: Data,
    samples: pl.DataFrame,
    k: int,
    metric: str = "accuracy",
    **protocol: int,
) -> tuple[list[str], pl.DataFrame]:
    """Returns the MSG features chosen on all samples, and how often each was chosen inside folds."""
    features, models = [f"msg:k=1-{k}", f"kgrams:k=1-{k}", "positions", "pairs"], list(WAN_MODELS.values())
    first = [
        chosen_on_all(X, samples, {"features": f, "select": "cfs"}, models, **protocol) for f in features
    ]
    recipes = grid("sequences", features, select="cfs", model=models)
    inside = [evaluate(X, samples, recipes, near_copies=near, **protocol) for near in (False, True)]
    ways = [
        np.vstack([by_recipe(one, metric) for _, one in first]),
        *(by_recipe(one, metric) for one in inside),
    ]
    scores = np.array(ways).reshape(3, len(features), len(models), -1)
    kept, p_values = WAN[paper] if paper else (["-"] * len(features), [])
    heading(
        f"{title}: {metric} %, all samples / inside folds / near-copies together",
        "Features",
        "Kept (paper)",
        *WAN_MODELS,
    )
    for at, name in enumerate(features):
        cells = [" / ".join(f"{100 * mean:.1f}" for mean in cell) for cell in scores[:, at].mean(axis=2).T]
        row(f"`{name}`", f"{len(first[at][0])} ({kept[at]})", *cells)
    if p_values:
        p_against_msg(title, features, scores, p_values, protocol["cv"])
    return first[0][0], inside[0].selections.filter(row=inside[0].settings["order"].index(0) + 1)


def p_against_msg(title: str, features: list[str], scores: np.ndarray, p_values: list, folds: int) -> None:
    """The plain test takes one repeat, as the paper's did."""
    heading(
        f"{title}: p against MSG, paper / all samples, plain / inside folds, corrected",
        "Features",
        *WAN_MODELS,
    )
    for at, name in enumerate(features[1:], 1):
        all_samples, honest = scores[:2, 0] - scores[:2, at]
        plain = [corrected_t_test(differences[:folds], 0) for differences in all_samples]
        corrected = [corrected_t_test(differences, 1 / (folds - 1)) for differences in honest]
        cells = [
            " / ".join(f"{p:.2g}" for p in cell)
            for cell in zip(p_values[at - 1], plain, corrected, strict=True)
        ]
        row(f"`{name}`", *cells)


def correlations(
    title: str,
    table: str,
    samples: pl.DataFrame,
    order: list[str],
    chosen: list[str],
    selections: pl.DataFrame,
) -> None:
    """The papers' tool correlates a feature with its class's place in `order`."""
    [recipe] = grid("sequences", "msg:k=1-5")
    generated = set(fit_features(recipe, samples["sequence"], samples["label"]).names)
    target, frequency = (
        [order.index(one) for one in samples["label"]],
        dict(selections["feature", "frequency"].rows()),
    )
    heading(title, "Feature", "Paper's r", "Our r", "On all samples", "Chosen in folds")
    for feature, theirs in zip(table.split()[::2], table.split()[1::2], strict=True):
        ours = np.corrcoef(samples["sequence"].str.contains(feature), target)[0, 1]
        fate = "chosen" if feature in chosen else "generated" if feature in generated else "not generated"
        row(f"`{feature}`", f"{float(theirs):.2f}", f"{ours:.2f}", fate, f"{frequency.get(feature, 0):.0%}")


def second_paper(name: str, X: Data, samples: pl.DataFrame) -> None:
    models, prepare = list(OMARA_MODELS.values()), "mean+zscore"
    first = [
        chosen_on_all(X, samples, {"prepare": prepare, "select": one}, models, cv=10) for one in SELECTORS
    ]
    inside = evaluate(X, samples, grid("matrix", prepare=prepare, select=SELECTORS, model=models), cv=10)
    ways = np.array(
        [
            OMARA[name],
            100 * np.column_stack([by_recipe(one).mean(axis=1) for _, one in first]),
            100 * by_recipe(inside).mean(axis=1).reshape(len(models), -1),
        ]
    )
    heading(f"{name}: accuracy %, paper / all samples / inside folds", "Model", *SELECTORS)
    for model, cells in [
        *zip(OMARA_MODELS, ways.transpose(1, 2, 0), strict=True),
        ("Mean", ways.mean(axis=1).T),
    ]:
        row(model, *(" / ".join(f"{accuracy:.0f}" for accuracy in cell) for cell in cells))
    gains = " / ".join(f"{way[:, 1:].mean() - way[:, 0].mean():.1f}" for way in ways)
    print(f"\nGain from selection, in points: {gains}")


def main() -> None:
    given = arguments(__doc__)
    if given.only in "promoters":
        X, samples = load(BUNDLED / "promoters.fasta")
        chosen = first_paper("Promoters", "promoters", X, samples, 5, cv=5, repeats=10)
        correlations("Table 4", TABLE_4, samples, sorted(set(samples["label"]), reverse=True), *chosen)
        shuffled = samples.with_columns(pl.col("label").shuffle(seed=0))
        first_paper("Promoters with shuffled labels", None, X, shuffled, 5, cv=5, repeats=2)
    if given.only in "splice":
        X, samples = load(BUNDLED / "splice.csv")
        chosen = first_paper("Splice", "splice", X, samples, 5, cv=10)
        correlations("Table 6", TABLE_6, samples, ["EI", "IE", "N"], *chosen)
    if given.only in "planted":
        first_paper("Stand-in: planted PHA-4", "stand-in", *planted_pha_4(), 6, cv=10)
    if given.only in "colon":
        second_paper("colon", *load(BUNDLED / "colon.tsv", labels=BUNDLED / "colon_labels.csv"))
    if given.data is None:
        print("\nThe acceptor, leukemia and lymphoma sets need --data.")
        return
    if given.only in "acceptors":
        acceptors = load(given.data / "sequences/celegans_acceptor/C_elegans_acc_seq.csv")
        first_paper("Stand-in: C. elegans acceptors", "stand-in", *acceptors, 6, "balanced_accuracy", cv=10)
    if given.only in "leukemia":
        golub = given.data / "papers/golub"
        second_paper("leukemia", *load(*sorted(golub.glob("data_set_*")), labels=golub / "actual.csv"))
    if given.only in "lymphoma":
        second_paper("lymphoma", *load(given.data / "papers/dlbcl/DLBCL-Stanford.arff.gz"))


if __name__ == "__main__":
    main()
