"""Changing the test fold's labels or values changes nothing that is fitted."""

import joblib
import numpy as np
import pytest

from featstore.evaluate import fitting
from featstore.evaluate.fitting import Task, fit_grid
from featstore.recipes import grid
from featstore.recipes.features import as_data
from featstore.recipes.steps import FACTORIES

N, SPLIT = 48, (np.arange(36), np.arange(36, 48))
SMALL = {"kgrams": ":k=1-3", "msg": ":k=2-3", "cfs": "", "forest": ":n=4,n_estimators=20"}


def data(kind, seed):
    rng = np.random.default_rng(seed)
    truth = rng.permutation(N) % 2
    if kind == "sequences":
        letters = rng.choice(list("ACGT"), (N, 30))
        letters[truth == 1, 5:13] = list("TGACGTCA")
        return truth, np.array(["".join(row) for row in letters])
    values = rng.lognormal(4, 1 + seed, (N, 12))
    values[truth == 1, :4] *= 9
    values[rng.random(values.shape) < 0.05] = np.nan
    return truth, values


@pytest.mark.parametrize(
    ("kind", "steps"),
    [
        *(("sequences", {"features": name + SMALL.get(name, "")}) for name in FACTORIES["features"]),
        *(("matrix", {"prepare": name}) for name in FACTORIES["prepare"]),
        *(("matrix", {"select": name + SMALL.get(name, ":n=4")}) for name in FACTORIES["select"]),
    ],
    ids=str,
)
def test_nothing_is_learnt_from_the_test_fold(kind, steps, monkeypatch):
    seen = []

    class Recorded(fitting.FittedClassifier):
        def __init__(self, recipe, values, y, groups):
            super().__init__(recipe, values, y, groups)
            seen.append(joblib.hash([values, self.input, self.estimator]))

    def outcome(truth, X):
        task = Task(as_data(X), np.array(["a", "b"]), truth, None)
        return fit_grid(task, grid(kind, **steps, model="logistic"), [SPLIT])[0][0]

    monkeypatch.setattr(fitting, "FittedClassifier", Recorded)
    (truth, X), (other_truth, other_X) = data(kind, 0), data(kind, 1)
    before = outcome(truth, X)
    # One test sample keeps its values, to show that every fitted step treats it as before.
    truth[36:], X[37:] = 1 - truth[36:], other_X[37:]
    after = outcome(truth, X)
    assert before.width and seen[0] == seen[1]
    assert list(before.selected) == list(after.selected)
    assert before.scores[0] == pytest.approx(after.scores[0], rel=1e-9)
    truth[:36], X[:36] = other_truth[:36], other_X[:36]
    outcome(truth, X)
    assert seen[2] != seen[0]
