import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import rankdata
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from featstore.core import matrix
from featstore.core.errors import FeatstoreError
from featstore.core.scale import find_scale
from featstore.core.summary import summarise
from featstore.prepare import (
    CountsPerMillion,
    Log,
    LogNormalizer,
    NeighbourImputer,
    RangeScaler,
    RankNormalizer,
    ZScaler,
)

PER_SAMPLE = [Log, CountsPerMillion, RankNormalizer, LogNormalizer]
STEPS = [*PER_SAMPLE, ZScaler, RangeScaler, NeighbourImputer]
shapes = st.tuples(st.integers(2, 6), st.integers(1, 8))


def counts(level=2.0, seed=0):
    rng = np.random.default_rng(seed)
    return rng.poisson(np.geomspace(0.3, 3, 12)[:, None] * np.exp(rng.normal(level, 2, 300))).astype(float)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("step", STEPS)
def test_estimator_checks(step):
    check_estimator(step())


@pytest.mark.parametrize("step", PER_SAMPLE)
@pytest.mark.parametrize("level", [-2, 4])
def test_sparse_stays_sparse_and_missing_stays_missing(step, level):
    X = counts(level)
    X[3, X[:3].sum(axis=0).argmax()] = np.nan
    before = X.copy()
    expected, found = step().fit_transform(X), step().fit_transform(sp.csc_array(X))
    assert sp.issparse(found)
    assert_allclose(found.toarray(), expected)
    assert_array_equal(np.isnan(expected), np.isnan(X))
    assert_array_equal(X, before)


@pytest.mark.parametrize("step", STEPS)
def test_a_sample_is_the_same_alone_and_in_a_batch(step):
    fitted, new = step().fit(counts()), counts(seed=1)
    assert_allclose(np.vstack([fitted.transform(row[None]) for row in new]), fitted.transform(new))


@pytest.mark.parametrize("step", [step for step in STEPS if step is not NeighbourImputer])
def test_fits_by_blocks_without_loading(step, monkeypatch):
    class Lazy(matrix.HeldMatrix):
        load = None

    X = counts()
    expected = step().fit_transform(X)
    monkeypatch.setattr(matrix, "BLOCK_CELLS", 100)
    assert_array_equal(step().fit(Lazy(X)).transform(X), expected)


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_names_are_kept(step, frame):
    X = frame({"dl": [1.0, 5.0], "Dl": [3.0, None]})
    assert step().fit(X).get_feature_names_out().tolist() == ["dl", "Dl"]


@given(arrays(float, shapes, elements=st.sampled_from([-2, -1, 0, 0, 1, 2, 3.5, np.nan])))
def test_ranks_equal_scipy(X):
    varies = pd.DataFrame(X).nunique().to_numpy() > 1
    kept, expected = X[:, varies], np.zeros(X.shape)
    shift = (kept < 0).sum() / max(np.isfinite(kept).sum(), 1)
    for out, row in zip(expected, kept, strict=True):
        known = row[~np.isnan(row)]
        ranks = rankdata(row, nan_policy="omit") / max(len(known), 1)
        out[varies] = np.where(row == 0, 0, np.where(row == known.min(initial=9), 0, ranks) - shift)
    assert_allclose(RankNormalizer().fit_transform(X), expected, atol=1e-12)
    assert_allclose(RankNormalizer().fit_transform(sp.csr_array(X)).toarray(), expected, atol=1e-12)


def test_ranks_ignore_the_scale_and_unexpressed_genes():
    X = counts()
    fitted = RankNormalizer().fit(np.hstack([X, np.zeros((12, 500))]))
    padded = np.hstack([np.log1p(X), np.full((12, 500), 7)])
    assert_array_equal(fitted.transform(padded)[:, :300], RankNormalizer().fit_transform(X))


def test_the_rank_of_a_floor_does_not_follow_depth():
    X = counts()
    assert not RankNormalizer().fit_transform(np.log2(X + 4))[X == 0].any()


@given(arrays(float, shapes, elements=st.integers(-50, 50)))
def test_scalers_equal_scikit_learn(X):
    assert_allclose(ZScaler().fit_transform(X), StandardScaler().fit_transform(X), atol=1e-9)
    assert_allclose(RangeScaler().fit_transform(X), MinMaxScaler().fit_transform(X), atol=1e-9)
    uncentred = StandardScaler(with_mean=False).fit_transform(X)
    assert_allclose(ZScaler().fit_transform(sp.csr_array(X)).toarray(), uncentred, atol=1e-9)


def test_log_and_counts_per_million():
    assert_allclose(Log().fit_transform([[0, 1, 7, -3]]), [[0, 1, 3, -2]])
    assert_allclose(
        CountsPerMillion().fit_transform([[1, 3, None], [0, 0, 0]]), [[25e4, 75e4, np.nan], [0] * 3]
    )
    with pytest.raises(FeatstoreError, match="lognorm or rank"):
        CountsPerMillion().fit([[1, -1]])


def test_neighbours_fill_sparse_input():
    X = sp.csr_array([[0, 1], [0, 3], [9, 50], [0, np.nan]])
    assert NeighbourImputer(k=2).fit_transform(X)[3, 1] == 2


def test_sizes_withstand_one_huge_gene():
    X = counts(level=5)
    X[:6, 0] = 3 * X[:6].sum(axis=1)
    sizes = find_scale(summarise(matrix.as_matrix(X))).sizes(X)
    depths = np.geomspace(0.3, 3, 12)
    assert_allclose(sizes, depths / depths.mean(), rtol=0.02)


def test_a_small_panel_keeps_its_overall_level():
    X = counts(level=5)[:, :5]
    assert (np.diff(LogNormalizer().fit_transform(X).sum(axis=1)) > 0).all()


def test_each_kind_of_matrix_is_recognised():
    rng = np.random.default_rng(0)
    logs = rng.normal(rng.normal(8, 2, 300), 0.5, (40, 300))
    cells = counts(level=-2)
    cases = [
        ("counts", counts()),
        ("counts", counts() * 0.37),
        ("linear", 2**logs),
        ("linear", np.rint(2**logs - 60)),
        ("linear", 2 ** (logs - 12)),
        ("log2", logs),
        ("log2", np.column_stack([logs, rng.integers(20, 90, 40)])),
        ("log2", logs - logs.mean(axis=0)),
        ("log2", np.log2(1 + 100 * cells)),
        ("log1p", np.log1p(cells / cells.sum(axis=1, keepdims=True) * 1e4)),
        ("plain", StandardScaler().fit_transform(logs)),
        ("plain", logs > 8),
        ("plain", rng.integers(3, size=(40, 300))),
        ("plain", rng.beta(0.5, 0.5, (40, 300))),
    ]
    assert [LogNormalizer().fit(X).kind_ for _, X in cases] == [kind for kind, _ in cases]
