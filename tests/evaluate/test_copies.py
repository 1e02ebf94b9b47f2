import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from featstore.core import sequences
from featstore.core.alphabets import PROTEIN
from featstore.evaluate import training_groups


def text(rng, length, letters="ACGT"):
    return "".join(rng.choice(list(letters), length))


def other_strand(sequence):
    return sequence[::-1].translate(str.maketrans("ACGT", "TGCA"))


def mutated(rng, sequence, changes):
    letters = np.array(list(sequence))
    letters[rng.choice(len(letters), changes)] = rng.choice(list("ACGT"), changes)
    return "".join(letters)


def largest(groups):
    return 1 if groups is None else np.bincount(groups).max()


def test_copies_are_found_on_either_strand_and_in_any_spelling():
    groups = training_groups(["AACGN", "TTT", "NCGTT", "aacgn", "UUU", "AACG", "", ""])
    assert groups.tolist() == [0, 1, 0, 0, 1, 5, 6, 6]


def test_proteins_have_no_other_strand():
    assert training_groups(["AAC", "GTT", "MKVLWEEP"]) is None


@given(st.integers(0, 10_000), st.sampled_from([("ACGT", 32), (PROTEIN.letters, 14)]), st.booleans())
def test_a_shared_stretch_of_the_stated_length_is_always_found(seed, alphabet, flip):
    rng, (letters, stretch) = np.random.default_rng(seed), alphabet
    shared = text(rng, stretch, letters)
    X = [text(rng, rng.integers(40), letters) + shared + text(rng, rng.integers(40), letters) for _ in "ab"]
    X[1] = other_strand(X[1]) if flip and letters == "ACGT" else X[1]
    assert training_groups([*X, text(rng, 99, letters), text(rng, 99, letters)]).tolist() == [0, 0, 2, 3]


@pytest.mark.parametrize(("families", "size", "changes"), [(4, 150, 1), (20, 10, 10)])
def test_families_are_groups_whatever_the_blocks(families, size, changes, monkeypatch):
    rng = np.random.default_rng(0)
    founders = [text(rng, 200) for _ in range(families)]
    X = [mutated(rng, founders[at % families], changes) for at in range(families * size)]
    monkeypatch.setattr(sequences, "BLOCK_SEQUENCES", 64)
    assert training_groups(X).tolist() == [at % families for at in range(len(X))]


@pytest.mark.parametrize(
    "insert", ["A" * 60, "CA" * 30, "TTAGGG" * 10, "N" * 60, text(np.random.default_rng(1), 150)]
)
@pytest.mark.parametrize("every", [1, 2])
def test_simple_stretches_and_common_repeats_join_nothing(insert, every):
    rng = np.random.default_rng(0)
    X = [text(rng, 40) + insert * (at % every == 0) + text(rng, 40) for at in range(300)]
    groups = training_groups([*X, X[0][:-1]])
    assert groups[-1] == 0 and len(set(groups)) > 280


def test_many_rare_repeats_do_not_chain_into_one_group():
    rng = np.random.default_rng(0)
    repeats = [text(rng, 50) for _ in range(100)]
    X = [text(rng, 60).join(rng.choice(repeats, 3)) for _ in range(1000)]
    assert largest(training_groups(X)) <= 100


def test_overlapping_windows_of_one_gene_stay_together():
    rng = np.random.default_rng(0)
    genes = [text(rng, 600) for _ in range(10)]
    windows = rng.permutation([(gene, start) for gene in range(10) for start in range(0, 500, 25)])
    groups = training_groups([genes[gene][start : start + 100] for gene, start in windows])
    assert len(set(groups)) == len(set(zip(groups, windows[:, 0], strict=True))) == 10


def test_given_groups_are_joined_by_copies_and_missing_ones_stand_alone():
    rng = np.random.default_rng(0)
    X, given = [text(rng, 50) for _ in range(40)], [f"p{at // 2}" for at in range(38)] + [None, None]
    X[2] = X[0]
    assert training_groups(X, given).tolist() == [0, 0, 0, 0, *np.arange(4, 38) // 2 * 2, 38, 39]


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_equal_rows_of_a_wide_matrix_are_copies(form):
    X = np.random.default_rng(0).poisson(1, (4, 200))[[0, 1, 2, 0, 3]]
    assert training_groups(form(X)).tolist() == [0, 1, 2, 0, 4]
    assert training_groups(form(X[:, :3])) is None
