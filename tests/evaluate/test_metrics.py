import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from featstore.evaluate.metrics import corrected_t_test, measure


@given(st.integers(2, 4), st.integers(4, 40), st.integers(0, 1000))
def test_metrics_equal_scikit_learns(classes, n, seed):
    rng = np.random.default_rng(seed)
    truth, predicted = rng.permutation(n) % classes, rng.integers(classes, size=n)
    scores = rng.integers(5, size=(n, classes)) / 4
    positive = 0 if classes == 2 else None
    ranked = [0] if classes == 2 else range(classes)
    expected = [
        metrics.accuracy_score(truth, predicted),
        metrics.balanced_accuracy_score(truth, predicted),
        metrics.matthews_corrcoef(truth, predicted),
        np.mean([metrics.roc_auc_score(truth == one, scores[:, one]) for one in ranked]),
        np.mean([metrics.average_precision_score(truth == one, scores[:, one]) for one in ranked]),
    ]
    assert measure(truth, predicted, scores, positive) == pytest.approx(expected)


def test_one_class_defines_only_the_accuracies():
    found = measure(np.array([1, 1]), np.array([1, 0]), np.eye(2), 1)
    assert found[:2].tolist() == [0.5, 0.5] and np.isnan(found[2:]).all()


def test_the_corrected_test_shrinks_the_plain_statistic():
    differences = np.array([0.02, 0.05, -0.01, 0.04, 0.03])
    plain = stats.ttest_1samp(differences, 0)
    assert corrected_t_test(differences, 0) == pytest.approx(plain.pvalue)
    shrunk = plain.statistic * np.sqrt((1 / 5) / (1 / 5 + 1 / 4))
    assert corrected_t_test(differences, 1 / 4) == pytest.approx(2 * stats.t.sf(shrunk, 4))


def test_no_variance_is_not_certainty():
    assert corrected_t_test(np.zeros(3), 0.5) == 1
    assert corrected_t_test(np.full(3, 0.5), 0.5) == 0.25
