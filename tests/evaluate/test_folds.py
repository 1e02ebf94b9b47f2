import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from featstore.core.folds import stratified

samples = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 15)), min_size=2, max_size=80).map(np.array)


@given(samples, st.integers(2, 10), st.integers(0, 9))
def test_each_sample_is_tested_once_and_apart_from_its_group(table, folds, seed):
    y, groups = table.T
    splits = stratified(y, groups, folds, seed)
    assert 2 <= len(splits) <= folds
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(len(y)))
    for train, test in splits:
        assert sorted([*train, *test]) == list(range(len(y)))
        assert len(set(groups)) == 1 or not set(groups[train]) & set(groups[test])


@given(st.lists(st.integers(2, 40), min_size=2, max_size=5), st.integers(2, 10))
def test_without_groups_each_class_is_dealt_evenly(sizes, folds):
    y = np.repeat(np.arange(len(sizes)), sizes)
    counts = np.array([np.bincount(y[test], minlength=len(sizes)) for _, test in stratified(y, None, folds)])
    assert len(counts) == min(folds, *sizes)
    assert np.ptp(counts, axis=0).max() <= 1


def test_a_class_of_one_does_not_shrink_the_folds():
    assert len(stratified(np.array([0] * 9 + [1] * 9 + [2]), None, 5)) == 5


def test_many_mixed_groups_share_out_a_rare_class():
    rng = np.random.default_rng(0)
    y, groups = rng.random(200_000) < 0.03, rng.integers(100_000, size=200_000)
    sizes = np.array([(len(test), y[test].sum()) for _, test in stratified(y, groups, 10)])
    assert (np.ptp(sizes, axis=0) < 0.02 * sizes.mean(axis=0)).all()


def test_seeds_give_other_folds_even_when_groups_differ_in_size():
    groups = np.repeat(np.arange(12), np.arange(20, 32))
    y = np.arange(len(groups)) % 2
    found = [{tuple(test) for _, test in stratified(y, groups, 4, seed)} for seed in (0, 0, 1)]
    assert found[0] == found[1] != found[2]
