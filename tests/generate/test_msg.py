import re

import numpy as np
import polars as pl
import pytest
from generate import naive
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from featstore import MSG, FeatstoreError
from featstore.core.alphabets import PROTEIN
from featstore.core.queries import query

EXAMPLE = ["ACCAG", "ACTAG", "CACTG", "GCTAA"], [1, 1, 0, 0]
TABLE_4 = {
    "AT[AT]": -0.37, "CCC[AG]": -0.41, "T[AT]TA": -0.61, "[AC]AAA": -0.58, "AAA[ACGT]T": -0.50,
    "TA[ACGT]AA": -0.58, "CT[ACGT]TT": -0.41, "AT[ACG]AT": -0.51, "ATA[ACGT]T": -0.53, "TTA[ACT]A": -0.44,
    "AATT[ACGT]": -0.51, "A[ACGT]AAT": -0.56, "AAA[ACGT]C": -0.44, "C[ACGT]GGT": 0.42, "TGAG[AG]": 0.43,
}  # fmt: skip
TABLE_6 = "GT[AG]A GGT[AG] [AGT]GGTA GTA[AG]G GTG[AC]G GT[AG]AG GGT[AG]A AGGT[AG] [CT]AG T[CT]TC TC[CT]T"


def test_the_worked_example():
    described = MSG((3, 4)).fit(*EXAMPLE).describe()
    names = "ACC ACT CAC CCA CTA CTG GCT TAA [CT]AG ACTG AC[CT]A CACT CTAA C[CT]AG GCTA"
    assert described["feature"].to_list() == names.split()
    assert described.row(10) == ("AC[CT]A", 4, 1, 0, ["ACCA", "ACTA"])
    alone = MSG(4).fit(["ACCAG", "TTTTT", "CACTG", "GCTAA"], EXAMPLE[1]).describe()
    assert alone.filter(feature="ACCA")["gini"].item() == pytest.approx(1 / 3)


def test_the_papers_promoter_features(promoters):
    sequences, labels = promoters
    fitted = MSG((1, 5)).fit(sequences, labels)
    columns = dict(zip(fitted.get_feature_names_out(), fitted.transform(sequences).toarray().T, strict=True))
    assert TABLE_4.keys() - columns.keys() == {"AT[AT]", "ATA[ACGT]T"}
    for name, correlation in TABLE_4.items():
        present = columns.get(name, [bool(re.search(name, sequence)) for sequence in sequences])
        assert np.corrcoef(present, labels != "promoter")[0, 1] == pytest.approx(correlation, abs=0.005)


def test_the_papers_splice_features(splice):
    assert set(TABLE_6.split()) - set(MSG((1, 5)).fit(*splice).get_feature_names_out()) == {"[CT]AG"}


def test_separating_by_count_favours_the_largest_class(splice):
    shares = {
        separation: (MSG(5, separation=separation).fit(*splice).describe()["category"] == "N").mean()
        for separation in ("fraction", "count")
    }
    assert shares["count"] > 0.8 and shares["fraction"] < 0.5


@st.composite
def cases(draw):
    alphabet, letters, used = draw(
        st.sampled_from([("dna", "ACGT", "AACCGGTTN"), ("protein", PROTEIN.letters, "AACDKLWYX")])
    )
    pool = draw(st.lists(st.text(used, max_size=9), min_size=4, max_size=16))
    sequences = pool + draw(st.lists(st.sampled_from(pool), max_size=4))
    classes = st.sampled_from("abcd"[: draw(st.integers(2, 4))])
    labels = draw(st.lists(classes, min_size=len(sequences), max_size=len(sequences)))
    options = {
        "k": draw(st.sampled_from([(1, 3), (2, 2), (2, 4)])),
        "separation": draw(st.sampled_from(["fraction", "count"])),
        "min_count": draw(st.sampled_from([1, 1, 2])),
        "both_strands": alphabet == "dna" and draw(st.booleans()),
    }
    return alphabet, letters, sequences, labels, options


def check_against_naive(alphabet, letters, sequences, labels, options):
    expected = naive.msg(sequences, labels, letters, **options)
    if options.get("both_strands"):
        reverse = {name: naive.reverse_complement(name) for name in expected}
        reverse = {name: re.sub(r"\[(\w+)]", lambda m: naive.symbol(m[1]), r) for name, r in reverse.items()}
        used = {k for name in expected if "[" in name for k in naive.spelled_out(name)}
        expected = {
            "|".join(sorted({name, reverse[name]})): found
            for name, found in expected.items()
            if reverse[name] not in used
        }
    if not expected:
        with pytest.raises(FeatstoreError, match="Lower"):
            MSG(alphabet=alphabet, **options).fit(sequences, labels)
        return
    fitted = MSG(alphabet=alphabet, **options).fit(sequences, labels)
    described, columns = fitted.describe(), fitted.transform(sequences).toarray().T
    assert sorted(described["feature"]) == sorted(expected)
    for (name, _, category, gini, _), column in zip(described.rows(), columns, strict=True):
        assert (set(np.flatnonzero(column)), category) == expected[name]
        assert gini == pytest.approx(float(naive.gini(expected[name][0], labels)))


@settings(max_examples=80)
@given(cases())
def test_equals_the_naive_exact_version(case):
    assume(len(set(case[3])) > 1)
    check_against_naive(*case)


