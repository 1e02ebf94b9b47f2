import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import featstore as fs
from featstore import FeatstoreError

ROWS = "gene,S1,S2,S3\nTP53,1.5,2,1200\nMYC,4,-5.25,6\n"
COLUMNS = "sample,TP53,MYC\nS1,1.5,4\nS2,2,-5.25\nS3,1200,6\n"
VALUES = [[1.5, 4], [2, -5.25], [1200, 6]]
LABELS = "id,label\nS3,b\nS1,a\nS2,b\n"
EUROPEAN = str.maketrans(",.", ";,")

SAVED = {
    "clean": lambda text: text,
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",", "  "),
    "padded": lambda text: text.replace(",", " , "),
    "decimal commas": lambda text: text.translate(EUROPEAN),
    "grouped": lambda text: text.translate(EUROPEAN).replace("1200", "1.200,0"),
    "quoted": lambda text: '"' + text.replace(",", '","').replace("\n", '"\n"')[:-1],
    "title": lambda text: "Study 4,,\nExported:,today\n\n" + text,
    "comments": lambda text: "# made by a, b, c, d\n" + text + "# the end\n",
    "commented header": lambda text: "#" + text,
    "empty rows": lambda text: text.replace("\n", "\n,,\n\n"),
    "trailing separator": lambda text: text.replace("\n", ",\n"),
    "trailing on rows": lambda text: text.replace("\n", ",\n").replace(",\n", "\n", 1),
    "R, short header": lambda text: text.partition(",")[2],
    "R, empty corner": lambda text: '"",' + text.partition(",")[2],
    "UTF-16": lambda text: text.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
@pytest.mark.parametrize("text, genes", [(ROWS, "rows"), (COLUMNS, "columns")])
def test_matrix_and_labels_however_they_were_saved(load, file, save, text, genes):
    loaded = load(file(save(text)), labels=file(save(LABELS), "labels.txt"))
    assert loaded.samples.to_pydict() == {"id": ["S1", "S2", "S3"], "label": ["a", "b", "b"]}
    assert loaded.reading.features.to_pydict() == {"feature": ["TP53", "MYC"]}
    assert_array_equal(loaded.values, VALUES)
    assert f"Genes are in {genes}" in loaded.summary


def test_encodings(load, file):
    assert load(file(ROWS.replace("MYC", "NF-µB").encode("cp1252")), genes="rows").genes[1] == "NF-µB"
    path = file(ROWS.replace("MYC", "ген").encode("cp1251"))
    assert load(path, genes="rows", encoding="cp1251").genes[1] == "ген"
    with pytest.raises(FeatstoreError, match=r"not utf-8 text.*--encoding"):
        load(path, genes="rows", encoding="utf-8")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_the_first_accent_may_come_late(load, file, encoding):
    text = "gene,a,b\n" + "".join(f"{'g' * 200}{at},1,2\n" for at in range(8000)) + "NF-µB,3,4\n"
    loaded = load(file(text.encode(encoding)), genes="rows")
    assert loaded.genes[-1] == "NF-µB"
    assert ("Windows-1252" in loaded.summary) == (encoding == "cp1252")


def test_orientation_is_never_guessed(load, file):
    with pytest.raises(FeatstoreError, match="--genes rows or --genes columns"):
        load(file(ROWS))
    numbered = file("id,1,2\n1,5,6\n2,7,8\n")
    with pytest.raises(FeatstoreError, match="cannot tell"):
        load(numbered, labels={"1": "a", "2": "b"})


@pytest.mark.parametrize("text", [ROWS, COLUMNS])
def test_known_features_settle_the_orientation(load, file, text):
    assert_array_equal(load(file(text), known_features=["MYC", "TP53"]).values, VALUES)


@pytest.mark.parametrize(
    "text, labels",
    [
        ("id,S1,S2,S3\nER-status,a,b,b\nTP53,1.5,2,1200\nMYC,4,-5.25,6\n", "abb"),
        (ROWS + "class,0,1,1\n", "011"),
        ("TP53,MYC,Class\n1.5,4,a\n2,-5.25,b\n1200,6,b\n", "abb"),
        ("id,label,TP53,MYC\n7,1,1.5,4\n8,0,2,-5.25\n9,1,1200,6\n", "101"),
    ],
)
def test_labels_inside_the_matrix(load, file, text, labels):
    loaded = load(file(text))
    assert (loaded["label"], loaded.genes) == (list(labels), ["TP53", "MYC"])
    assert_array_equal(loaded.values, VALUES)


