"""Matrix formats that settle their own layout."""

import gzip
import sys

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

import featstore as fs
from featstore import FeatstoreError

GCT = "#1.2\n2\t4\nName\tDescription\tA\tB\tC\tD\n7\t53\t1\t2\t3\t4\nlabel\tna\t0\t1\t0\t1\n"
GEO = """!Series_title\t"A study"
!Sample_title\t"one"\t"two"
!Sample_geo_accession\t"GSM1"\t"GSM2"
!Sample_characteristics_ch1\t"tissue: liver"\t"age: 50"
!Sample_characteristics_ch1\t"age: 41"\t""
!series_matrix_table_begin
"ID_REF"\t"GSM1"\t"GSM2"
"007"\t1.5\tnull
!series_matrix_table_end
"""
ARFF = """% A comment
@RELATION r
@attribute 'my \\'gene\\'' REAL
@attribute flag {0,1}
@attribute kind {'a, b',c}
@data
"""
COUNTS = np.array([[0, 2, 0], [1, 0, 9], [0, 0, 0], [3, 4, 0]], np.int32)  # cells x features


def test_gct_descriptions_and_genes_are_what_the_format_says(load, file):
    loaded = load(file(GCT))
    assert loaded.genes == ["7", "label"]
    assert_array_equal(loaded.values.T, [[1, 2, 3, 4], [0, 1, 0, 1]])
    with pytest.raises(FeatstoreError, match="line 2: it states 3 genes x 4 samples, but has 2 x 4"):
        load(file(GCT.replace("2\t4", "3\t4")))


def test_gct_metadata_may_span_blocks(load, file, small_chunks):
    rows = "".join(f"key{row}\tx\ty\n" for row in range(20))
    text = f"#1.3\n1\t2\t0\t20\nid\tA\tB\n{rows}TP53\t1\t2\n"
    loaded = load(file(text))
    assert (loaded.genes, loaded["key19"]) == (["TP53"], ["x", "y"])
    with pytest.raises(FeatstoreError, match="but has 0 x 2"):
        load(file(text.replace("\t20\n", "\t99\n")))


def test_gct_1_3_metadata(load, file):
    text = "#1.3\n1 2 1 2\nid length A B\ndose -666 5 -666\ntissue -666 liver lung\nTP53 393 1 2\n".replace(
        " ", "\t"
    )
    loaded = load(file(text), label_column="tissue")
    assert loaded.samples.to_pydict() == {"id": ["A", "B"], "label": ["liver", "lung"], "dose": [5, None]}
    assert loaded.reading.features.to_pydict() == {"feature": ["TP53"], "length": [393]}


@pytest.mark.parametrize(
    "words, labels", [("0 0 1 1", "AABB"), ("B A A B", "BAAB"), ("1 1 2 2", "AABB"), ("x y y x", "ABBA")]
)
def test_cls(load, file, words, labels):
    assert load(file(GCT), labels=file(f"4 2 1\n# A B\n{words}\n", "x.cls"))["label"] == list(labels)


@pytest.mark.parametrize(
    "text, message",
    [
        ("4 2 1\n# A B\n1 1 0 0\n", "1 means 'B' .* but 'A' by order of appearance"),
        ("4 2 1\n# A B\n0 0 1\n", "states 4 samples"),
        ("3 2 1\n# A B\n0 0 1\n", "3 labels for 4 samples"),
        ("#numeric\n#age\n1 2 3 4\n", "numbers, not classes"),
    ],
)
def test_bad_cls(load, file, text, message):
    with pytest.raises(FeatstoreError, match=message):
        load(file(GCT), labels=file(text, "x.cls"))


def test_geo_characteristics_go_by_key(load, file):
    loaded = load(file(GEO), label_column="tissue")
    assert (loaded["label"], loaded["age"], loaded.genes) == (["liver", None], [41, 50], ["007"])
    assert_array_equal(loaded.values, [[1.5], [np.nan]])
    with pytest.raises(FeatstoreError, match="table of values is empty"):
        load(file(GEO.replace('"007"\t1.5\tnull\n', "")))
    with pytest.raises(FeatstoreError, match="truncated"):
        load(file(GEO.replace("!series_matrix_table_end\n", "")))


def test_arff_dense_and_sparse(load, file):
    loaded = load(file(ARFF + "1.5, 1, 'a, b'\n% skipped\n?,0,c\n{0 2,2 c}\n{}\n3,1,?\n"))
    assert (loaded.genes, loaded["label"]) == (["my 'gene'", "flag"], ["a, b", "c", "c", "a, b", None])
    assert_array_equal(loaded.values, [[1.5, 1], [np.nan, 0], [2, 0], [0, 0], [3, 1]])


@pytest.mark.parametrize("row", ["1,0", "1,0,'c", "{7 1}", "{0}", "x,0,c", "1,0,d"])
def test_bad_arff_rows(load, file, row):
    with pytest.raises(FeatstoreError, match="line 8"):
        load(file(ARFF + f"1,1,c\n{row}\n"))


