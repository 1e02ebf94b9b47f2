import os
import zipfile

import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
import sklearn
import skops.io
from sklearn.preprocessing import FunctionTransformer, Normalizer
from sklearn.svm import SVC

import featstore as fs
from featstore.core.scratch import Scratch
from featstore.recipes.models import MODELS
from featstore.store.saving import restore


@pytest.mark.parametrize(
    "model",
    [*(name for name in MODELS if name != "forest"), "forest:n_estimators=5", "shrunken", None, SVC()],
)
def test_a_stored_model_predicts_as_its_pipeline_does(colon, model):
    X, y = colon["colon"].to_xy()
    colon.train("m", "colon", select="correlation:n=10", model=model)
    stored = fs.Store(colon.path)["m"]
    predictions = stored.predict("colon")
    assert predictions.columns == ["id", "predicted", "p_normal", "p_tumour"]
    assert predictions["predicted"].to_list() == stored.pipeline().fit(X, y).predict(X).tolist()
    assert np.allclose(predictions["p_normal"] + predictions["p_tumour"], 1)


@pytest.mark.parametrize("features", ["profile", "pwm", "pairs+positions"])
def test_every_generator_is_stored_without_a_pickle(promoters, bundled, features):
    model = promoters.train("m", "promoters", features)
    predicted = promoters.predict("m", bundled / "promoters.fasta")["predicted"]
    assert (predicted == model.dataset.samples["label"]).mean() > 0.8
    assert all(
        name.endswith((".json", ".npy", ".npz", ".bin"))
        for name in zipfile.ZipFile(model.stored.file("fitted")).namelist()
    )


def test_genes_are_matched_by_name_before_any_normalisation(colon):
    model = colon.train("m", "colon", prepare="rank", select="infogain:n=20")
    frame, expected = colon["colon"].to_polars().drop("label"), model.predict("colon")
    changed = frame.select("id", *frame.columns[:0:-1], **{f"extra{at}": pl.lit(0.0) for at in range(500)})
    assert model.predict(changed).equals(expected)
    assert np.allclose(model.predict(frame[3])["p_tumour"], expected[3]["p_tumour"])
    with pytest.raises(fs.FeatstoreError, match=r"1 of the 2,000 genes .* 'Hsa.3004'"):
        model.predict(frame.drop("Hsa.3004"))


def test_sparse_genes_in_another_order_keep_their_values(store):
    counts, genes = np.random.default_rng(0).poisson(2, (8, 5)), list("abcde")
    store.load("cells", sp.csr_array(counts), feature_names=genes)
    table = store.materialize("t", "cells", select="none")
    new = table.transform(sp.csr_array(counts[:, ::-1]), feature_names=genes[::-1])
    assert new[genes].to_numpy().tolist() == counts.tolist()


def test_another_scale_is_refused_unless_the_recipe_ignores_it(colon):
    raw = colon["colon"].to_polars()
    logs = raw.with_columns(pl.exclude("id", "label").log(2))
    colon.load("logs", logs)
    for trained, given in (("colon", logs), ("colon", logs[0]), ("logs", raw[0])):
        with pytest.raises(fs.FeatstoreError, match="another scale"):
            colon.train("m", trained).predict(given)
    with pytest.raises(fs.FeatstoreError, match="another scale"):
        colon.evaluate("colon", test="logs")
    brighter = raw.with_columns(pl.exclude("id", "label") * 10)
    assert (
        colon.train("m", "colon").predict(brighter)["predicted"].equals(colon.predict("m", raw)["predicted"])
    )
    ranked = colon.train("m", "colon", prepare="rank", select="infogain")
    assert ranked.predict(logs).equals(ranked.predict(raw))


