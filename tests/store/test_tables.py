from datetime import date

import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier

import featstore as fs
from featstore.recipes import FittedFeatures


@pytest.fixture
def halves(promoters):
    frame = promoters["promoters"].to_polars().with_row_index()
    return frame.with_columns(
        split=pl.when(pl.col("index") % 2 == 0).then(pl.lit("train")).otherwise(pl.lit("test"))
    )


def test_a_table_holds_what_its_pipeline_computes(promoters):
    table = promoters.materialize("t", "promoters", fs.MSG(k=(1, 4)), fs.CFS())
    pipeline = table.pipeline().fit(*promoters["promoters"].to_xy())
    X, y = table.to_xy()
    assert list(pipeline.get_feature_names_out()) == table.to_pandas().columns[2:].tolist()
    assert (pipeline.transform(promoters["promoters"].to_xy()[0]) != X).nnz == 0
    assert y.tolist() == table.to_polars()["label"].to_list()
    assert table.transform("promoters").equals(table.to_polars())
    assert (
        repr(table) == f"<Table t@1: 106 samples x {X.shape[1]} features from promoters@1 by msg:k=1-4 > cfs>"
    )


def test_any_scikit_learn_step_fits(colon):
    table = colon.materialize("t", "colon", prepare=["log", PCA(2)])
    assert table.to_polars().columns == ["id", "label", "pca0", "pca1"]
    assert np.allclose(colon["t"].transform("colon")["pca0"], table.to_numpy()[:, 0])


@pytest.mark.parametrize(("features", "select"), [("msg:k=1-4", "cfs"), ("profile", None)])
def test_fit_on_sees_no_other_rows_labels(store, halves, features, select):
    scrambled = halves.with_columns(
        label=pl.when(split="test").then(pl.col("label").shuffle(1)).otherwise("label")
    )
    tables = []
    for frame in (halves, scrambled):
        store.load("d", frame)
        tables.append(store.materialize("t", "d", features, select, fit_on="split = 'train'"))
    assert len(tables[0]) == 106
    assert tables[0].to_polars().drop("label").equals(tables[1].to_polars().drop("label"))
    held_out = halves["split"] == "test"
    assert tables[1].transform("d").filter(held_out).equals(tables[1].to_polars().filter(held_out))
    seen = store.sql("SELECT DISTINCT split FROM meta.training JOIN d USING (id) WHERE name = 't'")
    assert seen.fetchall() == [("train",)]
    assert store.train("m", "t").details["fitted_samples"] == 53


def test_unlabelled_samples_get_features_but_teach_nothing(store, halves):
    store.load("d", halves.with_columns(label=pl.when(split="train").then("label")))
    table = store.materialize("t", "d", "msg:k=1-3")
    assert (len(table), table.details["fitted_samples"]) == (106, 53)


def test_extend_computes_only_the_appended_rows(store, halves, monkeypatch):
    store.load("d", halves.filter(split="train"))
    first = store.materialize("t", "d", "msg:k=1-4", "cfs")
    store.load("d", halves.filter(split="test").with_columns(batch=2), append=True)
    assert store.show("t")["stale"]
    expected, transform, sizes = first.transform("d"), FittedFeatures.transform, []
    monkeypatch.setattr(
        FittedFeatures, "transform", lambda self, block: sizes.append(len(block)) or transform(self, block)
    )

    extended = store.extend("t")
    assert sizes == [53]
    assert extended.to_polars().equals(expected)
    assert not extended.show()["stale"]
    assert store.extend("t").ref == extended.ref
    assert store.prune() == ["d@1", "t@1"]
    assert store.verify() == []
    assert store.sql("SELECT count(*), count(batch) FROM t JOIN d USING (id)").fetchall() == [(106, 53)]


def test_extend_refuses_a_reloaded_dataset(store):
    store.load("d", ["ACGT"])
    store.materialize("t", "d", "kgrams:k=1")
    store.load("d", ["ACGA", "ACGT"])
    with pytest.raises(fs.FeatstoreError, match="Materialize it again"):
        store.extend("t")


def test_appended_genes_are_matched_by_name(store):
    store.load("m", np.array([[1, 2]]), ids=["a"], feature_names=["x", "y"])
    grown = store.load("m", sp.csr_array([[4.5, 3]]), ids=["b"], feature_names=["y", "x"], append=True)
    assert grown.to_polars().rows() == [("a", None, 1, 2), ("b", None, 3, 4.5)]
    assert store.sql("SELECT value FROM long.m WHERE id = 'b' AND feature = 'y'").fetchall() == [(4.5,)]
    with pytest.raises(fs.FeatstoreError, match="Only one side has 'y', 'z'"):
        store.load("m", np.ones((1, 2)), ids=["c"], feature_names=["x", "z"], append=True)
    with pytest.raises(fs.FeatstoreError, match="already holds the samples 'a'"):
        store.load("m", np.ones((1, 2)), ids=["a"], feature_names=["x", "y"], append=True)


def test_append_refuses_repeats_and_renames_ids_that_only_number_rows(promoters, bundled):
    with pytest.raises(fs.FeatstoreError, match="in promoters already"):
        promoters.load("promoters", bundled / "promoters.fasta", append=True)
    with pytest.raises(fs.FeatstoreError, match="these are protein"):
        promoters.load("promoters", ["MKLVWQEERLLS"], append=True)
    promoters.load("d", ["ACGT"])
    assert promoters.load("d", ["GGGT"], append=True).samples["id"].n_unique() == 2


