"""What holds for every selector, on every kind of input."""

import dataclasses

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
import skops.io
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

import featstore as fs
from featstore.core import matrix
from featstore.core.blocks import held
from featstore.core.matrix import HeldMatrix
from featstore.core.presence import Presence
from featstore.select import MDLDiscretizer, cfs, products, redundancy, subsample, survey

RANKERS = [
    fs.InfoGain(12),
    fs.ChiSquared(12),
    fs.Correlation(12),
    fs.MRMR(12),
    fs.MRMR(12, measure="f"),
    fs.ReliefF(12),
    fs.ForestImportance(12, n_estimators=8),
]
every_ranker = pytest.mark.parametrize("selector", RANKERS, ids=repr)
every_selector = pytest.mark.parametrize("selector", [fs.CFS(), *RANKERS], ids=repr)


def fit(selector, X, y):
    return clone(selector).fit(X, y)


def assert_same(one, other):
    assert len(one.chosen_)
    assert one.chosen_.tolist() == other.chosen_.tolist()
    assert one.scores_ == pytest.approx(other.scores_, rel=1e-9, abs=1e-11)


@pytest.fixture
def study():
    """Three classes, with many zeros and ties, negative values, a repeated column and constant ones."""
    rng = np.random.default_rng(0)
    y = np.arange(150) % 3
    X = (rng.normal(size=(3, 40))[y] * 0.7 + rng.normal(size=(150, 40))).round(1)
    X[:, 10:30] *= X[:, 10:30] > 0.5
    X[:, 24:30] = X[:, 24:30] > 0
    X[:, 30], X[:, 31], X[:, 32] = 0, 0.1, X[:, 3]
    return X, np.array(["a", "b", "c"])[y]


class Streamed(HeldMatrix):
    """A matrix that can only be read by blocks."""

    def row_blocks(self):
        return [held(i, min(i + 70, len(self)), self.values[i : i + 70]) for i in range(0, len(self), 70)]

    def load(self):
        raise AssertionError("the whole matrix was loaded")


def presence(X, y, block=100):
    X = sp.csc_array(X)

    def bits(columns):
        blocks = []
        for start in range(0, X.shape[0], block):
            part = X[start : start + block][:, columns].toarray()[::-1] > 0
            padded = np.pad(part, ((0, -len(part) % 64), (0, 0)))
            words = np.ascontiguousarray(np.packbits(padded, axis=0).T).view(np.uint64)
            blocks.append(held(start, start + len(part), words))
        return blocks

    counts = np.column_stack([X[y == c].sum(axis=0) for c in np.unique(y)]).astype(np.int32)
    return Presence(X.shape[0], counts, bits, lambda columns: sp.csr_array(X[:, columns]))


@parametrize_with_checks([fs.CFS(), MDLDiscretizer(), *RANKERS[:-1], fs.ForestImportance(n_estimators=2)])
@pytest.mark.filterwarnings("ignore:No features were selected")
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def wide_indices(X):
    X = sp.csc_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


@pytest.mark.parametrize("form", [list, pd.Series, pd.Categorical, pl.Series, pa.array])
def test_the_form_of_the_labels_changes_nothing(form, study):
    X, y = study
    assert_same(fs.InfoGain(5).fit(X, form(y.tolist())), fs.InfoGain(5).fit(X, y))


@every_selector
@pytest.mark.parametrize(
    "form", [wide_indices, sp.csr_matrix, sp.coo_array, np.asfortranarray, np.ndarray.tolist]
)
def test_the_form_of_the_input_changes_nothing(selector, form, study):
    X, y = study
    assert_same(fit(selector, form(X), y), fit(selector, X, y))


@every_selector
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("rare", [0, 1])
def test_blocks_threads_and_scratch_files_change_nothing(selector, form, rare, study, monkeypatch):
    X, y = study
    X[::7, 2:20:3] = np.nan
    expected = fit(selector, X, y)
    monkeypatch.setattr(matrix, "BLOCK_CELLS", 400)
    monkeypatch.setattr(products, "_TILE_CELLS", 1)
    monkeypatch.setattr(products, "_SMALL", 0)
    monkeypatch.setattr(redundancy, "RARE", rare)
    with fs.using(threads=2, memory_limit=100):
        assert_same(fit(selector, Streamed(form(X)), y), expected)


@every_selector
@pytest.mark.parametrize("rare", [0, 1])
def test_presence_equals_its_matrix(selector, rare, study, monkeypatch):
    X, y = study[0] > 0, study[1]
    expected = fit(selector, X * 2.0, y)
    monkeypatch.setattr(products, "RARE", rare)
    monkeypatch.setattr(survey, "_COUNTS", 30)
    monkeypatch.setattr(subsample, "_ONES", 500)
    for form in (presence(X, y), X, sp.csr_array(X.astype(np.uint8))):
        assert_same(fit(selector, form, y), expected)
    built = fit(selector, X, y).transform(presence(X, y))
    assert (built.toarray() == expected.transform(X)).all()


@pytest.mark.parametrize("selector", [fs.CFS(), *RANKERS[:4]], ids=repr)
def test_rare_features_are_never_built_as_bits(selector):
    y = np.arange(2_000) % 2
    X = sp.random_array((2_000, 30_000), density=5e-4, rng=0).astype(bool).astype(np.int8)
    whole, taken = presence(X, y), []

    def take(columns):
        taken.extend(columns)
        return whole.take(columns)

    assert_same(fit(selector, dataclasses.replace(whole, bits=None, take=take), y), fit(selector, X, y))
    assert len(taken) < 1_000


