import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from planting import mirrored, with_motifs
from scipy.special import log_softmax
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score

import featstore as fs
from featstore.core.alphabets import DNA, PROTEIN
from featstore.core.sequences import as_sequences
from featstore.generate import profile, ridge, sample, tuned
from featstore.generate.sites import Coded
from featstore.recipes import fit_model, grid

MOTIF = "TGA[CG]TCATCA"
[DEFAULT] = grid("sequences")


@pytest.fixture(scope="module")
def fitted():
    sequences, y = with_motifs([None, MOTIF], 600, flip=True)
    with fs.using(threads=1):
        generator = fs.SequenceProfile()
        return generator, generator.fit_transform(sequences, y), sequences, y


def test_the_solver_converges_to_ridge_regression():
    rng = np.random.default_rng(0)
    X = sp.random_array((30, 50), density=0.2, format="csr", dtype=np.float32, rng=rng)
    y, freedom = rng.normal(size=30), rng.uniform(0.5, 2, 50).astype(np.float32)
    order = np.tile(np.arange(30), 200)
    weights, intercept = ridge._descend(X.indptr, X.indices, X.data, y, order, freedom, 1.5)
    scaled = np.column_stack([X.toarray() * freedom**0.5, np.full(30, ridge._INTERCEPT**0.5)])
    expected = Ridge(1.5, fit_intercept=False).fit(scaled, y).predict(scaled)
    np.testing.assert_allclose(X @ weights + intercept, expected, atol=1e-4)


@pytest.mark.parametrize("name", ["matrices", "bonus", "floor", "weights", "bias"])
def test_gradients_equal_finite_differences(name):
    sequences, y = with_motifs([None] * 3, 6)
    coded, targets = Coded.of(as_sequences(sequences).to_arrow(), DNA), np.eye(3)[y]
    rng = np.random.default_rng(0)
    model = tuned._initial(coded, targets, tuned.TunedBlock("dna", 8, True, 3), rng)
    model["weights"] *= 30
    step = rng.normal(0, 1e-4, model[name].shape).astype(np.float32)
    if name == "matrices":
        step -= step.mean(axis=2, keepdims=True)

    def loss(change):
        moved = model | {name: model[name] + change}
        logits = tuned._logits(tuned._matched(coded, moved, True)[1].astype(float), moved)
        return -(targets * log_softmax(logits, axis=1)).sum()

    gradient = tuned._gradients(coded, targets, model, True, np.float32(1))[name]
    assert loss(step) - loss(-step) == pytest.approx(2 * (gradient * step).sum(), rel=0.1)


def test_a_motif_on_either_strand_and_anywhere(fitted):
    generator, _, sequences, _ = fitted
    assert not generator.stranded_
    assert not generator.located_
    values, others = generator.transform(sequences), generator.transform(list(map(mirrored, sequences)))
    np.testing.assert_allclose(values, others, atol=1e-3)


def test_every_column_is_described(fitted):
    generator, values, _, _ = fitted
    table = generator.describe()
    assert table["feature"].to_list() == generator.get_feature_names_out().tolist()
    assert sorted(table["rank"]) == list(range(1, values.shape[1] + 1))
    assert set(table["kind"]) == {"block", "matrix", "composition"}
    assert table.sort("rank")["kind"][0] != "composition"
    [matrix] = table.filter(kind="matrix")["feature"]
    assert matrix in (MOTIF, "TGATGA[CG]TCA")
    assert list(generator.motifs()) == [matrix]
    blocks = table.filter(kind="block")
    assert (blocks["kgrams"].list.len() == blocks["weights"].list.len()).all()
    assert (blocks["weights"].list.first() > 0).all()
    assert any(word in "TGACTCATCA TGAGTCATCA" for word in blocks["kgrams"][0][0].split("|"))


def test_matches_name_matrices_and_the_blocks_kgrams(fitted):
    hits = fitted[0].matches("NNNNNTGACTCATCANNNNN")
    assert hits.filter(pl.col("feature").is_in(list(fitted[0].motifs())))["start", "end"].row(0) == (5, 15)
    assert "TCATCA" in hits.filter(feature="1-6-grams")["text"]
    assert set(hits["feature"]) <= set(fitted[0].get_feature_names_out())
    assert fitted[0].matches("").is_empty()


def test_values_do_not_depend_on_threads_or_batches(fitted, monkeypatch):
    generator, values, sequences, y = fitted
    with fs.using(threads=3):
        np.testing.assert_array_equal(fs.SequenceProfile().fit_transform(sequences, y), values)
    whole = generator.transform(sequences[:20])
    monkeypatch.setattr(profile, "_PIECE", 100)
    np.testing.assert_allclose(generator.transform(sequences[:20]), whole, rtol=1e-5, atol=1e-6)


