"""Expression matrices: the SOM beside plain MiniSom, the marker table at scale, and the default recipe."""

import tempfile
import warnings
from functools import partial

import numpy as np
import scipy.sparse as sp
from harness import arguments, compare, measure, row
from minisom import MiniSom
from sklearn.metrics import pairwise_distances_argmin_min

import featstore as fs
from featstore.core.presence import Presence
from featstore.core.tiles import spill
from featstore.select.markers import Markers

GOLUB = ["papers/golub/data_set_ALL_AML_train.csv.gz", "papers/golub/data_set_ALL_AML_independent.csv.gz"]
SETS = {
    "leukemia": (GOLUB, {"labels": "papers/golub/actual.csv"}, 10),
    "colon": (["papers/colon/colonTumor.arff.gz"], {}, 10),
    "lymphoma": (["papers/dlbcl/DLBCL-Stanford.arff.gz"], {}, 10),
    "SRBCT": (["formats/arff/02_SRBCT.arff.gz"], {}, 1),
    "breast ER": (
        ["expression/tcga_brca_pam50/TCGA_breast_cancer_ERpositive_vs_ERnegative_PAM50.tsv.gz"],
        {},
        1,
    ),
    "pbmc": (["expression/pbmc68k_reduced/10x_pbmc68k_reduced.h5ad"], {"label_column": "bulk_labels"}, 1),
}


def som(ours):
    """Both sides return their quantisation error."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(72, 10)) @ rng.normal(size=(10, 7129)) / 3 + rng.normal(size=(72, 7129))

    def plain():
        with warnings.catch_warnings(action="ignore"):
            schedule = {
                "decay_function": "linear_decay_to_zero",
                "sigma_decay_function": "inverse_decay_to_one",
            }
            peer = MiniSom(10, 10, X.shape[1], sigma=20, learning_rate=0.9, random_seed=0, **schedule)
        peer.random_weights_init(X)
        peer.train(X, 1000, random_order=True)
        return peer.get_weights().reshape(100, -1)

    fit = (lambda: fs.SOMClassifier().fit(X, X[:, 0] > 0).prototypes_) if ours else plain
    return lambda: pairwise_distances_argmin_min(X, fit())[1].mean()


def cell_markers(cells, genes=20_000, block=10_000):
    rng = np.random.default_rng(0)
    filled = (
        rng.geometric(0.4, (block, 500)) * (rng.random((block, 500)) < 0.05) for _ in range(genes // 500)
    )
    tile = sp.hstack([sp.csc_array(part, dtype=np.int32) for part in filled], format="csc")
    X, y = spill((tile for _ in range(cells // block)), None), rng.integers(10, size=cells)
    return lambda: Markers(X, y, test=True).rows(np.arange(100)).height


def pattern_markers(patterns, samples=100_000):
    rng = np.random.default_rng(0)
    X = Presence(samples, rng.poisson(rng.exponential(20, (patterns, 1)), (patterns, 2)), None, None)
    return lambda: Markers(X, np.arange(samples) % 2, test=True).rows(np.arange(100)).height


def accuracy(data):
    row("Set", "Folds", "Accuracy", "Balanced accuracy", "Majority class")
    with tempfile.TemporaryDirectory() as folder:
        store = fs.Store(folder)
        for name, (files, options, repeats) in SETS.items():
            options = {key: data / value if key == "labels" else value for key, value in options.items()}
            store.load("matrix", *(data / file for file in files), **options)
            result = store.evaluate("matrix", cv=10, repeats=repeats)
            scores = result.scores.select("accuracy", "balanced_accuracy", "baseline").row(0)
            row(name, f"{repeats} x {result.settings['folds']}", *(f"{score:.1%}" for score in scores))


def main():
    options = arguments(__doc__)
    if options.only in "SOM":
        ours, peer = measure(partial(som, True)), measure(partial(som, False), runs=2)
        assert ours.result <= peer.result, f"quantisation error {ours.result} against {peer.result}"
        compare("SOM, 72 x 7,129", ours, "MiniSom", peer, 20)
        row("Its quantisation error", f"{ours.result:.1f}", f"MiniSom: {peer.result:.1f}")
    if options.only in "markers":
        row("Markers, 200,000 x 20,000, 5% filled", measure(partial(cell_markers, 200_000), runs=1))
        row("Markers, 4 million patterns", measure(partial(pattern_markers, 4_000_000)))
    if options.only in "accuracy" and options.data:
        accuracy(options.data)


if __name__ == "__main__":
    main()
