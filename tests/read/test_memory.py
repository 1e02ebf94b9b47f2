"""Objects in memory, and Parquet, whose columns have types as theirs do."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from Bio.Seq import Seq
from Bio.SeqRecord import SeqRecord
from numpy.testing import assert_array_equal

from featstore import FeatstoreError

X = np.array([[0.1, 0], [np.nan, 2], [0, 3]], np.float32)
IDS, GENES, LABELS = ["a", "b", "c"], ["dl", "Dl"], ["x", "y", "x"]
FRAME = pd.DataFrame(X, IDS, GENES)
COLUMNS = {"id": IDS, "dl": X[:, 0], "Dl": X[:, 1]}


def check(loaded):
    assert (loaded["id"], loaded["label"], loaded.genes) == (IDS, LABELS, GENES)
    assert_array_equal(loaded.values, X)


@pytest.mark.parametrize(
    "data",
    [
        FRAME,
        FRAME.T,
        pd.DataFrame(COLUMNS),
        pl.DataFrame(COLUMNS),
        pl.LazyFrame(COLUMNS),
        pa.table(COLUMNS),
        COLUMNS,
        FRAME.astype(pd.SparseDtype(np.float32, 0)),
    ],
)
def test_frames(load, data):
    check(load(data, labels={"c": "x", "a": "x", "b": "y"}))


@pytest.mark.parametrize("form", [np.array, np.ndarray.tolist, sp.csr_matrix, sp.coo_array])
def test_arrays(load, form):
    check(load(form(X), ids=IDS, feature_names=GENES, labels=LABELS))
    check(load(form(X.T), ids=IDS, feature_names=GENES, labels=LABELS, genes="rows"))


@pytest.mark.parametrize(
    "labels",
    [
        LABELS,
        np.array(LABELS),
        pl.Series(LABELS),
        pa.array(LABELS),
        pd.Series(LABELS),
        pd.Categorical(LABELS),
        pd.Series(["y", "x", "x"], ["b", "c", "a"]),
        pd.Series(["y", "x", "x", "y"], ["b", "c", "a", "d"]),
        pd.DataFrame({"label": ["y", "x", "x"]}, ["b", "c", "a"]),
        pl.DataFrame({"sample": ["b", "c", "a"], "kind": ["y", "x", "x"]}),
    ],
)
def test_forms_of_labels(load, labels):
    check(load(FRAME, labels=labels))


def test_a_series_follows_a_shuffled_frame(load):
    frame = pd.DataFrame({"id": ["1", "2", "0"], "gene": [1.0, 2.0, 3.0]})
    labels = pd.Series(["one", "two", "zero"])
    for series in labels, labels[[2, 0, 1]]:
        loaded = load(frame.loc[[2, 0, 1]], labels=series)
        assert dict(zip(loaded["id"], loaded["label"], strict=True)) == {"1": "one", "2": "two", "0": "zero"}


def test_names_are_made_up_and_types_kept(load):
    loaded = load(np.eye(2, dtype=np.int16), labels=[0, 1])
    assert (loaded["id"], loaded["label"], loaded.genes) == (["1", "2"], ["0", "1"], ["feature1", "feature2"])
    assert loaded.values.dtype == np.int16
    assert load(pd.DataFrame(np.eye(2))).genes == ["0", "1"]


def test_categories_and_codes_are_no_genes(load):
    frame = pd.DataFrame({"TP53": [1.5, 2], "run": pd.Categorical([1, 2]), "plate": ["01", "02"]})
    loaded = load(frame, labels=[1, np.nan])
    assert (loaded.genes, loaded["run"], loaded["plate"], loaded["label"]) == (
        ["TP53"],
        [1, 2],
        ["01", "02"],
        ["1", None],
    )


def test_a_sparse_matrix_is_not_changed(load):
    matrix = sp.csr_array(([1.0, 2.0, 0.0], [1, 1, 0], [0, 3]), (1, 2))
    assert load(matrix).batches[0].values.data.tolist() == [3]
    assert matrix.data.tolist() == [1, 2, 0]


@pytest.mark.parametrize(
    "data, options, message",
    [
        (X, {"labels": ["x", "y"]}, "2 labels for 3 samples"),
        (X, {"labels": list("wxyz")}, "4 labels for 3 samples"),
        (X, {"labels": {0: "x", 1: "y", 2: "x"}}, "the data has no ids"),
        (X, {"labels": X}, "one value for each sample"),
        (X, {"feature_names": ["a"]}, "1 feature_names, where 2"),
        (FRAME, {"ids": IDS}, "its own names"),
        (np.array([[1, np.inf]]), {}, "'feature2' in '1' is infinite"),
        (sp.csr_array([[1, -np.inf]]), {}, "'feature2' in '1' is infinite"),
        (np.zeros((2, 2, 2)), {}, "two dimensions"),
        (np.zeros((2, 2), complex), {}, "not real numbers"),
        (pd.DataFrame({"a": [1, 2, 3], "b": [1.5, "high", 2]}), {}, "row 2, column 2"),
        (FRAME[:0], {}, "no rows"),
        ([], {}, "no samples"),
        (["AC", None], {}, "missing"),
        (7, {}, "cannot be read"),
        (None, {}, "None"),
    ],
)
def test_refusals(load, data, options, message):
    with pytest.raises(FeatstoreError, match=message):
        load(data, **options)


@pytest.mark.parametrize(
    "data",
    [
        {"a": "ACGT", "b": "GG"},
        pd.Series(["ACGT", "GG"], ["a", "b"]),
        pl.DataFrame({"id": ["a", "b"], "sequence": ["ACGT", "GG"]}),
        (SeqRecord(Seq(text), name) for name, text in [("a", "ACGT"), ("b", "GG")]),
    ],
)
def test_named_sequences(load, data):
    loaded = load(data, labels=[1, 0])
    assert loaded.samples.to_pydict() == {"id": ["a", "b"], "label": ["1", "0"], "sequence": ["ACGT", "GG"]}


@pytest.mark.parametrize("form", [list, np.array, pl.Series, pa.array, pd.Series])
def test_lists_of_sequences(load, form):
    loaded = load(("pos", form(["ACGT", "GG"])), ("neg", form(["TT"])))
    assert (loaded["label"], loaded["sequence"]) == (["pos", "pos", "neg"], ["ACGT", "GG", "TT"])


def test_a_query_result_keeps_its_types(load):
    table = pl.DataFrame(
        {"id": [7, 8], "label": [True, False], "gc": [0.5, None], "tags": [[1], []], "sequence": ["A", "C"]}
    )
    assert load(table).samples.to_pydict() == table.cast({"id": str, "label": str}).to_dict(as_series=False)


@pytest.mark.parametrize("frame", [FRAME, FRAME.T, FRAME.rename_axis("tube")])
def test_parquet_with_a_pandas_index(load, tmp_path, frame):
    (folder := tmp_path / "label=z").mkdir()
    frame.to_parquet(folder / "x[1].parquet")
    check(load(folder / "x[1].parquet", labels=dict(zip(IDS, LABELS, strict=True))))
