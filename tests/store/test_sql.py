import os
import re
import shutil

import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp

import featstore as fs
from featstore.store import materialize
from featstore.store.commit import workspace


def one(store, query):
    [(value,)] = store.sql(query).fetchall()
    return value


def test_macros(store):
    assert one(store, "SELECT kgrams('ACGT', 3)") == ["ACG", "CGT"]
    assert one(store, "SELECT kgrams('AC', 3)") == []
    assert one(store, "SELECT reverse_complement('AACRn')") == "NYGTT"
    assert one(store, "SELECT gc_content('ACNNG')") == pytest.approx(2 / 3)
    assert one(store, "SELECT gini_index([0, 1], [2, 2])") == pytest.approx(1 / 3)
    assert not store.path.exists()


def test_wide_and_long_views_and_meta_agree_with_regular_expressions(promoters):
    table = promoters.materialize("motifs", "promoters", "msg:k=1-4", "cfs")
    rows = promoters.sql("SELECT id, label, sequence FROM promoters").fetchall()
    described = promoters.sql("FROM meta.features WHERE name = 'motifs' ORDER BY rank").to_dicts()
    assert [row["feature"] for row in described] == table.features["feature"].to_list()
    for row in described[:5]:
        feature = row["feature"]
        has = [(id, label) for id, label, sequence in rows if re.search(feature, sequence)]
        assert promoters.sql(f'SELECT id, label FROM motifs WHERE "{feature}"').fetchall() == has
        long = promoters.sql("SELECT id, label FROM long.motifs WHERE feature = ? ORDER BY id", [feature])
        assert long.fetchall() == sorted(has)
        counts = {name: sum(label == name for _, label in has) for name in ("non-promoter", "promoter")}
        assert row["class_counts"] == counts
        assert row["gini"] == pytest.approx(
            one(promoters, f"SELECT gini_index({[*counts.values()]}, [53, 53])")
        )
        assert all(re.fullmatch(feature, kgram) for kgram in row["kgrams"])
        assert row["q_value"] is None


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_values_are_exact_and_missing_ones_are_null(store, form):
    store.load("m", form([[0.1 + 0.2, np.nan], [0, 1e-300]]), ids=["a", "b"], feature_names=["x", "y"])
    rows = store.sql("SELECT id, feature, value FROM long.m WHERE value IS DISTINCT FROM 0 ORDER BY ALL")
    assert rows.fetchall() == [("a", "x", 0.1 + 0.2), ("a", "y", None), ("b", "y", 1e-300)]


def test_genes_that_clash_as_columns_keep_their_own_values(store):
    names = ["dl", "Dl", "id", "label", "^AC$", 'a"b', "dl_1", "*"]
    store.load("fly", np.arange(16.0).reshape(2, 8), feature_names=names, labels=["a", "b"])
    table = store.materialize("all_genes", "fly", select="none")
    columns = dict(store.sql("SELECT feature, column_name FROM meta.features").fetchall())
    for value, name in enumerate(names):
        quoted = columns[name].replace('"', '""')
        assert one(store, f'SELECT min("{quoted}") FROM all_genes') == value
    with pytest.raises(fs.FeatstoreError, match="not found"):
        store.sql('SELECT "Dl" FROM all_genes')
    frame = table.to_polars()
    assert frame.columns == ["id", "label", "dl", "Dl", "id_1", "label_1", "^AC$", 'a"b', "dl_1", "*"]
    assert frame.row(0)[2:] == tuple(range(8))


def test_pinned_versions(promoters):
    promoters.materialize("t", "promoters", "kgrams:k=1")
    promoters.materialize("t", "promoters", "kgrams:k=2")
    assert len(promoters.sql('FROM "t@1"').columns) == 6
    assert len(promoters.sql("FROM T").columns) == 18
    assert one(promoters, 'SELECT count(DISTINCT feature) FROM long."t@1"') == 4
    for name, features in {"t": 16, "t@1": 4, "t@2": 16}.items():
        assert one(promoters, f"SELECT count(*) FROM meta.features WHERE name = '{name}'") == features
        assert len(promoters.sql("FROM meta.features WHERE name = ?", [name]).fetchall()) == features
    with pytest.raises(fs.FeatstoreError, match="AND version = 1"):
        promoters.sql("FROM meta.tables WHERE name = 't@1'")
    with pytest.raises(fs.FeatstoreError, match="no version t@3"):
        promoters.sql("FROM meta.features WHERE name = 't@3'")
    with pytest.raises(fs.FeatstoreError, match="double quotes"):
        promoters.sql("FROM t@1")
    with pytest.raises(fs.FeatstoreError, match="no version t@3"):
        promoters.sql('FROM "t@3"')


