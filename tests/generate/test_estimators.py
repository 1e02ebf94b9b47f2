"""What every pattern generator promises to scikit-learn, to selectors and to the store."""

import pickle
import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import skops.io
from generate.naive import random_sequences, reverse_complement
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import estimator_checks, get_tags

from featstore import MSG, FeatstoreError, GappedPairs, KGrams, Positions
from featstore.core.alphabets import PROTEIN

SEQUENCES, LABELS = random_sequences(150, 20), np.array(["b", "a", "c", "a", "a"] * 30)
PEPTIDES = random_sequences(10, 30, PROTEIN.letters)
GENERATORS = [
    KGrams((2, 4), min_count=3),
    KGrams(3, gaps=(0, 1), both_strands=True, bin=5, anchor="center"),
    GappedPairs(),
    Positions(),
    MSG((2, 4)),
    MSG((4, 5), both_strands=True, mutations=2, seeds=5, min_count=2),
]


@pytest.fixture(scope="module", params=GENERATORS, ids=lambda generator: type(generator).__name__)
def fitted(request):
    return clone(request.param).fit(SEQUENCES, LABELS)


def same(a, b):
    return a.shape == b.shape and (a != b).nnz == 0


@pytest.mark.parametrize("generator", [KGrams(), GappedPairs(), Positions(), MSG()], ids=repr)
def test_the_scikit_learn_checks_that_apply_to_text(generator):
    for check in (
        estimator_checks.check_estimator_cloneable,
        estimator_checks.check_estimator_repr,
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_parameters_default_constructible,
        estimator_checks.check_do_not_raise_errors_in_init_or_set_params,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_set_params,
        estimator_checks.check_mixin_order,
        estimator_checks.check_valid_tag_types,
    ):
        check(type(generator).__name__, generator)
    assert get_tags(generator).target_tags.required == generator.from_labels == isinstance(generator, MSG)
    with pytest.raises(NotFittedError):
        generator.transform(SEQUENCES)


@pytest.mark.parametrize("generator", [KGrams(), MSG()], ids=repr)
def test_grid_search_over_a_pipeline(generator, promoters):
    pipeline = make_pipeline(generator, LogisticRegression())
    search = GridSearchCV(pipeline, {f"{pipeline.steps[0][0]}__k": [1, 4]}, cv=2).fit(*promoters)
    assert list(search.best_params_.values()) == [4] and search.best_score_ > 0.75


@pytest.mark.parametrize("model", [SVC(), LinearSVC(), DecisionTreeClassifier()], ids=repr)
def test_models_take_the_matrix(fitted, model):
    matrix = fitted.transform(SEQUENCES)
    assert clone(model).fit(matrix, LABELS).score(matrix, LABELS) > 0.6


@pytest.mark.parametrize(
    "column",
    [
        np.array,
        lambda values: np.array(values, object)[:, None],
        lambda values: pd.Series(values, index=range(150, 0, -1)),
        lambda values: pd.DataFrame({"x": values}),
        pl.Series,
        lambda values: pa.chunked_array([values[:7], values[7:]]),
    ],
)
def test_kinds_of_input(column):
    ours, plain = MSG(2).fit(column(SEQUENCES), column(LABELS.tolist())), MSG(2).fit(SEQUENCES, LABELS)
    assert ours.describe().equals(plain.describe())
    assert same(ours.transform(column(SEQUENCES)), plain.transform(SEQUENCES))


def test_saved_and_loaded(fitted):
    saved = skops.io.dumps(fitted)
    ours = skops.io.get_untrusted_types(data=saved)
    assert all(name.startswith(("featstore.", "scipy.sparse.")) for name in ours)
    for loaded in (pickle.loads(pickle.dumps(fitted)), skops.io.loads(saved, trusted=ours)):
        assert same(loaded.transform(SEQUENCES), fitted.transform(SEQUENCES))
        assert loaded.describe().equals(fitted.describe())


