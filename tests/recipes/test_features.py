import numpy as np
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
import skops.io
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest

import featstore as fs
from featstore.core import sequences
from featstore.core.matrix import HeldMatrix
from featstore.core.tiles import TiledMatrix, spill
from featstore.recipes import Recipe, fit_features, fit_model, grid


@pytest.fixture(scope="module")
def splice(bundled):
    table = pl.read_csv(bundled / "splice.csv").gather_every(16)
    return table["sequence"].to_list(), table["label"].to_numpy()


@pytest.fixture(scope="module")
def genes():
    y = np.array(["a", "b"] * 20)
    values = np.random.default_rng(0).lognormal(5, 1, (40, 60))
    values[y == "b", :3] *= 8
    return values, y, np.array([f"gene{at}" for at in range(60)])


def dense(values):
    return values.toarray() if sp.issparse(values) else values


@pytest.mark.parametrize(
    "steps",
    [
        {"features": "msg:k=1-3", "select": "cfs"},
        {"features": "kgrams:k=3"},
        {"features": "kgrams:k=2-3+msg:k=3+positions", "select": "mrmr:n=12"},
        {"features": "kgrams:k=3", "prepare": "variance:threshold=0.2", "select": "correlation:n=9"},
        {"features": CountVectorizer(analyzer="char", ngram_range=(2, 2)), "select": SelectKBest(k=4)},
    ],
    ids=str,
)
def test_features_from_many_blocks_equal_the_pipelines(splice, steps, monkeypatch):
    X, y = splice
    [recipe] = grid("sequences", **steps)
    pipeline = recipe.pipeline()[:-2]
    expected = dense(pipeline.fit_transform(X, y))
    monkeypatch.setattr(sequences, "BLOCK_SEQUENCES", 70)
    fitted = fit_features(recipe, X, y, describe=True)
    assert np.array_equal(dense(fitted.transform(pa.array(X))), expected)
    assert (
        fitted.describe()["feature"].to_list() == list(fitted.names) == list(pipeline.get_feature_names_out())
    )
    for column, means in enumerate(fitted.describe()["class_means"]):
        assert means.to_list() == pytest.approx([expected[y == one, column].mean() for one in np.unique(y)])


def test_unselected_columns_are_never_built(splice, monkeypatch):
    widths, transform = [], fs.MSG.transform
    monkeypatch.setattr(
        fs.MSG, "transform", lambda *given: widths.append((out := transform(*given)).shape[1]) or out
    )
    for features in "msg:k=1-4", "msg:k=1-4+positions":
        fit_model(grid("sequences", features, select="infogain:n=7")[0], *splice, describe=True)
    assert 0 < max(widths) <= 7


def test_a_union_keeps_names_distinct_and_tells_where_they_match(splice):
    fitted = fit_features(grid("sequences", "kgrams:k=1-2+kgrams:k=2-3")[0], *splice)
    assert len(set(fitted.names)) == 4 + 16 + 16 + 64
    kept = fitted.generator.keep(np.array([list(fitted.names).index(name) for name in ("GTA", "kgrams1:GT")]))
    assert kept.describe()["feature", "length"].rows() == [("GTA", 3), ("kgrams1:GT", 2)]
    assert dense(kept.transform(["CGTC", "GTA"])).tolist() == [[0, 1], [1, 1]]
    assert kept.matches("CGTC")["feature", "start"].rows() == [("kgrams1:GT", 1)]
    assert set(kept.motifs()) == {"GTA", "kgrams1:GT"}


def test_only_features_that_did_not_see_the_labels_get_q_values(splice):
    def q_values(features):
        recipe = grid("sequences", features, select="chi2:n=3")[0]
        return fit_features(recipe, *splice, describe=True).describe()["q_value"]

    assert q_values("kgrams:k=3").null_count() == 0
    assert q_values("msg:k=3").null_count() == 3


def test_out_of_fold_values_are_kept_for_the_training_samples(splice):
    X, y = splice
    fitted = fit_features(grid("sequences")[0], X, y)
    assert fitted.training.shape == (len(X), len(fitted.names))
    assert not np.allclose(dense(fitted.training), dense(fitted.transform(X)), equal_nan=True)
    assert fit_features(grid("sequences", "kgrams:k=2")[0], X, y).training is None


def test_labels_are_needed_only_by_the_steps_that_use_them(splice):
    assert (
        len(fit_features(grid("sequences", "kgrams:k=2")[0], splice[0], None, describe=True).describe()) == 16
    )
    with pytest.raises(fs.FeatstoreError, match="CFS needs labels"):
        fit_features(grid("sequences", "kgrams:k=2", select="cfs")[0], splice[0], None)


def test_a_lazy_matrix_is_streamed(genes, monkeypatch):
    values, y, names = genes
    [recipe] = grid("matrix", prepare="log+zscore", select="infogain:n=3")
    expected = fit_features(recipe, HeldMatrix(values, names), y, describe=True)
    monkeypatch.delattr(TiledMatrix, "load")
    with fs.using(memory_limit="20KB"):
        fitted = fit_features(recipe, spill(np.split(values, 4), names), y, describe=True)
    assert list(fitted.names) == ["gene0", "gene1", "gene2"]
    assert fitted.describe()["rank", "enriched"].equals(expected.describe()["rank", "enriched"])
    assert np.allclose(fitted.transform(values), expected.transform(values))


def test_a_step_that_needs_everything_in_memory_is_refused_past_the_limit(genes):
    values, y, names = genes
    with fs.using(memory_limit="10KB"), pytest.raises(fs.FeatstoreError, match=r"PCA needs.*--memory-limit"):
        fit_features(Recipe(prepare=(PCA(2),)), spill(np.split(values, 4), names), y)


def test_a_selector_may_make_new_columns(genes):
    fitted = fit_features(grid("matrix", select=PCA(2))[0], *genes[:2], describe=True)
    assert fitted.describe()["feature", "q_value"].rows() == [("pca0", None), ("pca1", None)]


def test_a_step_that_fails_is_named(genes):
    with pytest.raises(fs.FeatstoreError, match="PCA cannot be fitted"):
        fit_features(grid("matrix", prepare=PCA(500))[0], *genes[:2])


@pytest.mark.parametrize("features", ["msg:k=1-3+positions", None])
def test_a_model_survives_skops(splice, genes, features):
    X, y = splice if features else genes[:2]
    [recipe] = grid("sequences", features, select="cfs", model="svm") if features else grid("matrix")
    model = fit_model(recipe, X, y)
    saved = skops.io.dumps(model)
    foreign = skops.io.get_untrusted_types(data=saved)
    assert all(name.startswith(("featstore.", "sklearn.", "numpy.", "scipy.")) for name in foreign)
    again = skops.io.loads(saved, trusted=foreign)
    assert np.array_equal(again.predict_proba(X), model.predict_proba(X))
    assert list(again.features.names) == list(model.features.names)
