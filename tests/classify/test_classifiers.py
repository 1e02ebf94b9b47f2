import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.datasets import make_blobs
from sklearn.metrics import balanced_accuracy_score
from sklearn.utils.estimator_checks import check_estimator

from featstore.classify import KMeansClassifier, ShrunkenLogistic, SOMClassifier


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model", [KMeansClassifier((3, 4)), SOMClassifier(steps=100), ShrunkenLogistic()])
def test_estimator_checks(model):
    check_estimator(model)


def test_kmeans_takes_as_many_clusters_as_the_classes_need():
    X, blob = make_blobs(80, centers=[[0, 0], [9, 9], [0, 9], [9, 0]], cluster_std=0.5, random_state=0)
    model = KMeansClassifier().fit(X, blob // 2)
    assert len(model.prototypes_) == 4
    assert model.score(X, blob // 2) == 1


@pytest.mark.parametrize("model", [KMeansClassifier(), SOMClassifier()])
def test_twelve_classes(model):
    X, y = make_blobs(240, n_features=20, centers=12, random_state=0)
    assert model.fit(X[:180], y[:180]).score(X[180:], y[180:]) > 0.95


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_training_in_the_span_gives_minisom_s_own_weights(form):
    X, y = make_blobs(20, n_features=300, random_state=0)
    X[1] = X[0]
    model = SOMClassifier(steps=200).fit(form(X), y)
    assert_allclose(model.prototypes_, model._train(X[np.random.default_rng(0).permutation(20)]), atol=1e-5)


def test_an_empty_unit_takes_the_nearest_labelled_one_s_class():
    model = SOMClassifier().fit([[0], [1], [10], [11]], list("aabb"))
    assert not model.counts_[model.apply([[3], [8]])].any()
    assert model.predict([[3], [8]]).tolist() == ["a", "b"]


def test_shrinkage_is_eased_only_when_the_data_call_for_it():
    rng = np.random.default_rng(0)
    y = np.arange(600) % 2
    noise = rng.normal(size=(600, 20))
    hidden = noise[:, :1] + noise * 0.05  # The class shows only in a difference between correlated genes.
    hidden[:, 1] += 0.2 * y
    eased = ShrunkenLogistic().fit(hidden, y)
    assert eased.score(hidden, y) > 0.9
    assert eased.C_ > 10 * ShrunkenLogistic().fit(noise + y[:, None], y).C_


def test_a_rare_class_is_still_found():
    rng = np.random.default_rng(0)
    y = np.arange(2000) % 33 == 0
    X = rng.normal(size=(2000, 5)) + y[:, None]
    assert (
        balanced_accuracy_score(y[1000:], ShrunkenLogistic().fit(X[:1000], y[:1000]).predict(X[1000:])) > 0.8
    )


def test_classes_with_too_few_groups_to_tune_on():
    X, y = make_blobs(24, centers=2, cluster_std=0.3, random_state=0)
    assert ShrunkenLogistic().fit(X, y, groups=y).score(X, y) == 1
