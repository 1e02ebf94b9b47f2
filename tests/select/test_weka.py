"""Against stored output of Weka 3.6.14: CfsSubsetEval with BestFirst -D 2, InfoGain and ChiSquared."""

import gzip
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from featstore.select import CFS, ChiSquared, InfoGain


def colon(folder):
    genes = pl.read_csv(folder / "colon.tsv", separator="\t").drop("gene")
    labels = dict(pl.read_csv(folder / "colon_labels.csv").rows())
    return genes.to_numpy().T, [labels[sample] for sample in genes.columns]


def leukemia(folder):
    labels = dict(pl.read_csv(folder / "papers/golub/actual.csv", infer_schema=False).rows())
    parts = (pl.read_csv(path) for path in folder.glob("papers/golub/data_set_*"))
    genes = pl.DataFrame([column for part in parts for column in part if column.name in labels])
    return genes.to_numpy().T, [labels[sample] for sample in genes.columns]


def srbct(folder):
    text = gzip.decompress((folder / "formats/arff/02_SRBCT.arff.gz").read_bytes()).decode()
    rows = np.array([line.split(",") for line in text.split("@data")[1].split()])
    return rows[:, :-1].astype(float), rows[:, -1]


@pytest.fixture(scope="module", params=[colon, leukemia, srbct])
def case(request, bundled):
    if request.param is colon:
        return *colon(bundled), json.loads(Path(__file__).with_name("weka_colon.json").read_text())
    public = request.getfixturevalue("public")
    figures = json.loads((public.parent / "reference/weka.json").read_text())
    return *request.param(public), figures[request.param.__name__]


def test_cfs_picks_wekas_columns(case):
    X, y, figures = case
    expected = figures["cfs_bestfirst_bidirectional"]
    selector = CFS(weka=True).fit(X, y)
    assert (selector.get_support(indices=True) + 1).tolist() == expected["columns"]
    assert selector.merit_ == pytest.approx(expected["merit"], abs=5e-4)


@pytest.mark.parametrize(
    ("selector", "key", "precision"), [(InfoGain, "info_gain_bits", 5e-4), (ChiSquared, "chi_squared", 5e-4)]
)
def test_scores_equal_wekas(case, selector, key, precision):
    X, y, figures = case
    fitted, expected = selector().fit(X, y), figures[f"{key}_top100"]
    scores = list(expected.values())
    assert fitted.scores_[[int(column) - 1 for column in expected]] == pytest.approx(scores, abs=precision)
    assert fitted.scores_[fitted.chosen_] == pytest.approx(scores, abs=precision)
    assert np.count_nonzero(fitted.scores_) == figures[f"{key}_nonzero"]
