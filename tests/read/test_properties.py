"""Odd names survive, and damage gives a clear error or a well-formed dataset."""

import csv
import io

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import featstore as fs
from featstore import FeatstoreError

ODD = st.sampled_from(
    ["NA", "nan", "1e5", "007", "T", "=1+1", "#1", "a,b", 'say "x"', "it's", "[AT]", "a;b", "x\ty", "../x"]
)
TEXT = st.text(st.characters(exclude_categories=["C", "Z"]) | st.just(" "), min_size=1, max_size=6)
NAMES = ODD | TEXT.map(str.strip).filter(bool)

CLEAN = {
    "fasta": ">a label=x n=1\nACGT\nAC\n;note\n>b label=y n=2\nGGTT\n",
    "fastq": "@a\nACGT\n+\nIIII\n@b\nGG\n+\n@I\n",
    "sequences": 'id,label,sequence,n\na,x,ACGT,1\n"b",y,GGTT,2.5\n',
    "rows": "gene\tS1\tS2\nclass\ta\tb\nTP53\t1.5\t2\nMYC\tNA\t4\n",
    "columns": "id;label;TP53;MYC\nS1;a;1,5;2\nS2;b;3;4\n",
    "arff": "@relation r\n@attribute 'a b' real\n@attribute c {x,'y'}\n@data\n1,x\n{0 2,1 'y'}\n",
    "gct": "#1.3\n2\t2\t1\t1\nid\tname\tA\tB\ndose\t-666\t5\t6\nTP53\tp\t1\t2\nMYC\tm\t3\t4\n",
    "geo": '!Sample_geo_accession\t"A"\t"B"\n!Sample_characteristics_ch1\t"k: 1"\t"k: 2"\n'
    '!series_matrix_table_begin\n"ID_REF"\t"A"\t"B"\n"g"\t1\t2\n!series_matrix_table_end\n',
    "bed": "chr1\t0\t4\tp\t1\t+\t2\t3\t4\t1\nchr1\t2\t8\tq\t1\t-\t2\t3\t4\t2\n",
    "genome": ">chr1\nACGTAC\nGTAC\n",
    "cls": "2 2 1\n# A B\n0 1\n",
    "labels": "id,label,age\nA,x,1\nB,y,2\n",
    "mtx": "%%MatrixMarket matrix coordinate integer general\n2 2 2\n1 1 5\n2 2 6\n",
}
PIECES = st.sampled_from(
    [bytes([byte]) for byte in b"\0\xff\n\r\t ,;\"'>@#{}=-.019Ae"] + [b"", "é".encode(), b"9" * 20]
)


def as_csv(rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    return text.getvalue()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    for name, text in CLEAN.items():
        (folder / name).write_text(text)
    (folder / "genes.tsv").write_text("E1\ta\nE2\tb\n")
    (folder / "barcodes.tsv").write_text("A\nB\n")
    return folder


@given(
    ids=st.lists(NAMES, min_size=3, max_size=3, unique=True),
    genes=st.lists(NAMES, min_size=3, max_size=3, unique=True),
    label=NAMES,
    separator=st.sampled_from(",\t"),
    where=st.sampled_from(["rows", "columns"]),
)
def test_odd_names_survive(load, folder, ids, genes, label, separator, where):
    values = np.arange(9).reshape(3, 3) + 0.25
    rows = [["id", *genes], *([name, *row] for name, row in zip(ids, values.tolist(), strict=True))]
    (folder / "m").write_bytes(
        as_csv(zip(*rows, strict=True) if where == "rows" else rows, separator).encode()
    )
    (folder / "l").write_bytes(
        as_csv([["id", "label"], *([name, label] for name in ids)], separator).encode()
    )
    loaded = load(folder / "m", labels=folder / "l", genes=where)
    assert (loaded["id"], loaded.genes, loaded["label"]) == (ids, genes, [label] * 3)
    assert loaded.values.tolist() == values.tolist()


@given(
    st.lists(
        st.tuples(NAMES.filter(lambda name: len(name.split()) == 1), st.text("ACGTn-", min_size=1)),
        min_size=1,
    ),
    st.integers(1, 9),
)
def test_fasta_round_trip(load, folder, monkeypatch, records, width):
    monkeypatch.setattr("featstore.read.sources.CHUNK", 4 * width)
    wrapped = (
        f">{name}\n" + "".join(f"{text[at : at + width]}\n" for at in range(0, len(text), width))
        for name, text in records
    )
    (folder / "f").write_bytes("".join(wrapped).encode())
    loaded = load(folder / "f")
    assert loaded["sequence"] == [text.upper() for _, text in records]
    assert len(set(loaded["id"])) == len(records)
    assert all(id.startswith(name) for id, (name, _) in zip(loaded["id"], records, strict=True))


@settings(max_examples=10)
@given(
    ids=st.lists(NAMES, min_size=2, max_size=2, unique=True),
    genes=st.lists(NAMES, min_size=2, max_size=2, unique=True),
    label=NAMES,
)
def test_odd_names_survive_sql_and_export(tmp_path_factory, ids, genes, label):
    folder = tmp_path_factory.mktemp("store")
    (folder / "m").write_bytes(
        as_csv([["gene", *ids], [genes[0], 0.5, 1.5], [genes[1], 2.5, 3.5]], ",").encode()
    )
    store = fs.Store(folder / "store")
    store.load("data", folder / "m", labels=dict.fromkeys(ids, label), genes="rows")
    rows = store.sql("SELECT id, label, feature FROM long.data ORDER BY value").fetchall()
    assert rows == [(id, label, gene) for gene in genes for id in ids]
    store.export("data", folder / "out.parquet")
    assert pq.read_table(folder / "out.parquet", columns=["id", "label"]).to_pydict() == {
        "id": ids,
        "label": [label] * 2,
    }


@pytest.mark.parametrize("kind", CLEAN)
@given(
    edits=st.lists(
        st.tuples(st.floats(0, 1), st.sampled_from([0, 0, 1, 1, 3, 10, 999]), PIECES), min_size=1, max_size=3
    )
)
def test_damage_gives_a_clear_error_or_a_sound_dataset(load, folder, kind, edits):
    content = CLEAN[kind].encode()
    for share, length, piece in edits:
        at = int(share * len(content))
        content = content[:at] + piece + content[at + length :]
    damaged = folder / ("matrix.mtx" if kind == "mtx" else "damaged")
    damaged.write_bytes(content)
    source, options = {
        "bed": (damaged, {"genome": folder / "genome", "width": 2}),
        "genome": (folder / "bed", {"genome": damaged}),
        "cls": (folder / "gct", {"labels": damaged}),
        "labels": (folder / "gct", {"labels": damaged}),
    }.get(kind, (damaged, {}))
    try:
        loaded = load(source, **options)
    except FeatstoreError as error:
        assert str(folder) in str(error) or str(error).startswith(("The classes", "--genome"))
    else:
        loaded.samples.validate(full=True)
        assert len(set(loaded["id"]) - {None}) == len(loaded.samples) > 0
        if loaded.reading.kind == "matrix":
            assert loaded.values.shape == (len(loaded.samples), len(set(loaded.genes)))