def test_numbers_that_describe_samples_never_become_genes(load, file):
    path = file("id,label,patient,dose,TP53\nS1,0,4,10,1.5\nS2,1,5,20,2\nS3,1,5,10,3\n")
    loaded = load(path, labels=file(LABELS, "labels.csv"), annotations=["dose"])
    assert (loaded.genes, loaded["label"]) == (["TP53"], ["a", "b", "b"])
    assert (loaded["label_2"], loaded["patient"], loaded["dose"]) == ([0, 1, 1], [4, 5, 5], [10, 20, 10])


def test_rows_that_describe_samples_never_become_genes(load, file):
    loaded = load(file(ROWS + "age,40,51,62\ndose,1,2,3\n"), genes="rows", annotations="dose")
    assert (loaded.genes, loaded["label"], loaded["dose"]) == (["TP53", "MYC"], [None] * 3, [1, 2, 3])


@pytest.mark.parametrize("genes", ["rows", "columns"])
def test_odd_names_stay_text(load, file, genes):
    samples = ["NA", "nan", "1e5", "007", "T", "F"]
    names = ["2310009E13", "dl", "Dl", "id", "label", "AT", "^AC$", "dl", "NA"]
    frame = pd.DataFrame(np.arange(54).reshape(6, 9) + 0.5, samples, names)
    labels = "id,label\n" + "".join(f"{name},{name}\n" for name in samples)
    loaded = load(file((frame.T if genes == "rows" else frame).to_csv()), labels=file(labels, "labels.csv"))
    assert loaded["id"] == loaded["label"] == samples
    assert loaded.genes == [*names[:7], "dl#2", "NA"]
    assert_array_equal(loaded.values, frame)
    assert "'dl#2'" in loaded.summary


def test_missing_words(load, file):
    loaded = load(file("id,a,b,c,d,e,f,g\nx,NA,NaN,null,?,#N/A,,1\ny,1,2,3,4,5,6,7\n"), genes="columns")
    assert np.isnan(loaded.values).tolist() == [[True] * 6 + [False], [False] * 7]
    assert "6 missing values" in loaded.summary


@pytest.mark.parametrize("genes", ["rows", "columns"])
def test_values_are_exact_across_blocks_and_scratch_files(load, file, small_chunks, genes):
    values = np.random.default_rng(0).normal(size=(40, 30))
    values[:20] = 0
    frame = pd.DataFrame(values).add_prefix("g").rename(index="s{}".format)
    with fs.using(memory_limit=20_000):
        loaded = load(
            file((frame.T if genes == "rows" else frame).to_csv().replace("0.0,", "0,")), genes=genes
        )
    assert len(loaded.batches) > 1
    assert loaded["id"] == list(frame.index)
    assert_array_equal(loaded.values, values)


@pytest.mark.parametrize(
    "row, message",
    [
        ("X,1,high,3", r"line 4, column 3 \('S2'\): 'high' is no finite number"),
        ("X,1,2,-Inf", "line 4, column 4"),
        ("X,1,2", "line 4: expected 4 fields but found 3"),
        ("X,1,2,3,4", "line 4: expected 4 fields but found 5"),
        ('"X,1,2,3\nY,1,2,3', "line 4: a quote opens"),
    ],
)
def test_bad_rows_are_refused_with_their_line(load, file, row, message):
    with pytest.raises(FeatstoreError, match=message):
        load(file(ROWS + row + "\n"), genes="rows")


def test_a_labelled_sample_of_words_is_not_passed_over(load, file):
    with pytest.raises(FeatstoreError, match=r"line 2, column 3 \('S2'\)"):
        load(file("gene,S1,S2,S3\nA,1,failed,2\nB,3,failed,4\n"), labels=file(LABELS, "labels.csv"))