def test_evaluating_a_table_refits_its_recipe(store, halves):
    store.load("noise", halves.with_columns(pl.col("label").shuffle(0)))
    table = store.materialize("t", "noise", "msg:k=1-5", "mrmr:n=30")
    X, y = table.to_xy()
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_score

    assert cross_val_score(LogisticRegression(), X, y).mean() > 0.62  # The stored columns do leak.
    assert store.evaluate("t", cv=5).scores["accuracy"][0] < 0.6


def test_stored_groups_hold_in_every_evaluation(store, halves):
    store.load("d", halves, groups='"index" % 20')
    store.evaluate("d", "kgrams:k=2", cv=4)
    most = """SELECT max(n) FROM (SELECT count(DISTINCT fold) AS n
              FROM meta.predictions JOIN d USING (id) GROUP BY "index" % 20)"""
    assert store.sql(most).fetchall() == [(1,)]


def test_an_unfitted_ensemble_is_a_step_like_any_other(colon):
    colon.materialize("t", "colon", select="correlation:n=5")
    forest = RandomForestClassifier(3)
    assert len(colon.evaluate("t", model=forest, cv=2).scores) == 1
    assert "Forest" in colon.train("m", "t", model=forest).details["steps"]["model"]


def test_append_widens_values_exactly_and_an_extended_table_exports(store, tmp_path):
    store.load("m", np.array([[2**24 + 1]]), ids=["a"])
    store.materialize("t", "m", select="none")
    store.load("m", np.array([[8e6 + 0.5]], np.float32), ids=["b"], append=True)
    assert store.sql("SELECT value FROM long.m ORDER BY id").fetchall() == [(2**24 + 1,), (8e6 + 0.5,)]
    exported = pl.read_parquet(store.export(store.extend("t"), tmp_path / "t.parquet"))
    assert exported[:, 2].to_list() == [2**24 + 1, 8e6 + 0.5]


def test_append_refuses_logarithms_beside_raw_values(colon):
    new = colon["colon"].to_polars().with_columns(pl.col("id") + "b")
    with pytest.raises(fs.FeatstoreError, match="another scale than colon"):
        colon.load("colon", new.with_columns(pl.exclude("id", "label").log(2)), append=True)
    assert len(colon.load("colon", new.with_columns(pl.exclude("id", "label") * 30), append=True)) == 124


def test_append_keeps_groups_and_column_types(store):
    first = pl.DataFrame({"id": ["a"], "sequence": ["ACGT"], "patient": [1], "seen": [date(2020, 1, 1)]})
    store.load("d", first, groups="patient")
    second = first.with_columns(id=pl.lit("b"))
    for faulty, message in (
        (second.drop("patient"), "groups of d"),
        (second.with_columns(seen=5), "one type"),
    ):
        with pytest.raises(fs.FeatstoreError, match=message):
            store.load("d", faulty, append=True)
    assert len(set(store.load("d", second, groups="patient", append=True).groups())) == 1


def test_one_labels_file_serves_several_appends(store, tmp_path):
    (labels := tmp_path / "labels.csv").write_text("id,label\na,x\nb,y\n")
    store.load("d", ["ACGT"], ids=["a"], labels=labels)
    assert store.load("d", ["ACGA"], ids=["b"], labels=labels, append=True).labels.tolist() == ["x", "y"]


@pytest.mark.parametrize(
    "steps", [("msg:k=1-3",), ("kgrams:k=2+positions", "infogain:n=40"), ("kgrams:k=3",)]
)
def test_features_described_in_parts_equal_those_described_at_once(promoters, monkeypatch, steps):
    whole = promoters.materialize("whole", "promoters", *steps)
    monkeypatch.setattr("featstore.recipes.features._DESCRIBED", 7)
    monkeypatch.setattr("featstore.select.markers._COUNTS", 10)
    parts = promoters.materialize("parts", "promoters", *steps)
    assert len(whole.features) > 14
    assert parts.features.rows() == whole.features.rows()
    assert parts.to_polars().equals(whole.to_polars())


def test_appended_positives_get_the_datasets_background(store):
    store.load("d", ("bound", {"a": "ACGTTGCAAC"}), background="shuffle")
    with pytest.raises(fs.FeatstoreError, match="Name their class"):
        store.load("d", {"b": "GGCATTACGA"}, append=True)
    grown = store.load("d", ("bound", {"b": "GGCATTACGA"}), append=True)
    assert grown.samples["label", "pair"].rows() == [(c, id) for id in "ab" for c in ("bound", "shuffled")]


def test_every_present_or_absent_feature_has_its_gini_index(store):
    store.load("d", ["ACCAG", "ACTAG", "CACTG", "GCTAA"], labels=[1, 1, 0, 0])
    found = dict(store.materialize("t", "d", "kgrams:k=2-4").features["feature", "gini"].rows())
    assert (found["ACCA"], found["AG"], next(iter(found))) == (pytest.approx(1 / 3), 0, "AG")


def test_part_of_a_dataset_has_the_whole_ones_positive_class(store):
    store.load("d", ["AAC", "AAG", "AAT", "ACA", "CCG", "CCT", "CGC"], labels=list("aaaabbb"))
    store.materialize("t", "d", "kgrams:k=1", fit_on="id > '2'")
    assert store.evaluate("t", cv=2).settings["positive"] == "b"