@pytest.fixture
def tenx(file):
    def write(prefix=""):
        entries = [f"{gene + 1} {cell + 1} {COUNTS[cell, gene]}\n" for cell, gene in np.argwhere(COUNTS)]
        matrix = "%%MatrixMarket matrix coordinate integer general\n3 4 5\n" + "".join(entries)
        features = "E1\tCD4\tGene Expression\nE2\tCD4\tGene Expression\nH1\ttag\tAntibody Capture\n"
        texts = {"features.tsv": features, "barcodes.tsv": "A-1\nC-1\nG-1\nT-1\n", "matrix.mtx": matrix}
        return [
            file(gzip.compress(text.encode()), f"run[1]/{prefix}{name}.gz") for name, text in texts.items()
        ]

    return write


def check_tenx(loaded):
    assert loaded.reading.features.to_pydict() == {"feature": ["CD4", "CD4#2"], "gene_id": ["E1", "E2"]}
    assert loaded["id"] == ["A-1", "C-1", "G-1", "T-1"]
    assert sp.issparse(loaded.batches[0].values)
    assert_array_equal(loaded.values, COUNTS[:, :2])
    assert "'Antibody Capture'" in loaded.summary


def test_tenx_folder_and_prefixed_files(load, tenx):
    files = tenx()
    check_tenx(load(files[0].parent))
    assert sorted(load(files[0].parent).reading.files) == sorted(files)
    check_tenx(load(tenx("GSM1_")[2]))


def test_bad_tenx(load, tenx):
    _, barcodes, matrix = tenx()
    with fs.using(memory_limit=100), pytest.raises(FeatstoreError, match="do not fit the memory"):
        load(matrix)
    matrix.write_bytes(gzip.compress(gzip.decompress(matrix.read_bytes())[:-6]))
    with pytest.raises(FeatstoreError, match=r"matrix\.mtx\.gz: cannot be read"):
        load(matrix)
    barcodes.write_bytes(gzip.compress(b"A-1\n"))
    with pytest.raises(FeatstoreError, match=r"3 genes x 4 cells.*has 1"):
        load(matrix)
    barcodes.unlink()
    with pytest.raises(FeatstoreError, match=r"needs barcodes\.tsv"):
        load(matrix.parent)


def test_tenx_h5(load, tmp_path):
    matrix = sp.csr_array(COUNTS)
    with h5py.File(tmp_path / "x.h5", "w") as out:
        for name in "data", "indices", "indptr":
            out[f"matrix/{name}"] = getattr(matrix, name)
        out["matrix/barcodes"] = np.array(["A-1", "C-1", "G-1", "T-1"], "S")
        out["matrix/features/id"] = np.array(["E1", "E2", "H1"], "S")
        out["matrix/features/name"] = np.array(["CD4", "CD4", "tag"], "S")
        out["matrix/features/feature_type"] = np.array(["Gene Expression"] * 2 + ["Antibody Capture"], "S")
    with fs.using(memory_limit=200):
        check_tenx(load(tmp_path / "x.h5"))


@pytest.mark.parametrize("form", [np.array, sp.csr_matrix, sp.csc_matrix])
@pytest.mark.parametrize("saved", [False, True])
def test_anndata(load, tmp_path, form, saved):
    obs = pd.DataFrame(
        {"kind": pd.Categorical(["T", "B", None, "B"]), "depth": [1, 2, 3, 4]},
        pd.Index(list("wxyz"), dtype=object),
    )
    var = pd.DataFrame(index=pd.Index(list("abc"), dtype=object))
    obs["kind"] = obs["kind"].cat.rename_categories(obs["kind"].cat.categories.astype(object))
    data = anndata.AnnData(
        form(COUNTS / np.float32(3), dtype=np.float32), obs, var, layers={"counts": form(COUNTS)}
    )
    data.raw = data[:, :2].copy()
    source = tmp_path / "x.h5ad" if saved else data
    data.write_h5ad(tmp_path / "x.h5ad")
    with fs.using(memory_limit=200):
        loaded = load(source, label_column="kind")
    assert len(loaded.batches) > 1
    assert loaded.samples.to_pydict() == {
        "id": list("wxyz"),
        "label": ["T", "B", None, "B"],
        "depth": [1, 2, 3, 4],
    }
    assert sp.issparse(loaded.batches[0].values) == (form is not np.array)
    assert_array_equal(loaded.values, (COUNTS / np.float32(3)).astype(np.float32), strict=True)
    assert_array_equal(load(source, layer="counts").values, COUNTS)
    assert load(source, layer="raw").genes == ["a", "b"]


def test_missing_extra_is_named(load, file, monkeypatch):
    monkeypatch.setitem(sys.modules, "anndata", None)
    monkeypatch.delitem(sys.modules, "featstore.read.hdf5", raising=False)
    with pytest.raises(FeatstoreError, match=r'pip install "\.\[singlecell\]"'):
        load(file(b"\x89HDF\r\n"))


@pytest.mark.parametrize("start", [b"\x89HDF\r\n\x1a\n", b"PAR1", b"PK\x03\x04", b"\x00\x01"])
def test_damaged_binary_files(load, file, start):
    with pytest.raises(FeatstoreError, match=r"data\.txt: "):
        load(file(start + bytes(range(200))))
