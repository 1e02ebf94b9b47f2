import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from scipy import stats
from sklearn.utils.estimator_checks import check_estimator

from featstore.core import matrix
from featstore.core.moments import moments
from featstore.core.presence import Presence
from featstore.select import ModeratedT
from featstore.select.markers import SCHEMA, Markers
from featstore.select.significance import moderated


def table(X, y, **options):
    X = X if isinstance(X, Presence) else matrix.as_matrix(X)
    return Markers(X, np.asarray(y), **{"test": True, **options}).rows(np.arange(X.shape[1]))


def reads(n, depth, level=4, changed=100):
    """Counts in which class 1 is `depth` times deeper, and the first genes are 4x up or down in it."""
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1], n)
    change = np.r_[np.resize([4, 0.25], changed), np.ones(2000 - changed)]
    mean = np.exp(rng.normal(level, 2, 2000)) * np.where(y[:, None], depth * change, 1)
    return rng.poisson(mean * rng.gamma(20, 0.05, mean.shape)), y


def test_a_panel_of_logarithms_equals_scipy():
    rng = np.random.default_rng(0)
    y = np.repeat(["a", "b"], [7, 18])
    X = rng.normal(8, np.where(y == "a", 1, 2)[:, None], (25, 20)) + (y == "a")[:, None] * np.arange(20) / 5
    X[0, 3] = np.nan
    a, b, found = X[:7], X[7:], table(X, y)
    p = np.max([stats.ttest_ind(a, b, equal_var=e, nan_policy="omit").pvalue for e in (True, False)], axis=0)
    means = np.column_stack([np.nanmean(a, axis=0), b.mean(axis=0)])
    assert found.schema == SCHEMA
    assert_allclose(found["p_value"], p)
    assert_allclose(found["q_value"], stats.false_discovery_control(p))
    assert_allclose(found["class_means"].to_list(), means)
    assert_allclose(found["log2_fold_change"], np.ptp(means, axis=1))
    assert found["enriched"].to_list() == ["ab"[c] for c in means.argmax(axis=1)]
    t = stats.ttest_ind(a[:, 0], b[:, 0]).statistic
    assert found["effect"][0] == pytest.approx(abs(t) * np.sqrt(1 / 7 + 1 / 18))
    assert_frame_equal(Markers(matrix.as_matrix(X), y, test=True).rows(np.array([9, 2])), found[[9, 2]])


@given(st.lists(st.tuples(st.integers(1, 300), st.floats(0, 1)), min_size=2, max_size=4))
def test_present_or_absent_equals_fisher(classes):
    sizes, ones = np.array([(size, round(size * share)) for size, share in classes]).T
    y = np.repeat(np.arange(len(sizes)), sizes)
    X = np.concatenate([np.arange(size) < count for size, count in zip(sizes, ones, strict=True)])[:, None]
    found = table(Presence(len(y), ones[None], None, None), y)
    top = (ones / sizes).argmax()
    cells = np.array([[ones[top], sizes[top] - ones[top]], [ones.sum(), len(y) - ones.sum()]])
    cells[1] -= cells[0]
    fisher = stats.fisher_exact(cells, alternative="greater")
    assert found["p_value"][0] == pytest.approx(min(1, fisher.pvalue * len(sizes)), rel=1e-9)
    assert found["class_counts"].to_list() == [ones.tolist()]
    if cells.all():
        assert found["odds_ratio"][0] == pytest.approx(fisher.statistic)
    assert_frame_equal(table(X, y), found)


def test_the_prior_recovers_the_spread_of_true_variances():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6, 20_000)) * np.sqrt(0.3 * 8 / rng.chisquare(8, 20_000)) + rng.normal(8, 3, 20_000)
    _, typical, prior = moderated(moments(matrix.as_matrix(X), np.repeat([0, 1], 3)))
    assert prior == pytest.approx(8, rel=0.15)
    assert np.median(typical) == pytest.approx(0.3, rel=0.05)


def test_three_against_three_counts_of_unequal_depth():
    found = table(*reads(3, depth=5))
    called = found["q_value"].to_numpy() < 0.05
    assert called[:100].sum() > 80
    assert called[100:].sum() < 0.1 * called.sum()
    assert found["log2_fold_change"][:100].median() == pytest.approx(2, abs=0.1)


def test_depth_alone_makes_no_marker_in_many_shallow_cells():
    assert table(*reads(300, depth=3, level=-1, changed=0))["q_value"].min() > 0.05