def test_another_alphabet_is_refused_and_no_window_gives_no_prediction(promoters, colon):
    model = promoters.train("m", "promoters", "kgrams:k=4")
    with pytest.raises(fs.FeatstoreError, match="these are protein"):
        model.predict(["MKLVWQEERLLSPH"])
    with pytest.raises(fs.FeatstoreError, match="this is a matrix"):
        model.predict("colon")
    predictions = model.predict(["ACGTTT", "ACG", "ACNGT", ""])
    assert predictions["p_promoter"].is_null().to_list() == [False, True, True, True]


def test_a_model_from_another_scikit_learn_release_is_refitted(promoters, monkeypatch, caplog):
    with monkeypatch.context() as patch:
        patch.setattr(sklearn.base, "__version__", "0.1")
        promoters.train("old", "promoters", "kgrams:k=3", model="tree")
    expected = promoters.train("new", "promoters", "kgrams:k=3", model="tree").predict("promoters")
    assert promoters.predict("old", "promoters").equals(expected)
    assert "fitted again" in caplog.text


def test_a_step_that_is_code_is_not_stored(colon):
    with pytest.raises(fs.FeatstoreError, match="without running code"):
        colon.train("m", "colon", prepare=FunctionTransformer(lambda X: X))
    assert "m" not in colon


def test_matches_are_where_the_feature_is(promoters):
    promoters.materialize("t", "promoters", "kgrams:k=3")
    assert promoters.matches("t", "tatA")["feature", "start", "end"].rows() == [("TAT", 0, 3), ("ATA", 1, 4)]


def test_rna_and_lower_case_get_the_prediction_of_dna(promoters):
    predictions = promoters.train("m", "promoters", "kgrams:k=4").predict(["TTTT", "UUUU", "tttt"])
    assert predictions["p_promoter"].to_list() == pytest.approx([predictions["p_promoter"][0]] * 3)


def test_shallow_counts_are_told_from_their_logarithms(store):
    counts = np.random.default_rng(0).poisson(np.linspace(0.5, 6, 20)[:, None], (20, 60))
    store.load("cells", counts, labels=["a", "b"] * 10)
    model = store.train("m", "cells")
    assert len(model.predict(counts[:1])) == 1
    with pytest.raises(fs.FeatstoreError, match="another scale"):
        model.predict(np.log2(1 + counts[-1:]))


@pytest.mark.parametrize("held", [FunctionTransformer(os.getcwd), Normalizer().fit, Scratch(0)])
def test_a_file_that_holds_anything_but_fitted_steps_is_not_opened(tmp_path, held):
    skops.io.dump(held, tmp_path / "fitted.skops")
    with pytest.raises(fs.FeatstoreError, match="without running code"):
        restore(tmp_path / "fitted.skops")


def test_sequences_far_from_the_training_lengths_are_named(promoters, caplog):
    model = promoters.train("m", "promoters", "kgrams:k=2")
    new = {"usual": "ACGT" * 14, "masked": "N" * 50 + "ACGTACG", "long": "ACGT" * 40}
    assert model.predict(new).columns == ["id", "predicted", *(f"p_{name}" for name in model.classes)]
    assert "2 samples far from the 57 to 57 readable letters of training: 'masked', 'long'" in caplog.text


def test_moved_logarithms_are_refused_and_gaps_are_named(store, caplog):
    X = np.random.default_rng(0).normal(np.linspace(6, 14, 60), 1, (40, 60))
    names = [f"g{at}" for at in range(60)]
    store.load("d", X, labels=np.arange(40) % 2, feature_names=names)
    model = store.train("m", "d")
    for moved in X - X.mean(axis=0), X * np.log(2):
        with pytest.raises(fs.FeatstoreError, match="another scale"):
            model.predict(moved, feature_names=names)
    new = X[:3] + 0.3
    new[1], new[2, 10:] = 0, np.nan
    assert model.predict(new, feature_names=names)["predicted"].is_null().to_list() == [False, True, False]
    assert "1 sample with most values missing: '3'" in caplog.text
    one = store["d"].to_pandas().set_index("id")[names].iloc[0]
    assert model.predict(one).row(0) == pytest.approx(model.predict("d").row(0))