def test_naming_one_table_in_meta_opens_no_other(promoters):
    for name in ("a", "b"):
        promoters.materialize(name, "promoters", "kgrams:k=1")
    count = "SELECT count(*) FROM meta.features WHERE name = 'a'"
    assert one(promoters, f"{count} OR name = 'b'") == 8
    assert one(promoters, f"{count} AND (SELECT count(*) FROM meta.features) = 8") == 4
    session = promoters.session(f"{count} AND gini IS NULL")
    assert session.sql("SELECT DISTINCT name FROM meta.features").fetchall() == [("a",)]


def test_a_relation_keeps_its_version_and_a_new_query_sees_the_latest(store):
    store.load("d", ["AA"])
    first = store.sql("SELECT sequence FROM d")
    for letters in ("CC", "GG", "TT", "AC", "AG"):
        store.load("d", [letters])
        assert one(store, "SELECT sequence FROM d") == letters
    store.sql("DROP VIEW d")
    assert (first.fetchall(), one(store, "SELECT sequence FROM d")) == ([("AA",)], "AG")


def test_catalogue_views(promoters):
    promoters.materialize("t", "promoters", "kgrams:k=2")
    promoters.train("m", "t")
    promoters.evaluate("t", cv=3)
    assert one(promoters, "SELECT classes['promoter'] FROM meta.datasets") == 53
    assert one(promoters, "SELECT steps['features'] FROM meta.tables WHERE latest") == "kgrams:k=2"
    assert one(promoters, "SELECT dataset FROM meta.models") == "promoters@1"
    assert one(promoters, "SELECT count(*) FROM meta.folds") == 3
    agreed = one(promoters, "SELECT avg((label = predicted)::INT) FROM meta.predictions")
    assert agreed == pytest.approx(one(promoters, "SELECT accuracy FROM meta.scores"), abs=0.01)


def test_an_empty_store_has_empty_catalogue_views(store):
    assert one(store, "SELECT count(*) FROM meta.tables, meta.features, meta.scores") == 0


def test_connect_and_show_tables_see_every_name(promoters):
    assert ("promoters",) in promoters.sql("SHOW TABLES").fetchall()
    assert promoters.connect().sql(
        'SELECT count(*) FROM promoters JOIN "promoters@1" USING (id)'
    ).fetchall() == [(106,)]


def test_python_variables_are_no_tables(promoters):
    promotors = pl.DataFrame({"a": [1]})  # noqa: F841
    with pytest.raises(fs.FeatstoreError, match="Did you mean 'promoters'"):
        promoters.sql("FROM promotors")


def test_a_table_past_the_column_limit_has_the_long_view_only(promoters, monkeypatch):
    monkeypatch.setattr(materialize, "WIDE_COLUMNS", 10)
    table = promoters.materialize("t", "promoters", "kgrams:k=2")
    with pytest.raises(fs.FeatstoreError, match=r"long\."):
        promoters.sql("FROM t")
    assert one(promoters, "SELECT count(*) FROM long.t") == table.to_numpy().sum()
    assert table.to_polars().shape == (106, 18)


@pytest.mark.parametrize("folder", ["label=x", "run[1]", "it's *here?"])
def test_a_moved_read_only_store_works_under_any_folder(promoters, tmp_path, folder, monkeypatch):
    promoters.materialize("t", "promoters", "kgrams:k=2")
    promoters.train("m", "t")
    fs.Store(tmp_path / "run1" / "store").load("promoters", ["ACGT"])
    (tmp_path / folder).mkdir()
    moved = fs.Store(shutil.move(promoters.path, tmp_path / folder / "store"))

    def refuse(catalogue):  # Permission bits would not stop root.
        if catalogue.root == moved.path:
            raise PermissionError
        return workspace(catalogue)

    monkeypatch.setattr("featstore.store.commit.workspace", refuse)
    monkeypatch.setattr(os, "access", lambda path, _: moved.path not in (path, path.parent))
    assert (
        one(moved, "SELECT count(*) FROM t JOIN promoters USING (id, label) WHERE label = 'promoter'") == 53
    )
    assert one(moved, "SELECT count(*) FROM meta.features WHERE name = 't'") == 16
    assert set(moved["t"].to_xy()[1]) == {"promoter", "non-promoter"}
    assert len(moved.predict("m", ["ACGTACGT"])) == 1
    assert len(moved.evaluate("t", cv=2).scores) == 1
    assert moved.verify() == []
