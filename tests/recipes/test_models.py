import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.impute import SimpleImputer
from sklearn.metrics import balanced_accuracy_score
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import featstore as fs
from featstore.recipes import fit_model, grid
from featstore.recipes.models import MODELS, ModelInput

pytestmark = pytest.mark.filterwarnings("error")
QUICK = [
    {"forest": "forest:n_estimators=40", "boost": "boost:max_iter=30"}.get(name, name) for name in MODELS
]


def raw(rng, y, shift):
    """Six telling columns on a small scale, one loud column of noise, and missing values."""
    values = 10 + rng.normal(size=(len(y), 7)) + shift * (y == "b")[:, None]
    values[:, 0] = rng.uniform(0, 1e5, len(y))
    values[rng.random(values.shape) < 0.05] = np.nan
    return values


def model_only(model):
    return grid("matrix", select="none", model=model)[0]


@pytest.mark.parametrize("model", [*QUICK, SVC(), GaussianNB()], ids=str)
def test_every_model_is_sound_on_unscaled_data_with_missing_values(model):
    rng, y = np.random.default_rng(0), np.array(["a", "b"] * 15)
    X, new, recipe = raw(rng, y, 3), raw(rng, y, 3), model_only(model)
    fitted = fit_model(recipe, X, y)
    predicted, probabilities = fitted.decide(new)
    assert (predicted == y).mean() > 0.85
    assert np.allclose(probabilities.sum(axis=1), 1)
    assert np.array_equal(fitted.classes_[probabilities.argmax(axis=1)], predicted)
    assert np.array_equal(recipe.pipeline().fit(X, y).predict(new), predicted)
    assert np.array_equal(fit_model(recipe, sp.csr_array(X), y).predict(sp.csr_array(new)), predicted)


@pytest.mark.parametrize("model", QUICK)
def test_every_model_finds_three_percent_positives(model):
    rng, y = np.random.default_rng(0), np.array(["a"] * 970 + ["b"] * 30)
    predicted = fit_model(model_only(model), raw(rng, y, 1.6), y).predict(raw(rng, y, 1.6))
    floor = 0.65 if model == "tree" else 0.75  # One tree cannot add up six weak columns.
    assert balanced_accuracy_score(y, predicted) > floor


@pytest.mark.parametrize("model", QUICK)
def test_every_model_fits_two_samples_a_class(model):
    y = np.array(["a", "b"] * 2)
    X = raw(np.random.default_rng(1), y, 9)
    assert list(fit_model(model_only(model), X, y).predict(X)) == list(y)


def test_the_papers_parameters_are_the_defaults():
    tree, svm, knn, forest = (model_only(name).model.defaults() for name in ("tree", "svm", "knn", "forest"))
    assert (tree.criterion, tree.min_samples_leaf, svm.C, knn.n_neighbors) == ("entropy", 2, 1, 5)
    assert (forest.n_estimators, forest.max_features) == (500, 10)


def test_model_input_equals_scikit_learns_and_only_centres_binary_columns():
    X = raw(np.random.default_rng(0), np.array(["a", "b"] * 200), 1)
    X[:, 1] = X[:, 1] > 10
    expected = make_pipeline(StandardScaler(), SimpleImputer()).fit_transform(X)
    expected[:, 1] = X[:, 1] - X[:, 1].mean()
    assert np.allclose(ModelInput().fit_transform(X), expected)


def test_wide_sparse_input_stays_sparse_unless_the_model_cannot_take_it():
    X, y = sp.random_array((30, 2000), density=0.05, rng=0, format="csr") * 50, np.arange(30) % 2
    X.data[0] = np.nan
    conditioned = ModelInput().fit_transform(X)
    assert conditioned.nnz == X.nnz and conditioned.max() == 1 and np.isnan(X.data[0])
    with fs.using(memory_limit="100KB"):
        assert (fit_model(model_only("tree"), X, y).predict(X) == y).mean() > 0.8
        with pytest.raises(fs.FeatstoreError, match="--select"):
            fit_model(model_only("boost"), X, y)


def test_a_scale_that_the_user_chose_or_the_model_needs_is_kept():
    assert not grid("matrix", prepare="minmax", model="knn")[0].model_input().scale
    assert not model_only(MultinomialNB()).model_input().scale
    assert grid("matrix", prepare="cpm", model="knn")[0].model_input().scale


def test_an_empty_selection_gives_the_largest_class(caplog):
    model = fit_model(grid("matrix", select="cfs")[0], np.ones((5, 3)), list("abbab"))
    assert list(model.predict(np.ones((2, 3)))) == ["b", "b"]
    assert model.predict_proba(np.ones((1, 3))).tolist() == [[0.4, 0.6]]
    assert "always predicts the largest class" in caplog.text


def test_one_class_is_refused():
    with pytest.raises(fs.FeatstoreError, match="only label is 'a'"):
        fit_model(model_only("svm"), np.eye(3), ["a"] * 3)