@pytest.mark.parametrize("columns", [[30, 2, 17, 40], [3, 9], []])
def test_keep(fitted, columns):
    kept, whole = fitted.keep(columns), fitted.transform(SEQUENCES)
    assert same(kept.transform(SEQUENCES), whole[:, columns]) and kept.transform(SEQUENCES).has_sorted_indices
    assert kept.describe().rows() == [fitted.describe().row(column) for column in columns]
    assert list(kept.motifs()) == kept.get_feature_names_out().tolist()
    every = fitted.matches(SEQUENCES[0]).filter(pl.col("feature").is_in(list(kept.motifs())))
    assert sorted(kept.matches(SEQUENCES[0]).rows()) == sorted(every.rows())


def test_keep_takes_a_mask():
    assert KGrams(1).fit(["ACG"]).keep([True, False, True]).get_feature_names_out().tolist() == ["A", "G"]


def test_presence_agrees_with_the_matrix(fitted):
    presence, matrix = clone(fitted).fit_presence(SEQUENCES, LABELS), fitted.transform(SEQUENCES)
    assert presence.counts.T.tolist() == [matrix[label == LABELS].sum(axis=0).tolist() for label in "abc"]
    columns = np.array([40, 3, 22, 8])
    assert same(presence.take(columns), matrix[:, columns])
    [block] = presence.bits(columns)
    bits, dense = np.unpackbits(block.read().view(np.uint8), axis=1).astype(int), matrix[:, columns].toarray()
    assert (bits @ bits.T == dense.T.astype(int) @ dense).all()


def test_counts_have_no_presence():
    assert KGrams(value="count").fit_presence(SEQUENCES, LABELS) is None


def test_matches_are_the_features_of_that_sequence(fitted):
    names, sequence = fitted.get_feature_names_out(), SEQUENCES[1] + "N" + SEQUENCES[2]
    found = fitted.matches(sequence)
    assert set(found["feature"]) == set(names[fitted.transform([sequence]).indices])
    for feature, start, end, strand, text in found.rows():
        assert sequence[start:end] == text
        assert re.fullmatch(re.split("[|@]", feature)[0], text if strand == "+" else reverse_complement(text))
    assert fitted.matches("").is_empty()


def test_matches_by_eye():
    fitted = KGrams(3, both_strands=True).fit(["AAC"])
    assert fitted.matches("éaacNGUU").rows() == [("AAC|GTT", 1, 4, "+", "aac"), ("AAC|GTT", 5, 8, "-", "GUU")]


def test_motifs():
    joined = MSG(4).fit(["ACCAG", "ACTAG", "CACTG", "GCTAA"], [1, 1, 0, 0]).motifs()["AC[CT]A"]
    assert joined.tolist() == [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0.5, 0, 0.5], [1, 0, 0, 0]]
    assert GappedPairs().fit(["ACT"]).motifs()["A.T"].tolist() == [[1, 0, 0, 0], [0.25] * 4, [0, 0, 0, 1]]


def test_proteins_are_refused_by_a_dna_fit(fitted):
    with pytest.raises(FeatstoreError, match="look like protein, but the features were fitted on dna"):
        fitted.transform(PEPTIDES[:1])


def test_dna_is_refused_by_a_protein_fit_unless_it_was_fitted_on_the_like():
    with pytest.raises(FeatstoreError, match="look like dna"):
        KGrams(2).fit(PEPTIDES).transform(SEQUENCES)
    assert KGrams(1, alphabet="protein").fit_transform(SEQUENCES).shape == (150, 4)


@pytest.mark.parametrize("odd", ["", "A", "N" * 50, "X" * 50, "RYKMSWN", "ACGT", "GAGAGAGAGAGAGAGAGAGAGA"])
def test_an_odd_sequence_is_not_refused(odd):
    for training in (SEQUENCES, PEPTIDES):
        fitted = KGrams(1).fit(training)
        found = fitted.get_feature_names_out()[fitted.transform([odd]).indices]
        assert set(found) == set(odd) & set("".join(training))


def test_no_sequences(fitted):
    assert fitted.transform([]).shape == (0, len(fitted.describe()))
    with pytest.raises(FeatstoreError, match="no sequences"):
        clone(fitted).fit([], [])
