"""Every public file loads as Biopython, pandas, SciPy or anndata reads it, or is refused with its cause."""

import csv
import warnings
from collections import Counter

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.io
from Bio import SeqIO
from numpy.testing import assert_array_equal
from xopen import xopen

from featstore import FeatstoreError

REFUSED = {
    "formats/geo/GSE99709_series_matrix.txt.gz": "table of values is empty",
    "formats/h5ad/anndata_v0.11.4.h5ad": "no matrix X",
    "formats/motifs/*": "motifs, not samples",
    "formats/*/*.cls": "holds labels",
    "formats/10x_v?/*.tsv*": "neither sequences nor a matrix",
    "formats/r_write_table/Mov10*": "after --labels",
    "formats/r_write_table/gene*": "--genes rows",
    "expression/airway_counts/*raw*": "--genes rows",
    "papers/golub/data*": "--genes rows",
}


def table(path, **options):
    return pd.read_csv(path, float_precision="round_trip", **options)


def classes(public, path):
    """The counts that the list of sources states."""
    with (public / "SOURCES.tsv").open() as file:
        [row] = [row for row in csv.DictReader(file, delimiter="\t") if public / row["path"] == path]
    pairs = (pair.rpartition("=") for pair in row["classes"].split("; "))
    return {name.strip("'"): int(count) for name, _, count in pairs}


def test_fasta_and_fastq(load, public):
    paths = [*public.glob("formats/fast[aq]/*"), *public.glob("sequences/*/*.fa*")]
    assert len(paths) > 40
    for path in paths:
        loaded = load(path)
        with xopen(path, threads=0) as file:
            format = (
                "fastq"
                if "fastq" in path.name
                else "fasta-blast"
                if "blast" in path.name
                else "fasta-pearson"
            )
            records = list(SeqIO.parse(file, format)) if ".bz2" not in path.name else None
        if records is None:  # Unpacking it once is slow enough.
            assert Counter(loaded["label"]) == classes(public, path)
            assert set(map(len, loaded["sequence"])) == {398}
            continue
        u = "T" if loaded.reading.alphabet == "dna" else "U"
        assert loaded["sequence"] == [str(record.seq).upper().replace("U", u) for record in records], path
        assert [id.partition("#")[0] for id in loaded["id"]] == [record.id for record in records], path


def test_sequence_tables(load, public):
    for path in public.glob("sequences/gue*/*"):
        loaded, expected = load(path), table(path, dtype=str)
        assert (loaded["sequence"], loaded["label"]) == (list(expected["sequence"]), list(expected["label"]))
    for path in [*public.glob("papers/*/*.data"), *public.glob("*/*/C_elegans_acc_seq.*")]:
        loaded, expected = (
            load(path),
            table(path, header=None, dtype=str, skiprows=5 * (path.suffix == ".arff")),
        )
        assert loaded["sequence"] == list(expected.iloc[:, -1].str.strip().str.upper()), path
        assert Counter(loaded["label"]) == classes(public, path)
        assert expected.shape[1] == 2 or loaded["id"][0] == expected[1][0].strip()


@pytest.mark.parametrize(
    "pattern, options, expected",
    [
        ("formats/featurecounts/*", {}, lambda p: table(p, sep="\t", comment="#", index_col=0).iloc[:, 5:]),
        ("formats/htseq/Count*", {}, lambda p: table(p, sep="\t", header=None, index_col=0)[:-5]),
        ("formats/htseq/counts*", {}, lambda p: table(p, sep="\t", index_col=0)[:-5]),
        ("formats/gct/[at]*.gct*", {}, lambda p: table(p, sep="\t", skiprows=2, index_col=0).iloc[:, 1:]),
        (
            "formats/gct/mini*",
            {},
            lambda p: table(p, sep="\t", skiprows=8, header=None, index_col=0).iloc[:, 5:],
        ),
        ("formats/geo/*GPL*", {}, lambda p: table(p, sep="\t", comment="!", index_col=0)),
        ("formats/r_write_table/gene*", {"genes": "rows"}, lambda p: table(p, sep="\t")),
        ("formats/excel/*.xlsx", {}, lambda p: pd.read_excel(p, index_col=0, nrows=300)),
        ("expression/tcga*/*", {}, lambda p: table(p, sep="\t", skiprows=[1], index_col=0)),
        ("expression/airway_counts/*raw*", {"genes": "rows"}, lambda p: table(p, index_col=0)),
    ],
)
def test_genes_in_rows(load, public, pattern, options, expected):
    paths = list(public.glob(pattern))
    assert paths
    for path in paths:
        loaded, frame = load(path, **options), expected(path)
        rows = 300 if path.suffix == ".xlsx" else None  # openpyxl is slow.
        assert loaded.genes[:rows] == list(map(str, frame.index))
        assert_array_equal(loaded.values.T[:rows], frame)