@every_selector
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_column_order_changes_no_ranking(selector, frame, study):
    X, y = study
    rankings = []
    for order in (np.arange(40), np.random.default_rng(1).permutation(40)):
        table = frame({f"g{j:02}": X[:, j] for j in order})
        fitted = fit(selector, table, y)
        rankings.append(order[fitted.chosen_].tolist())
        assert sorted(fitted.get_feature_names_out()) == [f"g{j:02}" for j in sorted(rankings[-1])]
        assert fitted.transform(table).shape == (150, len(fitted.chosen_))
    assert rankings[0] == rankings[1]


@every_selector
def test_a_missing_value_counts_as_the_columns_mean(selector, study):
    X, y = study
    X[::5, :32:2], X[1, 31] = np.nan, np.nan
    imputed = np.where(np.isnan(X), np.nanmean(X, axis=0), X)
    X[:, 33], imputed[:, 33], imputed[:, 31] = np.nan, 0, 0.1
    assert_same(fit(selector, X, y), fit(selector, imputed, y))


@every_ranker
def test_a_shorter_selection_is_the_start_of_a_longer_one(selector, study):
    longer = fit(selector, *study)
    assert clone(selector).set_params(n=5).fit(*study).chosen_.tolist() == longer.chosen_[:5].tolist()
    assert longer.shortfall_ is None
    assert longer.describe()["column", "rank"].rows() == list(zip(longer.chosen_, range(1, 13), strict=True))


@every_ranker
def test_constant_columns_are_left_out_and_the_shortfall_says_so(selector, study, caplog):
    fitted = clone(selector).set_params(n=40).fit(*study)
    assert sorted(fitted.chosen_) == [j for j in range(40) if j not in (30, 31)]
    assert fitted.scores_[30:32].tolist() == [0, 0]
    assert "chose 38 features, not 40: 2 of the 40 have the same value in every sample" in fitted.shortfall_
    assert caplog.messages == [fitted.shortfall_]


@every_selector
@pytest.mark.parametrize("X", [np.full((6, 3), 0.1), sp.csr_array((6, 3))])
def test_an_empty_selection_says_why(selector, X):
    fitted = fit(selector, X, list("aaabbb"))
    assert fitted.describe().is_empty()
    assert "chose no features" in fitted.shortfall_ or "chose 0 features" in fitted.shortfall_


@pytest.mark.parametrize("selector", [fs.CFS(), *RANKERS[:-1]], ids=repr)
def test_three_samples_a_class_still_rank(selector):
    X = np.array([[5, 1, 4, 2, 6, 3], [1, 2, 3, 4, 5, 6], [1, 2, 3, 41, 42, 43], [0, 0, 0, 0, 0, 0]]).T
    assert fit(selector, X, list("aaabbb")).chosen_[:2].tolist() == [2, 1]


def test_equal_scores_and_effects_are_ranked_by_name():
    X = pl.DataFrame({"c": [1, 2, 3, 7, 8, 9], "a": [0.1, 0.2, 0.3, 0.7, 0.8, 0.9], "b": [9, 8, 7, 3, 2, 1]})
    assert fs.InfoGain(3).fit(X, list("aaabbb")).chosen_.tolist() == [1, 2, 0]


@pytest.mark.parametrize("selector", [fs.ReliefF(2, max_samples=200), fs.ForestImportance(2, 30, 200)])
def test_a_draw_of_the_samples_finds_columns_that_matter_only_together(selector):
    X = np.random.default_rng(0).integers(2, size=(600, 6))
    y = X[:, 1] ^ X[:, 4]
    fitted = fit(selector, X, y)
    assert sorted(fitted.chosen_) == [1, 4]
    assert_same(fit(selector, Streamed(X), y), fitted)


@every_selector
def test_a_fitted_selector_is_saved_without_a_pickle(selector, study):
    fitted = fit(selector, *study)
    loaded = skops.io.loads(skops.io.dumps(fitted), trusted=[type(fitted)])
    assert loaded.describe().equals(fitted.describe())


@pytest.mark.parametrize(
    ("selector", "X", "y", "message"),
    [
        (fs.InfoGain(), [[1], [2]], ["a", "a"], "needs two classes or more"),
        (fs.InfoGain(), [[1], [2]], ["a"], "2 samples but y has 1 labels"),
        (fs.InfoGain(), [[1], [2]], ["a", None], "Some labels are missing"),
        (fs.InfoGain(), ["ACGT", "GGTA"], [0, 1], "X must be a table of numbers"),
        (fs.InfoGain(), HeldMatrix(np.array([[1], [np.inf]])), [0, 1], "infinite values"),
        (fs.InfoGain(0), [[1], [2]], [0, 1], "'n' parameter of InfoGain must be an int"),
        (fs.MRMR(measure="anova"), [[1], [2]], [0, 1], "'measure' parameter of MRMR must be a str among"),
        (fs.CFS(), None, None, "Give it labels"),
    ],
)
def test_refusals(selector, X, y, message):
    with pytest.raises(fs.FeatstoreError, match=message):
        selector.fit(X, y)


def test_cfs_refuses_too_many_candidates(study, monkeypatch):
    monkeypatch.setattr(cfs, "MOST_CANDIDATES", 3)
    with pytest.raises(fs.FeatstoreError, match="Raise the features' min_count"):
        fs.CFS().fit(*study)