def test_a_small_class_of_zeros_is_no_marker():
    X = np.r_[np.zeros(10), np.resize([1.5] + [0] * 19, 2000)][:, None]
    assert table(X, np.arange(2010) < 10)["p_value"][0] > 0.2


def test_choosing_among_many_classes_is_paid_for():
    X = np.random.default_rng(0).normal(8, 1, (60, 4000))
    assert 0.03 < (table(X, np.arange(60) % 10)["p_value"] < 0.05).mean() < 0.06


@pytest.mark.parametrize("stored", [lambda X: X, np.log2])
def test_fold_change_is_the_same_on_either_scale(stored):
    X = np.array([[100.5, 3], [101, 3], [804, 3], [808, 3]])
    assert_allclose(table(stored(X), list("aabb"))["log2_fold_change"], [3, 0])


def test_fold_change_of_single_cell_logarithms():
    X = np.log1p([[0], [2], [0], [8]])
    assert table(X, list("aabb"))["log2_fold_change"][0] == pytest.approx(2)


def test_signed_scores_have_no_fold_change():
    assert table([[-1], [2], [5], [6]], list("aabb"), expression=False)["log2_fold_change"][0] is None


def test_sparse_blocks_give_the_dense_table(monkeypatch):
    X, y = reads(4, depth=2, level=0)
    expected = table(X, y)
    monkeypatch.setattr(matrix, "BLOCK_CELLS", 1000)
    assert_frame_equal(table(sp.csr_array(X), y), expected)


def test_what_does_not_apply_is_null():
    X = np.array([[0, np.nan, 2.5], [0, np.nan, 2.5], [0, np.nan, 4], [0, np.nan, 4]])
    found = table(X, list("aabb"))
    assert found["enriched"].to_list() == [None, None, "b"]
    assert found["class_means"][1].to_list() == [None, None]
    assert found["p_value"].to_list() == pytest.approx([1, 1, 2 / 6])
    assert table(X, list("aabb"), test=False)["q_value"].null_count() == 3
    assert table(X[1:3], list("ab"))["p_value"][2] is None


def test_a_generator_s_counts_are_taken_as_they_are():
    X, y = reads(3, depth=5)
    assert_allclose(table(X, y, expression=False)["class_means"].list.last(), X[3:].mean(axis=0))


@pytest.mark.filterwarnings("ignore")
def test_moderated_t_passes_the_estimator_checks():
    check_estimator(ModeratedT(n=2))


def test_moderated_t_is_student_s_in_a_small_panel():
    X = np.random.default_rng(0).normal(size=(9, 10))
    scores = ModeratedT(n=3).fit(X, np.arange(9) < 4).scores_
    assert_allclose(scores, abs(stats.ttest_ind(X[:4], X[4:]).statistic))


def test_classes_take_turns_whatever_n_is():
    y = np.arange(60) % 3
    X = np.random.default_rng(0).normal(size=(60, 200))
    X[y == 0, :50] += 9
    X[y == 1, 50:55] += 3
    X[y == 2, 55:60] += 3
    chosen = ModeratedT(n=15).fit(X, y).chosen_
    assert set(range(50, 60)) < set(chosen)
    assert ModeratedT(n=7).fit(X, y).chosen_.tolist() == chosen[:7].tolist()


def test_replicates_of_a_subject_are_tested_as_one():
    rng = np.random.default_rng(0)
    subject, y = np.arange(60) // 5, np.arange(60) // 30
    X = rng.normal(8, 1, (12, 200))[subject] + rng.normal(0, 0.1, (60, 200))
    means = X.reshape(12, 5, 200).mean(axis=1)
    grouped = table(X, y, groups=subject)
    assert grouped["p_value"].to_numpy() == pytest.approx(table(means, y[::5])["p_value"].to_numpy())
    assert (grouped["q_value"] < 0.05).sum() == 0 < (table(X, y)["q_value"] < 0.05).sum()
    assert table(X, y, groups=np.arange(60) % 30).equals(table(X, y))  # pairs


@pytest.mark.parametrize("base", [np.e, 2, 10])
def test_fold_changes_do_not_depend_on_the_base_of_logged_cpm(base):
    y, rng = np.arange(10) % 2, np.random.default_rng(0)
    counts = rng.poisson(rng.lognormal(3, 2, 300) * np.where(np.arange(300) == 0, 1 + 7 * y[:, None], 1))
    cpm = counts / counts.sum(axis=1, keepdims=True) * 1e6
    expected = np.log2(cpm[y == 1, 0].mean() / cpm[y == 0, 0].mean())
    assert table(np.log1p(cpm) / np.log(base), y)["log2_fold_change"][0] == pytest.approx(expected)
