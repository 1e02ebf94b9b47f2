"""Each method against its definition, written as plainly as possible."""

from collections import Counter
from itertools import combinations
from math import log2, sqrt

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from featstore.core.matrix import as_matrix
from featstore.core.moments import moments
from featstore.select import CFS, MRMR, ChiSquared, Correlation, InfoGain, MDLDiscretizer, ReliefF


@st.composite
def studies(draw):
    """Two to four classes; continuous, count, 0/1, signed and related columns; dense or sparse."""
    rng = np.random.default_rng(draw(st.integers(0, 10_000)))
    n, classes = draw(st.integers(8, 70)), draw(st.integers(2, 4))
    y = rng.permutation(np.append(np.arange(classes), rng.integers(classes, size=n - classes)))
    signal = rng.normal(size=(classes, 12))[y] * 1.5 + rng.normal(size=(n, 12))
    signal[:, 1::4] += signal[:, ::4]
    X = np.hstack(
        [signal[:, :4], signal[:, 4:7].round(), signal[:, 7:10].clip(0).round(), signal[:, 10:] > 0]
    )
    X = X[:, np.ptp(X, axis=0) > 0]
    return X, y, sp.csr_array(X) if draw(st.booleans()) else X


@given(studies())
def test_moments_leave_out_missing_values(study):
    X, y, given_X = study
    X, y = np.vstack([X, X + 1, X]), np.tile(y, 3)
    X[: len(y) // 3 : 3] = np.nan
    found = moments(as_matrix(sp.csr_array(X) if sp.issparse(given_X) else X), y)
    classes = [X[y == c] for c in set(y)]
    assert np.array_equal(found.count.T, [np.isfinite(own).sum(axis=0) for own in classes])
    assert pytest.approx(np.array([np.nanmean(own, axis=0) for own in classes])) == found.mean.T
    assert pytest.approx(np.array([np.nanvar(own, axis=0, ddof=1) for own in classes])) == found.variance.T
    pooled = np.average(found.variance, axis=1, weights=found.count - 1)
    gaps = [np.nanmean(X[y == c], axis=0) - np.nanmean(X[y != c], axis=0) for c in set(y)]
    assert pytest.approx(gaps / np.sqrt(pooled)) == found.effects.T


@given(st.floats(-1e12, 1e12), st.integers(2, 50_000))
def test_a_constant_column_has_exactly_no_variance_and_no_effect(value, n):
    found = moments(as_matrix(np.full((n, 1), value)), np.arange(n) % 3)
    assert (found.overall_mean, found.within, found.between, found.effect) == (value, 0, 0, 0)


def entropy(*columns):
    counts = Counter(zip(*columns, strict=True)).values()
    return -sum(count / sum(counts) * log2(count / sum(counts)) for count in counts)


def information(a, b):
    return entropy(a) + entropy(b) - entropy(a, b)


def cuts_of(x, y):
    distinct = np.unique(x)
    gaps = (distinct[1:] + distinct[:-1]) / 2
    if not len(gaps):
        return []
    cut = max(gaps, key=lambda gap: round(information(x > gap, y), 10))
    low, high = x <= cut, x > cut
    k, k1, k2 = len(set(y)), len(set(y[low])), len(set(y[high]))
    delta = log2(3**k - 2) - (k * entropy(y) - k1 * entropy(y[low]) - k2 * entropy(y[high]))
    if information(high, y) <= (log2(len(gaps)) + delta) / len(x):
        return []
    return [*cuts_of(x[low], y[low]), cut, *cuts_of(x[high], y[high])]


def binned(X, y):
    return [np.searchsorted(cuts_of(x, y), x) for x in X.T]


@given(studies())
def test_mdl_and_the_scores_of_its_bins(study):
    X, y, given_X = study
    bins = binned(X, y)
    step = MDLDiscretizer().fit(given_X, y)
    assert step.cuts_ == pytest.approx([cut for x in X.T for cut in cuts_of(x, y)])
    out = sp.csr_array(step.transform(given_X)).toarray()
    assert np.array_equal((out - out.min(axis=0)).T, bins)
    assert (out[X == 0] == 0).all()
    assert InfoGain().fit(given_X, y).scores_ == pytest.approx([information(b, y) for b in bins], abs=1e-9)
    tables = [stats.contingency.crosstab(b, y).count for b in bins]
    expected = [stats.chi2_contingency(table, correction=False).statistic for table in tables]
    assert ChiSquared().fit(given_X, y).scores_ == pytest.approx(expected)


@pytest.mark.parametrize("start", [1.0, -1.0, 0.0])
@pytest.mark.parametrize("classes", [2, 3, 5])
def test_bins_agree_with_their_scores_down_to_neighbouring_floats(start, classes):
    steps = np.arange(160) // 4
    x, y = start + steps * np.spacing(start), steps * classes // 40
    bins = MDLDiscretizer().fit_transform(x[:, None], y).ravel()
    assert 0.5 < information(bins, y) == pytest.approx(InfoGain().fit(x[:, None], y).scores_[0])


@given(studies())
def test_correlation(study):
    X, y, given_X = study
    expected = [max(abs(np.corrcoef(x, y == c)[0, 1]) for c in set(y)) for x in X.T]
    assert Correlation().fit(given_X, y).scores_ == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("measure", ["mi", "f"])
@pytest.mark.parametrize("scheme", ["difference", "quotient"])
@given(studies())
def test_mrmr_takes_the_best_column_at_every_step(measure, scheme, study):
    X, y, given_X = study
    if measure == "mi":
        bins = binned(X, y)
        relevance = np.array([information(b, y) for b in bins])
        between = np.array([[information(a, b) for a in bins] for b in bins])
    else:
        relevance, between = stats.f_oneway(*(X[y == c] for c in set(y))).statistic, abs(np.corrcoef(X.T))
        X, given_X = X[:, relevance < 1e6], given_X[:, relevance < 1e6]
        relevance, between = relevance[relevance < 1e6], between[relevance < 1e6][:, relevance < 1e6]
    rows = MRMR(8, measure, scheme).fit(given_X, y).describe().rows(named=True)
    assert len(rows) == min(8, X.shape[1])
    chosen = []
    for row in rows:
        redundancy = between[chosen].mean(axis=0) if chosen else np.zeros(len(relevance))
        divide = scheme == "quotient" and chosen
        criterion = relevance.round(12) / redundancy.clip(1e-9) if divide else relevance - redundancy
        criterion[chosen] = -np.inf
        column = row["column"]
        expected = [criterion.max(), criterion.max(), relevance[column], redundancy[column]]
        found = [criterion[column], row["score"], row["relevance"], row["redundancy"]]
        assert found == pytest.approx(expected, rel=1e-8, abs=1e-7)  # A quotient can be huge.
        chosen.append(column)


@given(studies(), st.sampled_from([1, 3, 10]))
def test_relieff(study, k):
    X, y, given_X = study
    scaled, prior, expected = X / np.ptp(X, axis=0), np.bincount(y) / len(y), np.zeros(X.shape[1])
    for i, sample in enumerate(scaled):
        differences = abs(scaled - sample)
        nearest = np.argsort(differences.sum(axis=1).round(7), kind="stable")
        for c in set(y):
            if own := [j for j in nearest if y[j] == c and j != i][:k]:
                weight = -1 if c == y[i] else prior[c] / (1 - prior[y[i]])
                expected += weight * differences[own].mean(axis=0) / len(y)
    assert ReliefF(n_neighbors=k).fit(given_X, y).scores_ == pytest.approx(expected, abs=1e-9)


def cfs(bins, y, candidates, weka):
    def uncertainty(a, b):
        return round(2 * information(a, b) / (entropy(a) + entropy(b)), 11)

    relevance = {f: uncertainty(bins[f], y) for f in candidates}
    between = {(f, g): uncertainty(bins[f], bins[g]) for f in candidates for g in candidates}
    between = {pair: 1 if weka and value < 1e-6 else value for pair, value in between.items()}

    def merit(subset):
        pairs = sum(between[pair] for pair in combinations(subset, 2))
        return round(sum(relevance[f] for f in subset) / sqrt(len(subset) + 2 * pairs), 10) if subset else 0

    best, waiting, stale = set(), [set()], 0
    while stale < 5 and waiting:
        subset, stale = waiting.pop(0), stale + 1
        for f in sorted(candidates, key=subset.__contains__):
            new = subset ^ {f}
            waiting = sorted([*waiting, new], key=merit, reverse=True)[:5]
            gain = merit(new) - merit(best)
            if gain > 1e-5 if f in new else gain > 0 or (gain == 0 and len(new) < len(best)):
                best, stale = new, 0
    for f in sorted(candidates, key=relevance.get, reverse=True):
        if all(between[f, g] <= relevance[f] for g in best):
            best = best | {f}
    return best


@given(studies(), st.booleans())
def test_cfs(study, weka):
    X, y, given_X = study
    bins = binned(X, y)
    fitted = CFS(weka=weka).fit(given_X, y)
    candidates = [f for f, b in enumerate(bins) if b.any()]
    if not weka:
        deviation = np.sqrt(sum(((X[y == c] - X[y == c].mean(axis=0)) ** 2).sum(axis=0) for c in set(y)))
        gaps = np.max([abs(X[y == c].mean(axis=0) - X[y != c].mean(axis=0)) for c in set(y)], axis=0)
        candidates.sort(key=lambda f: (-fitted.scores_[f], round(deviation[f] / gaps[f], 9)))
    assert set(fitted.chosen_) == cfs(bins, y, candidates, weka)
    assert (np.diff(fitted.scores_[fitted.chosen_]) <= 0).all()