@pytest.mark.parametrize("text", ["gene\ta\tb\nX\t1,234\t5\n", "gene;a;b\nX;1.234;5\nY;6;7\n"])
def test_a_number_that_reads_two_ways_is_refused(load, file, text):
    with pytest.raises(FeatstoreError, match=r"line 2: '1.234' .* --decimal"):
        load(file(text), genes="rows")
    read = {load(file(text), genes="rows", decimal=mark).values[0, 0] for mark in ".,"}
    assert read == {1.234, 1234}


def test_descriptions_and_calls_are_no_samples_and_files_join(load, file):
    first = file(
        "Description,Accession,Entrez_Gene_Id,1,call,2,call\nkinase,A,71,5,P,6,A\nkinase,B,72,7,A,8,M\n",
        "a.csv",
    )
    second = file("Description,Accession,3,call\nkinase,B,10,A\nkinase,A,9,P\n", "b.csv")
    loaded = load(first, second, labels=file("patient,cancer\n3,AML\n2,ALL\n1,ALL\n", "labels.csv"))
    assert loaded.reading.features.to_pydict() == {
        "feature": ["A", "B"],
        "Description": ["kinase"] * 2,
        "Entrez_Gene_Id": [71, 72],
    }
    assert (loaded["id"], loaded["label"]) == (["1", "2", "3"], ["ALL", "ALL", "AML"])
    assert_array_equal(loaded.values, [[5, 7], [6, 8], [9, 10]])
    assert "between the samples: 'call'" in loaded.summary
    with pytest.raises(FeatstoreError, match="only one of them has 'C'"):
        load(first, file("Accession,3\nA,1\nB,2\nC,3\n", "c.csv"), genes="rows")


@pytest.mark.parametrize(
    "text, labels, genes",
    [
        ("probe set 1,39,40,12\nA,1,2,3\nB,4,5,6\n", "39,x\n40,y\n12,y\n", ["A", "B"]),
        ("what,ann,bob,cy\n007,1,2,3\n1e5,4,5,6\n", "ann,x\nbob,y\ncy,y\n", ["007", "1e5"]),
        ("word,ann,bob,cy\nACGT,1,2,3\nGATA,4,5,6\n", "who,what\nann,x\nbob,y\ncy,y\n", ["ACGT", "GATA"]),
    ],
)
def test_labels_show_the_header(load, file, text, labels, genes):
    loaded = load(file(text), labels=file(labels, "labels.csv"))
    assert (loaded["label"], loaded.genes) == (["x", "y", "y"], genes)
    assert "no sample" not in loaded.summary


def test_row_numbers_are_no_ids(load, file):
    loaded = load(file('"","gene","S1","S2"\n"1","TP53",1,2\n"2","MYC",3,4\n'), genes="rows")
    assert (loaded.genes, loaded["id"]) == (["TP53", "MYC"], ["S1", "S2"])


def test_a_matrix_with_no_header_loses_no_row(load, file):
    loaded = load(file("TP53,15,2,12\nMYC,4,5,6\n"), genes="rows")
    assert loaded.genes == ["TP53", "MYC"]
    assert "no header" in loaded.summary
    assert load(file("TP53,15,2,12\nMYC,4,5,6\n"), genes="rows", header=True)["id"] == ["15", "2", "12"]


def test_unmatched_ids_are_reported(load, file):
    loaded = load(file(ROWS), labels=file("S9,tumor\nS3,tumor \nS1, normal\n", "labels.csv"))
    assert loaded["label"] == ["normal", None, "tumor"]
    assert "such as 'S2'" in loaded.summary and "with no sample: 'S9'" in loaded.summary


@pytest.mark.parametrize(
    "labels, options, message",
    [
        ("id,label\nX1,a\nX2,b\n", {}, r"no id of the labels \('X1', 'X2'\)"),
        ("id,label\nX1,a\nX2,b\n", {"genes": "rows"}, r"none of its ids \('X1', 'X2'\)"),
        ("label\na\nb\nb\n", {}, "found one column"),
        ("id,label\nS1,a\nS1,b\n", {}, "'S1' has two rows"),
        ("id,label\nS1,Tumor\nS2,tumor\n", {}, "'Tumor', 'tumor' differ only in case"),
        ("id,dex,cell\nS1,a,x\nS2,b,x\n", {}, "among 'dex', 'cell' with --label-column"),
    ],
)
def test_bad_labels(load, file, labels, options, message):
    with pytest.raises(FeatstoreError, match=message):
        load(file(ROWS), labels=file(labels, "labels.csv"), **options)