def test_golub_from_three_files(load, public):
    paths = sorted(public.glob("papers/golub/data*"))
    loaded = load(*paths, labels=public / "papers/golub/actual.csv")
    expected = pd.concat([table(path, index_col=1).filter(regex=r"^\d+$") for path in paths], axis=1)
    assert (loaded["id"], loaded.genes) == (list(expected.columns), list(expected.index))
    assert_array_equal(loaded.values.T, expected)
    assert loaded["label"] == list(
        table(public / "papers/golub/actual.csv", dtype=str).set_index("patient")["cancer"][loaded["id"]]
    )


@pytest.mark.parametrize(
    "pattern, labels, options, expected",
    [
        ("expression/tcga*/*", None, {}, {"Negative": 235, "Positive": 801}),
        ("formats/gct/all*gct*", "formats/gct/all_aml_test.cls", {}, {"ALL": 21, "AML": 14}),
        ("formats/gct/mini*", "formats/res_cls/C1OE.cls", {}, {"C1OE": 3, "Vector": 3}),
        (
            "*/airway*/*raw*",
            "expression/airway_counts/airway_metadata.csv",
            {"label_column": "dex"},
            {"control": 4, "treated": 4},
        ),
        ("formats/featurecounts/*", None, {"label_pattern": "HBR|UHR"}, {"HBR": 3, "UHR": 3}),
    ],
)
def test_classes(load, public, pattern, labels, options, expected):
    [path] = public.glob(pattern)
    assert Counter(load(path, labels=labels and public / labels, **options)["label"]) == expected


def test_mouse_proteins_in_xls(load, public):
    path = public / "formats/excel/Data_Cortex_Nuclear.xls"
    loaded = load(path)
    assert (loaded.values.shape, np.isnan(loaded.values).sum()) == ((1080, 77), 1396)
    assert Counter(loaded["label"]) == classes(public, path)


def test_arff(load, public):
    paths = list(public.glob("*/*/*.arff.gz"))
    assert len(paths) == 3
    for path in paths:
        loaded = load(path)
        with xopen(path, threads=0) as file:
            rows = [line.strip().split(",")[:-1] for line in file if line.strip() and line[0] not in "@%"]
        assert_array_equal(loaded.values, [[float(cell.replace("?", "nan")) for cell in row] for row in rows])
        assert Counter(loaded["label"]) == classes(public, path)


def test_single_cells(load, public):
    for folder in public.glob("formats/10x_v?"):
        assert_array_equal(load(folder).values.T, scipy.io.mmread(next(folder.glob("matrix*"))).toarray())
    h5, folder = load(next(public.glob("formats/10x_h5/*"))), load(public / "formats/10x_v3")
    assert (h5["id"], h5.genes, h5.values.tolist()) == (folder["id"], folder.genes, folder.values.tolist())
    for path, label in ("*/pbmc*/*", "bulk_labels"), ("*/h5ad/*0.7.8*", "uint8"):
        with warnings.catch_warnings(action="ignore"):
            expected = anndata.read_h5ad(next(public.glob(path)))
        loaded = load(next(public.glob(path)), label_column=label)
        assert (loaded["label"], loaded.genes) == (
            list(map(str, expected.obs[label])),
            list(expected.var_names),
        )
        assert_array_equal(loaded.values, expected.to_df())


@pytest.mark.parametrize("pattern", REFUSED)
def test_refused_with_the_cause(load, public, pattern):
    paths = list(public.glob(pattern))
    assert paths
    for path in paths:
        with pytest.raises(FeatstoreError, match=REFUSED[pattern]):
            load(path)
