import numpy as np
import pytest
from sklearn.feature_selection import SelectFromModel
from sklearn.tree import DecisionTreeClassifier

import featstore as fs


@pytest.fixture
def paired(store):
    """A matrix and sequences of six samples, in which an id's first letter is its patient."""
    about = {"ids": ["a1", "a2", "b1", "b2", "c1", "c2"], "labels": ["x", "y"] * 3, "groups": "id[1]"}
    store.load("m", np.arange(18.0).reshape(6, 3), feature_names=["u", "v", "w"], **about)
    store.load("s", ["ACGT", "AAGT"] * 3, **about)
    return store


def test_a_dataset_by_sql_records_only_what_it_reads(promoters, colon):
    query = "SELECT id, gc_content(sequence) > 0.45 AS label, sequence, 1 AS colon FROM promoters"
    derived = promoters.load("rich", sql=query)
    assert derived.stored.inputs == ["promoters@1"]
    assert derived.details["classes"].keys() == {"false", "true"}


def test_sql_can_take_some_samples_or_some_genes_of_a_matrix(colon):
    whole = colon["colon"].to_polars()
    some = colon.load("some", sql="FROM colon WHERE label = 'normal'")
    assert some.to_polars().equals(whole.filter(label="normal"))
    two = colon.load("two", sql="FROM long.colon WHERE feature IN ('Hsa.3004', 'Hsa.13491') ORDER BY id")
    assert two.to_polars().equals(whole[two.to_polars().columns])
    assert two.details["features"] == 2


@pytest.mark.parametrize("query", ["FROM genes", "FROM long.colon SEMI JOIN meta.features USING (feature)"])
def test_columns_chosen_with_the_labels_cannot_be_scored_through_sql(colon, query):
    colon.materialize("genes", "colon", select="infogain:n=5")
    colon.load("chosen", sql=query)
    with pytest.raises(fs.FeatstoreError, match="inflated"):
        colon.evaluate("chosen")


def test_no_further_table_hides_that_labels_chose_the_columns(colon):
    colon.materialize("genes", "colon", select=SelectFromModel(DecisionTreeClassifier()))
    colon.materialize("scaled", colon.load("chosen", sql="FROM genes"), prepare="rank")
    with pytest.raises(fs.FeatstoreError, match="genes@1, which saw the labels"):
        colon.evaluate(colon.load("again", sql="FROM scaled"))


@pytest.mark.parametrize(
    ("query", "features"),
    [
        ("SELECT id, label, sequence FROM s", None),
        ("SELECT id AS ID, label AS Label FROM m", 3),
        ("FROM long.m WHERE feature = 'u' ORDER BY id", 1),
        ("PIVOT (FROM long.m WHERE feature < 'w') ON feature USING first(value) ORDER BY id", 2),
        ("FROM t", 4),
    ],
)
def test_groups_survive_a_query_that_leaves_them_out(paired, query, features):
    paired.materialize("t", "s", "kgrams:k=1")
    derived = paired.load("d", sql=query)
    assert derived.groups().tolist() == [0, 0, 1, 1, 2, 2]
    assert (derived.details["features"], derived.labels.tolist()) == (features, ["x", "y"] * 3)


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT label, sequence FROM s", "query loses that"),
        ("SELECT NULL AS id, 'g' AS feature, 1 AS value", "id is NULL"),
        ("SELECT 'a' AS id, 'g' AS feature, 'high' AS value", "must be a number"),
        ("SELECT id, label, feature, 1 / (value - 1) AS value FROM long.m", "infinite"),
        ("SELECT id, if(id = 'a1', 'X', label) AS label FROM m", "differ only in case"),
        ("SELECT id, INTERVAL 1 DAY AS age FROM m", "Cast it"),
    ],
)
def test_a_faulty_query_gets_a_message(paired, query, message):
    with pytest.raises(fs.FeatstoreError, match=message):
        paired.load("d", sql=query)


def test_names_that_are_defined_by_each_other_have_a_lineage(store):
    store.load("a", ["ACGT"])
    store.load("b", sql="FROM a")
    assert store.load("a", sql="FROM b").show()["inputs"][0].startswith("b@1")
    assert not any(row["stale"] for row in store.ls())


def test_a_fixed_split_that_parts_a_group_says_so(paired):
    paired.load("train", sql="FROM s WHERE id < 'c2'")
    paired.load("test", sql="FROM s WHERE id > 'b2'")
    notes = paired.evaluate("train", "kgrams:k=1", test="test").notes
    assert notes[-1].startswith("2 of the 2 test samples share their s_group")
