import json
import sys

import numpy as np
import pytest
from sklearn.ensemble import VotingClassifier
from sklearn.feature_selection import RFECV, SelectKBest, chi2
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import featstore as fs
from featstore.recipes import Recipe, grid, parse
from featstore.recipes.steps import label


def test_text_gives_the_python_parameters():
    assert parse("features", "kgrams:k=1-5").k == (1, 5)
    assert parse("features", " kgrams : k = 3 ").k == 3
    assert parse("select", "cfs:weka=true").weka is True
    assert parse("select", "none") is None
    assert parse("model", "svm:C=1e+3,kernel=rbf").parameters == {"C": 1000.0, "kernel": "rbf"}


def test_the_seed_reaches_every_step_that_has_none_of_its_own():
    assert parse("select", "forest", seed=7).random_state == 7
    assert parse("select", "forest:random_state=1", seed=7).random_state == 1
    given = make_pipeline(DecisionTreeClassifier())
    assert parse("model", given, seed=7)[0].random_state == 7
    assert given[0].random_state is None


@pytest.mark.parametrize(
    ("role", "step", "message"),
    [
        ("features", "kgram", "no feature step 'kgram'. Did you mean 'kgrams'"),
        ("features", "kgrams:size=3", "no kgrams parameter 'size'"),
        ("features", "kgrams:k", "Write name:key=value"),
        ("features", "kgrams:k=2,k=3", "each key once"),
        ("features", "kgrams:k=0", "k"),
        ("features", "msg:k=five", "k"),
        ("features", "kgrams+kgrams", "each feature step once"),
        ("features", "", "no feature step ''"),
        ("prepare", "zcore", "Did you mean 'zscore'"),
        ("select", "infogain:n=-1", "n"),
        ("select", "infogain:n=10/50", "Only evaluate compares"),
        ("select", "cfs+mrmr", "as one selector"),
        ("select", fs.CFS, "an instance"),
        ("model", "none", "no model 'none'"),
        ("model", "svm:C=-1", "'C' parameter"),
        ("model", "knn:k=3", "no knn parameter 'k'"),
        ("model", SVC(C=-1), "'C' parameter"),
        ("model", LinearRegression(), "is a regressor"),
        ("model", fs.CFS(), "`predict` method"),
    ],
)
def test_a_bad_step_is_refused_before_any_work(role, step, message):
    with pytest.raises(fs.FeatstoreError, match=message):
        parse(role, step)


@pytest.mark.parametrize(
    ("role", "text"),
    [
        ("features", "kgrams:k=2-7"),
        ("features", "kgrams:k=2+positions"),
        ("prepare", "median"),
        ("prepare", "variance:threshold=0.5"),
        ("select", "cfs:weka=true"),
        ("model", "tree:max_depth=3"),
    ],
)
def test_an_estimator_is_labelled_as_it_would_be_typed(role, text):
    from sklearn.base import clone

    assert label(clone(parse(role, text))) == text


def test_a_grid_is_every_combination_of_distinct_alternatives():
    recipes = grid("sequences", ["kgrams:k=2/3", "kgrams:k=3"], select="chi2:n=5/10", model=["svm", "tree"])
    assert len({str(recipe) for recipe in recipes}) == len(recipes) == 8
    assert str(recipes[0]) == "kgrams:k=2 > chi2:n=5 > svm"


def test_steps_that_are_not_named_get_defaults():
    [default] = grid("matrix")
    assert default.prepare and default.select is not None
    assert grid("matrix", model="svm")[0].labels == default.labels | {"model": "svm"}
    assert grid("matrix", select="cfs")[0].prepare == ()
    [prepared] = grid("matrix", prepare=["mean+log", "zscore"])
    assert (prepared.labels["prepare"], prepared.select) == ("mean+log+zscore", None)
    assert str(grid("sequences", "kgrams")[0]) == "kgrams > logistic"
    assert isinstance(grid("sequences", model="svm")[0].features, fs.SequenceProfile)


def test_a_step_for_the_other_kind_of_data_is_refused():
    with pytest.raises(fs.FeatstoreError, match="this is a matrix"):
        grid("matrix", "kgrams")
    with pytest.raises(fs.FeatstoreError, match="need a feature step"):
        grid("sequences", "none")


def reread(recipe):
    return Recipe.from_json(json.loads(json.dumps(recipe.to_json(), allow_nan=False)))


@pytest.mark.parametrize(
    "recipe",
    [
        *grid("matrix"),
        *grid("sequences"),
        *grid("sequences", "msg:k=1-5+pairs", select="mrmr:n=5", model="svm:C=0.1"),
        *grid(
            "matrix",
            prepare=["mean", FunctionTransformer(np.log1p), OneHotEncoder(dtype=np.float32)],
            select=[SelectKBest(chi2, k=3), RFECV(LogisticRegression(C=np.inf), cv=StratifiedKFold(3))],
            model=VotingClassifier([("a", SVC(class_weight={"x": 2}))], weights=np.array([1.5])),
        ),
    ],
    ids=str,
)
def test_a_recipe_survives_json(recipe):
    again = reread(recipe)
    assert again.labels == recipe.labels
    assert repr(again.pipeline().get_params()) == repr(recipe.pipeline().get_params())


@pytest.mark.parametrize(
    "step",
    [
        {"class": "subprocess.Popen", "parameters": {"args": "true"}},
        {"class": "this.Anything", "parameters": {}},
        {"class": "sklearn.utils.Bunch", "parameters": {}},
        {"class": "sklearn.pipeline.Pipeline", "parameters": {"steps": [], "memory": "cache"}},
        {
            "class": "sklearn.preprocessing.FunctionTransformer",
            "parameters": {"func": {"name": "builtins.eval"}},
        },
        {
            "class": "sklearn.preprocessing.FunctionTransformer",
            "parameters": {"func": {"name": "numpy.load"}},
        },
    ],
)
def test_json_builds_nothing_but_estimators(step):
    saved = Recipe().to_json() | {"model": {"text": "x", **step}}
    with pytest.raises(fs.FeatstoreError, match="does not rebuild"):
        Recipe.from_json(saved)
    assert "this" not in sys.modules


def test_a_lambda_can_be_recorded_but_not_rebuilt():
    with pytest.raises(fs.FeatstoreError, match="<lambda>"):
        reread(Recipe(prepare=(FunctionTransformer(lambda values: values),)))
