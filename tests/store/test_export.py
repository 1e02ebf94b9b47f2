import csv

import duckdb
import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import featstore as fs

ODD = [
    "NA",
    "nan",
    "1e5",
    "007",
    "T",
    "2310009E13",
    "a,b",
    "it's",
    'say "x"',
    "50%",
    "^AC$",
    "\\n",
    "é",
    "=1+1",
    "?",
]
names = st.lists(
    st.sampled_from(ODD) | st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=5),
    min_size=3,
    max_size=3,
    unique_by=str.casefold,
).filter(lambda drawn: not {"id", "label"} & set(map(str.lower, drawn)))


@settings(max_examples=12)
@given(names, names, names)
def test_odd_text_survives_load_sql_and_export(tmp_path_factory, ids, labels, genes):
    folder = tmp_path_factory.mktemp("odd")
    store, values = fs.Store(folder / "store"), np.arange(9).reshape(3, 3) / 7
    store.load("d", values, ids=ids, labels=labels, feature_names=genes)
    cells = [(ids[i], labels[i], genes[j], values[i, j]) for i in range(3) for j in range(3)]
    rows = [[ids[i], labels[i], *values[i]] for i in range(3)]
    assert store.sql("FROM long.d ORDER BY value").fetchall() == cells

    table = pq.read_table(store.export("d", folder / "d.parquet"))
    assert table.column_names == ["id", "label", *genes]
    assert [list(row.values()) for row in table.to_pylist()] == rows
    with store.export("d", folder / "d.csv", verbatim=True).open(encoding="utf-8", newline="") as file:
        assert list(csv.reader(file)) == [
            ["id", "label", *genes],
            *([str(cell) for cell in row] for row in rows),
        ]
    with duckdb.connect(store.export("d", folder / "d.duckdb")) as exported:
        assert exported.sql("FROM long.d ORDER BY value").fetchall() == cells
    store.load("again", store.export("d", folder / "d.arff"))
    assert store.sql("FROM long.again ORDER BY value").fetchall() == cells


def test_csv_holds_no_formula(store, tmp_path):
    store.load("d", np.array([[-1.5], [2]]), ids=["=cmd()", "-1"], labels=["+", "@a"], feature_names=["=x"])
    assert store.export("d", tmp_path / "d.csv").read_text() == "id,label,'=x\n'=cmd(),+,-1.5\n-1,'@a,2.0\n"


def test_a_duckdb_file_stands_alone_and_keeps_its_other_tables(promoters, tmp_path):
    table = promoters.materialize("t", "promoters", "msg:k=1-3", "cfs")
    path = tmp_path / "out.duckdb"
    for name in ("t", "promoters", "t@1"):
        promoters.export(name, path)
    features = len(table.features)
    promoters.rm("promoters", cascade=True)
    with duckdb.connect(path) as exported:
        assert exported.sql("SELECT count(*) FROM t JOIN promoters USING (id)").fetchall() == [(106,)]
        assert exported.sql("SELECT count(gini) FROM meta.features WHERE name = 't'").fetchall() == [
            (features,)
        ]
    assert int.from_bytes(path.read_bytes()[12:20], "little") == 64  # the storage version of DuckDB 1.0


def test_an_unknown_suffix_is_refused(promoters, tmp_path):
    with pytest.raises(fs.FeatstoreError, match=r"\.parquet"):
        promoters.export("promoters", tmp_path / "out.xyz")


def test_a_duckdb_file_has_no_list_column_without_elements(colon, tmp_path):
    """DuckDB 1.0 fails to read one."""
    path = colon.export(colon.materialize("t", "colon", select="correlation:n=2"), tmp_path / "t.duckdb")
    with duckdb.connect(path) as exported:
        columns = set(exported.table("meta.features").columns)
    assert columns & {"kgrams", "class_counts", "class_means"} == {"class_means"}


def test_a_list_annotation_is_exported_as_json(store, tmp_path):
    store.load("d", sql="SELECT 'ACGT' AS sequence, ['a', 'b'] AS tags")
    with store.export("d", tmp_path / "d.csv").open() as file:
        assert next(csv.DictReader(file))["tags"] == '["a", "b"]'