def test_new_sequences_score_as_held_out_ones_do(fitted):
    generator, values, _, _ = fitted
    new = generator.transform(with_motifs([None, MOTIF], 600, flip=True, seed=1)[0])
    np.testing.assert_allclose(new.std(axis=0), values.std(axis=0), rtol=0.3)


def test_a_signal_that_lies_only_in_its_distance_from_the_end():
    sequences, y = with_motifs(["CT", "AG"], 300, lengths=(30, 60), at=-6)
    generator = fs.SequenceProfile().fit(sequences, y)
    best = generator.describe().sort("rank").row(0, named=True)
    assert generator.located_
    assert best["feature"] == "1-3-grams by position from the end"
    assert best["kgrams"][0].endswith(("@end-6", "@end-5"))


def test_splice_sites_have_a_strand_a_place_and_three_classes(splice):
    model = fit_model(DEFAULT, splice[0][::7], splice[1][::7])
    generator = model.features.generator
    assert generator.stranded_
    assert generator.located_
    assert "1-3-grams by position for EI" in model.features.names
    assert np.mean(model.predict(splice[0][1::7]) == splice[1][1::7].to_numpy()) > 0.92


def test_training_values_do_not_leak_random_labels():
    sequences, y = with_motifs([None, None], 150)
    generator = fs.SequenceProfile()
    assert all(roc_auc_score(y, column) < 0.65 for column in generator.fit_transform(sequences, y).T)
    assert (
        roc_auc_score(y == generator.describe()["category"][0], generator.transform(sequences)[:, 0]) > 0.95
    )


def test_copies_in_one_group_do_not_vouch_for_each_other():
    sequences, y = with_motifs([None, None], 80)
    twice = sequences * 2, np.tile(y, 2)
    apart = fs.SequenceProfile(0).fit_transform(*twice)
    together = fs.SequenceProfile(0).fit_transform(*twice, groups=np.tile(np.arange(80), 2))
    assert roc_auc_score(twice[1], together[:, 0]) < 0.65 < roc_auc_score(twice[1], apart[:, 0])


@pytest.mark.parametrize(
    ("motif", "letters", "n"),
    [(MOTIF, "ACGT", 20), ("HWDCKY", PROTEIN.letters, 100)],
    ids=["tiny", "protein"],
)
def test_the_default_recipe_on_small_sets(motif, letters, n):
    train, test = (with_motifs([None, motif], m, (20, 40), letters, seed=m) for m in (n, 200))
    assert np.mean(fit_model(DEFAULT, *train).predict(test[0]) == test[1]) > 0.9


def test_a_rare_class_is_learnt_whole_when_the_rest_is_sampled(monkeypatch):
    monkeypatch.setattr(profile, "_MOST_LETTERS", 12_000)
    monkeypatch.setattr(ridge, "_MOST_KEPT", 2_000)
    train, test = (with_motifs([None] * 32 + [MOTIF], 990, seed=seed) for seed in (0, 1))
    y = (train[1] == 32).astype(int)
    rows = sample.evenly(as_sequences(train[0]), y, 12_000, 0)
    assert (len(rows), y[rows].sum()) == (300, 30)
    model = fit_model(DEFAULT, train[0], y)
    assert max(len(block.weights_) for block in model.features.generator.blocks_.values()) == 2_000
    assert np.mean(model.predict(test[0]) == (test[1] == 32)) > 0.99


@settings(max_examples=15)
@given(st.lists(st.tuples(st.text("ACGTN", max_size=20), st.integers(0, 2)), max_size=8))
def test_any_small_input_gives_finite_values(rows):
    sequences, y = zip(("ACGT", 0), ("ACGT", 1), *rows, strict=True)
    generator = fs.SequenceProfile()
    values = np.vstack([generator.fit_transform(sequences, y), generator.transform(["", "N", "A" * 99])])
    assert np.isfinite(values).all()
    assert len(generator.describe()) == values.shape[1]


def test_refusals(fitted):
    with pytest.raises(fs.FeatstoreError, match="two classes"):
        fs.SequenceProfile().fit(["ACGT", "AAAA"], ["a", "a"])
    with pytest.raises(fs.FeatstoreError, match="at most 500"):
        fs.SequenceProfile().fit(["ACGT"] * 501, range(501))
    with pytest.raises(fs.FeatstoreError, match="look like protein"):
        fitted[0].transform(["MKWLEEFHIPQRSLLDEWKMKWLEEFHIPQRSLLDEWK" * 3])


@pytest.mark.parametrize("names", [["bound", "unbound"], ["yes", "no"]])
def test_block_scores_are_for_the_class_with_the_motif(names):
    sequences, y = with_motifs([MOTIF, None], 200)
    generator = fs.SequenceProfile()
    values = generator.fit_transform(sequences, np.array(names)[y])
    first = generator.describe().row(0, named=True)
    assert (first["category"], first["weights"][0] > 0) == (names[0], True)
    for scores in values[:, 0], generator.transform(sequences)[:, 0]:
        assert scores[y == 0].mean() > scores[y == 1].mean()
