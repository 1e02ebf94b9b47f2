import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.model_selection import StratifiedKFold, cross_val_score

from featstore import select
from featstore.recipes.matrices import PREPARE, default_matrix_recipe
from featstore.recipes.recipe import Recipe


def default():
    return Recipe(None, *default_matrix_recipe()).pipeline()


@pytest.fixture(scope="module")
def colon(bundled):
    X = pd.read_csv(bundled / "colon.tsv", sep="\t", index_col=0).T
    return X.to_numpy(), pd.read_csv(bundled / "colon_labels.csv", index_col=0)["label"][X.index].to_numpy(
        str
    )


@pytest.mark.filterwarnings("ignore:.*(All-NaN|Degrees of freedom)")
@pytest.mark.parametrize("name", PREPARE)
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_an_unexpressed_gene_is_never_selected(name, form):
    y = np.repeat([0, 1], 6)
    X = np.random.default_rng(0).poisson(np.where(y, 30, 1)[:, None], (12, 80)).astype(float)
    X[:, :10], X[:, 10] = 0, np.nan
    names = np.array(["silent"] * 11 + ["expressed"] * 69, object) + np.arange(80).astype(str)
    step = PREPARE[name]()
    prepared = step.fit_transform(form(X), y)
    for selector in (select.ModeratedT(), select.InfoGain(), select.Correlation()):
        chosen = selector.fit(prepared, y).get_feature_names_out(step.get_feature_names_out(names))
        assert {name.rstrip("0123456789") for name in chosen} == {"expressed"}


def test_the_default_separates_colon_tumours_but_not_shuffled_labels(colon):
    X, y = colon
    folds = StratifiedKFold(10, shuffle=True, random_state=0)
    assert cross_val_score(default(), X, y, cv=folds).mean() > 0.83
    shuffled = np.random.default_rng(0).permutation(y)
    assert cross_val_score(default(), X, shuffled, cv=folds, scoring="balanced_accuracy").mean() < 0.65


def test_the_default_finds_true_markers_in_three_against_three_counts():
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1], 3)
    mean = np.exp(np.r_[rng.normal(5, 1, 100), rng.normal(1, 3, 9900)]) * np.where(y, 4, 1)[:, None]
    mean[3:, :100] *= np.resize([4, 0.25], 100)
    X = rng.poisson(mean * rng.gamma(20, 0.05, mean.shape))
    assert (default().fit(X, y)["select"].chosen_ < 100).sum() > 80


@pytest.mark.parametrize("genes", [1, 3])
def test_the_default_works_on_a_few_genes(genes):
    y = np.arange(40) % 2
    X = 200 * 2 ** np.random.default_rng(0).normal(2 * y[:, None], 0.4, (40, genes))
    assert cross_val_score(default(), X, y).mean() > 0.9


def test_the_default_finds_the_known_dexamethasone_genes(public):
    folder = public / "expression" / "airway_counts"
    X = pd.read_csv(folder / "airway_rawcounts.csv.gz", index_col=0).T[:6]
    y = pd.read_csv(folder / "airway_metadata.csv", index_col=0)["dex"][X.index]
    chosen = X.columns[default().fit(X.to_numpy(), y)["select"].chosen_]
    dusp1, per1, fkbp5 = "ENSG00000120129", "ENSG00000179094", "ENSG00000096060"
    assert {dusp1, per1, fkbp5} < set(chosen)