@pytest.mark.parametrize("rare", [0, 1], ids=["wide rows", "one-word rows"])
@pytest.mark.parametrize(("alphabet", "letters", "k"), [("dna", "ACGT", 3), ("protein", "ACDEFGH", 2)])
def test_equals_the_naive_version_past_one_word(monkeypatch, rare, alphabet, letters, k):
    monkeypatch.setattr("featstore.generate.index._RARE", rare)
    sequences = naive.random_sequences(250, 12, letters)
    labels = np.random.default_rng(0).choice(3, 250, p=[0.6, 0.3, 0.1]).tolist()
    check_against_naive(alphabet, letters, sequences, labels, {"k": (k, k)})


def test_rounding_does_not_decide_a_join():
    """Among two billion sequences, these Gini indices are the same float."""
    half = 10**9
    present = np.array([[half // 2 + 1, half // 2], [half // 2, half // 2]], np.int32)
    counted = pl.DataFrame({"present": present, "absent": half - present})
    better, worse = pl.DataFrame(query("msg/gini", counted=counted.to_arrow())).to_dicts()
    candidates = pl.DataFrame({"wider": [better, worse, better], "current": [worse, better, better]})
    taken = query("msg/join", candidates=candidates.with_columns(newcomer="current").to_arrow())
    assert taken["taken"].to_pylist() == [True, False, False]


def planted(n, length, choices, seed):
    rng = np.random.default_rng(seed)
    letters = rng.choice(list("ACGT"), (n, length))
    for row in range(0, n, 2):
        start = rng.integers(length - len(choices))
        letters[row, start : start + len(choices)] = [rng.choice(list(choice)) for choice in choices]
    return ["".join(row) for row in letters], np.arange(n) % 2 == 0


@pytest.mark.parametrize(
    ("motif", "options"),
    [
        ("TGA[CG]TCAT[CT]A", {"mutations": 2}),
        ("TGA[CG]TCAT[CT]A", {"mutations": 2, "min_count": 5, "both_strands": True}),
        ("[AT]GA[CG]TCAT[CT]A", {"mutations": 3, "min_count": 5}),
    ],
)
def test_a_planted_motif_with_several_mutations_is_best(motif, options):
    sequences, labels = planted(600, 40, [a or b for a, b in re.findall(r"\[(\w+)]|(\w)", motif)], seed=1)
    described = MSG(10, **options).fit(sequences, labels).describe()
    best = described.sort("gini", pl.col("kgrams").list.len())["feature"][0]
    assert motif in best.split("|")


@pytest.mark.parametrize(
    ("letters", "options"),
    [
        ("ACGT", {"k": (3, 5), "mutations": 3, "min_count": 3, "seeds": 10}),
        ("ACGT", {"k": (4, 5), "mutations": 2, "both_strands": True}),
        (PROTEIN.letters, {"k": 3, "mutations": 2, "reduce": "dayhoff6", "seeds": 10}),
    ],
)
def test_further_mutations_add_features_whose_names_are_their_meaning(letters, options):
    train, new = naive.random_sequences(40, 30, letters), naive.random_sequences(20, 60, letters, seed=1)
    labels = [i % 2 for i in range(40)]
    fitted = MSG(**options).fit(train, labels)
    names = fitted.get_feature_names_out().tolist()
    assert set(MSG(**{**options, "mutations": 1}).fit(train, labels).get_feature_names_out()) < set(names)
    expected = np.array(
        [[bool(name.search(text)) for text in train + new] for name in map(re.compile, names)]
    )
    assert (expected == fitted.transform(train + new).toarray().T).all()
    ginis = [float(naive.gini(set(np.flatnonzero(column[:40])), labels)) for column in expected]
    assert fitted.gini_ == pytest.approx(ginis)


def test_further_mutations_with_nothing_to_join():
    fitted = MSG(2, mutations=3).fit(["AA", "CC"], [0, 1])
    assert fitted.get_feature_names_out().tolist() == ["AA", "CC"]


def test_too_many_pairs_are_refused_naming_min_count(monkeypatch, promoters):
    monkeypatch.setattr("featstore.generate.joins.MOST_PAIRS", 1000)
    with pytest.raises(FeatstoreError, match=r"more than 1,000 candidate pairs.*min_count"):
        MSG(6).fit(*promoters)
    assert len(MSG(6, min_count=6).fit(*promoters).describe())


@pytest.mark.parametrize(
    ("options", "labels", "message"),
    [
        ({}, None, "requires y"),
        ({}, [0, 1], "4 sequences but 2 labels"),
        ({}, ["a"] * 4, "two classes"),
        ({}, ["a", None, "b", "b"], "1 of the labels are missing"),
        ({}, [0, 1, np.nan, 1], "1 of the labels are missing"),
        ({"separation": "counts"}, EXAMPLE[1], "Did you mean 'count'"),
        ({"mutations": 0}, EXAMPLE[1], "at least 1"),
        ({"seeds": 10**6}, EXAMPLE[1], "limit of 10,000"),
    ],
)
def test_bad_input_is_refused(options, labels, message):
    with pytest.raises(FeatstoreError, match=message):
        MSG(**options).fit(EXAMPLE[0], labels)
