import numpy as np
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import featstore as fs
from featstore.recipes import grid


@parametrize_with_checks([fs.BestOf(["svm"], cv=2)])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_the_recipe_that_can_see_the_signal_wins():
    letters, y = np.random.default_rng(0).choice(list("ACGT"), (60, 40)), np.arange(60) % 2
    letters[:, 7] = np.where(y, "A", "C")
    X = ["".join(row) for row in letters]
    model = fs.BestOf(grid("sequences", ["kgrams:k=2", "positions"], select="chi2:n=4"), cv=3).fit(X, y)
    assert model.best_recipe_.labels["features"] == "positions"
    assert model.scores_[1] == model.score(X, y) == 1 and model.scores_[0] < 0.8


def test_with_too_few_samples_to_choose_the_first_recipe_wins():
    model = fs.BestOf(grid("matrix", select=["ttest", "cfs"])).fit(np.eye(2), ["a", "b"])
    assert model.best_index_ == 0 and np.isnan(model.scores_).all()


def test_a_model_that_cannot_predict_is_named():
    with pytest.raises(fs.FeatstoreError, match="KNeighborsClassifier cannot predict"):
        fs.BestOf(["knn:n_neighbors=9"]).fit(np.eye(6), np.arange(6) % 2)
