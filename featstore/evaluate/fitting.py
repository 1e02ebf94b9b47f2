"""Fitting a grid of recipes on one split, with each shared step fitted once."""

import logging
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone

from featstore.core.errors import log
from featstore.core.execute import run, using
from featstore.core.folds import Split
from featstore.core.matrix import stacked
from featstore.core.scratch import fits
from featstore.core.sequences import Sequences
from featstore.evaluate.copies import if_any
from featstore.recipes import Recipe, calls
from featstore.recipes.features import Candidates, Data, blocks, selects
from featstore.recipes.predictor import FittedClassifier
from featstore.recipes.saving import encode

_MOST_LISTED = 1_000  # generated features, past which they are no selection worth listing
_in_fold: ContextVar[bool] = ContextVar("in_fold", default=False)


def _outside_folds(record: logging.LogRecord) -> bool:
    """A step's notice would come once for every fold. The evaluation's notes say it once."""
    return not _in_fold.get()


log.addFilter(_outside_folds)


@dataclass(frozen=True)
class Task:
    """What is to be learnt. Test rows are those of `held_out`, if there is one."""

    X: Data
    classes: np.ndarray
    truth: np.ndarray  # each sample's place in `classes`
    groups: np.ndarray | None
    held_out: Data | None = None


@dataclass(frozen=True)
class Outcome:
    """One recipe on one split."""

    recipe: int
    predicted: np.ndarray  # places in the task's classes
    scores: np.ndarray  # test samples x classes
    width: int
    selected: np.ndarray  # names; none if the recipe chooses nothing


def subset(X: Data, rows: np.ndarray) -> Data:
    """These ascending rows: in memory if there is room, since the steps pass over them many times."""
    size = X.letters if isinstance(X, Sequences) else X.cells * calls.CELL_BYTES
    if hasattr(X, "where") and not fits(size):
        return X.where(np.isin(np.arange(len(X)), rows))
    return X if len(rows) == len(X) else X[rows]


def _key(*steps: Any) -> Hashable:
    """Equal for equal steps. Both forms are needed: a repr abridges arrays, and JSON confuses lambdas."""
    return repr([(encode(step), step.get_params()) for step in steps if step is not None])


def _grouped(members: Iterable[int], key: Callable[[int], Hashable]) -> list[list[int]]:
    groups: dict[Hashable, list[int]] = {}
    for member in members:
        groups.setdefault(key(member), []).append(member)
    return list(groups.values())


def _cutoff(selector: Any) -> int | None:
    """The `n` of a selector whose best `m` columns are its selection with `n=m`."""
    n = getattr(selector, "n", None)
    return int(n) if calls.is_ours(selector) and isinstance(n, Integral) else None


def _ranking_key(selector: Any) -> Hashable:
    return _key(clone(selector).set_params(n=1) if _cutoff(selector) else selector)


def branches(recipes: Sequence[Recipe]) -> list[list[list[int]]]:
    """Recipes that share their candidate features, and among them those that share a ranking."""

    def candidates(at: int) -> Hashable:
        recipe = recipes[at]
        return _key(recipe.features, *recipe.prepare, None if selects(recipe.select) else recipe.select)

    return [
        _grouped(branch, lambda at: _ranking_key(recipes[at].select))
        for branch in _grouped(range(len(recipes)), candidates)
    ]


@contextmanager
def inside_fold() -> Iterator[None]:
    token = _in_fold.set(True)
    try:
        with calls.native_threads():
            yield
    finally:
        _in_fold.reset(token)


def fit_branch(task: Task, recipes: Sequence[Recipe], work: tuple[Split, list[list[int]]]) -> list[Outcome]:
    """The steps are given the training rows only, so nothing of the test rows can shape them."""
    (train, test), rankings = work
    y, groups = task.classes[task.truth[train]], None if task.groups is None else if_any(task.groups[train])
    tested = blocks(subset(task.X if task.held_out is None else task.held_out, test))
    outcomes = []
    with inside_fold():
        candidates = Candidates(recipes[rankings[0][0]], subset(task.X, train), y, groups)
        for members in rankings:
            widest = max((recipes[at].select for at in members), key=lambda step: _cutoff(step) or 0)
            selector, ranked = candidates.choose(widest)
            columns = None if ranked is None else np.sort(ranked)
            features = candidates.fitted(selector, columns)
            seen = candidates.values(columns)
            unseen = stacked([features.transform(block.read()) for block in tested])
            listed = ranked is not None or (features.generator and features.width <= _MOST_LISTED)
            names = features.names if listed else np.empty(0, str)
            for at in members:
                own: Any = slice(None)
                if ranked is not None and (n := _cutoff(recipes[at].select)):
                    own = np.isin(np.sort(ranked), ranked[:n])
                model = FittedClassifier(recipes[at], seen[:, own], y, groups)
                predicted, known = model.decide(unseen[:, own])
                scores = np.zeros((len(test), len(task.classes)))  # A rare class may not have been seen.
                scores[:, task.classes.searchsorted(model.classes_)] = known
                width = len(names[own]) if listed else features.width
                outcomes.append(Outcome(at, task.classes.searchsorted(predicted), scores, width, names[own]))
    return outcomes


def _shares_random_state(recipe: Recipe) -> bool:
    """liblinear's dual solvers and libsvm's probabilities draw from one generator for the whole process."""
    for step in (recipe.features, *recipe.prepare, recipe.select, recipe.model):
        settings = {} if step is None else step.get_params() | (getattr(step, "parameters", None) or {})
        for key, value in settings.items():
            name = key.rpartition("__")[2]
            if (name, str(value)) in {
                ("solver", "liblinear"),
                ("probability", "True"),
                ("dual", "auto"),
                ("dual", "True"),
            }:
                return True
    return False


def in_parallel(
    work: Callable[[Any], list[Outcome]], items: list[Any], recipes: Sequence[Recipe], label: str | None
) -> list[list[Outcome]]:
    serial = any(map(_shares_random_state, recipes))
    # BLAS has one setting for the process, so it is held here as well, or tasks would undo each other's.
    with using(threads=1) if serial else nullcontext(), calls.native_threads():
        return list(run(work, items, label))


def fit_grid(
    task: Task, recipes: Sequence[Recipe], splits: list[Split], label: str | None = None
) -> list[list[Outcome]]:
    """For each recipe, its outcome on each split."""
    shared = branches(recipes)
    items = [(split, branch) for split in splits for branch in shared]
    outcomes: list[list[Outcome]] = [[] for _ in recipes]
    for found in in_parallel(partial(fit_branch, task, recipes), items, recipes, label):
        for outcome in found:
            outcomes[outcome.recipe].append(outcome)
    return outcomes