def test_other_columns_of_the_labels_are_annotations(load, file):
    labels = file("dex,run,age\nyes,S2,40\nno,S1,51\nno,S3,\n", "labels.csv")
    assert load(file(ROWS), labels=labels, label_column="dex").samples.to_pydict() == {
        "id": ["S1", "S2", "S3"],
        "label": ["no", "yes", "no"],
        "age": [51, 40, None],
    }


def test_feature_annotations(load, file):
    loaded = load(
        file(ROWS), genes="rows", feature_annotations=file("probe\tsymbol\nMYC\tc-Myc\nX\ty\n", "genes.tsv")
    )
    assert loaded.reading.features["symbol"].to_pylist() == [None, "c-Myc"]
    with pytest.raises(FeatstoreError, match="is a gene's"):
        load(file(ROWS), genes="rows", feature_annotations={"X": "y"})


def test_featurecounts(load, file):
    text = "# Program:featureCounts\nGeneid\tChr\tStart\tEnd\tStrand\tLength\t"
    text += "/r/a/x.bam\t/r/b/x.bam\t/r/c.sorted.bam\n"
    loaded = load(file(text + "TP53\t1\t5\t50\t+\t45\t3\t4\t5\n"), labels={"a_x": 0, "b_x": 1, "c": 1})
    assert (loaded["id"], loaded.values.tolist()) == (["a_x", "b_x", "c"], [[3], [4], [5]])
    assert "'/r/a/x.bam' is 'a_x'" in loaded.summary


def test_htseq_files_make_one_batch(load, file):
    first = file("TP53\t5\nMYC\t0\n__no_feature\t90\n", "liver/counts.txt")
    second = file("feature\tcount\nMYC\t7\nTP53\t6\n__no_feature\t80\n", "lung/counts.txt")
    loaded = load(f"a={first}", f"b={second}")
    assert (loaded["id"], loaded.genes) == (["liver_counts", "lung_counts"], ["TP53", "MYC"])
    assert (loaded.values.tolist(), len(loaded.batches)) == ([[5, 0], [6, 7]], 1)


def test_excel(load, tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "book.xlsx"
    book.active.append(["See the next sheet."])
    sheet = book.create_sheet("data")
    for row in (
        [],
        ["My study"],
        ["id", "class", "TP53"],
        ["007", 1, 0.123456789012345],
        [8, 0, "#N/A"],
        [9, 1, 1e-12],
    ):
        sheet.append(row)
    book.save(path)
    loaded = load(path)
    assert (loaded["id"], loaded["label"]) == (["007", "8", "9"], ["1", "0", "1"])
    assert_array_equal(loaded.values, [[0.123456789012345], [np.nan], [1e-12]])
    book.copy_worksheet(sheet)["C5"] = "#DIV/0!"
    book.save(path)
    with pytest.raises(FeatstoreError, match="--sheet"):
        load(path)
    with pytest.raises(FeatstoreError, match=r"line 5, column 3.*#DIV/0!"):
        load(path, sheet="data Copy")
    assert load(path, sheet="data", labels=path, labels_sheet="data Copy")["label"] == ["1", "0", "1"]


def test_limits(load, file, monkeypatch):
    monkeypatch.setattr("featstore.read.matrices.MOST_FEATURES", 1)
    with pytest.raises(FeatstoreError, match="may have 1 features"):
        load(file(ROWS), genes="rows")
    monkeypatch.setattr("featstore.read.matrix_table.MOST_CELLS", 5)
    with pytest.raises(FeatstoreError, match=r"may have 5 values.*h5ad"):
        load(file(ROWS), genes="rows")


def test_a_matrix_and_sequences_do_not_mix(load, file):
    with pytest.raises(FeatstoreError, match="two datasets"):
        load(file(ROWS), file(">a\nAC\n", "a.fa"), genes="rows")


def test_a_table_without_the_models_genes_is_told_so(load, file):
    with pytest.raises(FeatstoreError, match=r"training data's genes \('BRCA1'\)"):
        load(file(ROWS), known_features=["BRCA1"])
