import re
from collections import Counter

import numpy as np
import pytest
from generate import naive
from generate.naive import random_sequences
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer

from featstore import FeatstoreError, GappedPairs, KGrams, Positions
from featstore.core.alphabets import PROTEIN


def as_dicts(generator, sequences):
    names = [naive.strandless(name) for name in generator.get_feature_names_out()]
    matrix = generator.transform(sequences)
    assert matrix.has_canonical_format and len(set(names)) == len(names)
    return [{names[i]: row[i] for i in np.flatnonzero(row)} for row in matrix.toarray()]


@pytest.mark.parametrize(
    ("letters", "k"),
    [("ACGT", (1, 6)), ("ACGT", (12, 12)), ("ACGT", (28, 30)), (PROTEIN.letters, (1, 3)), ("EFIL", (7, 12))],
)
@pytest.mark.parametrize("value", ["presence", "count"])
def test_equals_count_vectorizer(letters, k, value):
    train, new = random_sequences(300, 120, letters), random_sequences(30, 120, letters, seed=1)
    peer = CountVectorizer(analyzer="char", ngram_range=k, lowercase=False, binary=value == "presence")
    ours = KGrams(k, value=value).fit(train)
    names = ours.get_feature_names_out().tolist()
    assert names == sorted(peer.fit(train).vocabulary_, key=lambda name: (len(name), name))
    expected = peer.transform(train + new)[:, [peer.vocabulary_[name] for name in names]]
    assert (ours.transform(train + new) != expected).nnz == 0


@st.composite
def cases(draw):
    def span(low, high):
        return tuple(sorted(draw(st.tuples(st.integers(low, high), st.integers(low, high)))))

    alphabet = draw(st.sampled_from(["dna", "dna", "protein", "01"]))
    letters, used, groups = {
        "dna": ("ACGT", "AACCGGTTN", "AG/CT"),
        "protein": (PROTEIN.letters, "AIKLRYX*", "IL/KR"),
        "01": ("01", "00112", None),
    }[alphabet]
    options = {"k": span(1, 4), "gaps": span(0, 2), "bin": draw(st.sampled_from([None, 1, 3]))}
    options["anchor"] = draw(st.sampled_from(["start", "center", "end"])) if options["bin"] else "start"
    options["value"] = draw(st.sampled_from(["presence", "count", "frequency"]))
    options["both_strands"] = alphabet == "dna" and draw(st.booleans())
    options["reduce"] = None if options["both_strands"] else draw(st.sampled_from([None, groups]))
    train = draw(st.lists(st.text(used, max_size=14), min_size=2, max_size=6))
    new = draw(st.lists(st.text(used, max_size=25), max_size=3))
    return alphabet, letters, options, draw(st.integers(1, 2)), train, new


@settings(max_examples=200)
@given(cases())
def test_every_option_equals_the_naive_version(case):
    alphabet, letters, options, min_count, train, new = case
    expected = [naive.kgrams(sequence, letters, **options) for sequence in train + new]
    seen = Counter(name for row in expected[: len(train)] for name in row)
    vocabulary = {name for name, n in seen.items() if n >= min_count}
    assume(vocabulary)
    fitted = KGrams(alphabet=alphabet, min_count=min_count, **options).fit(train)
    assert len(fitted.get_feature_names_out()) == len(vocabulary)
    assert as_dicts(fitted, train + new) == [
        pytest.approx({name: n for name, n in row.items() if name in vocabulary}) for row in expected
    ]


@pytest.mark.parametrize("options", [{"gaps": (0, 1), "both_strands": True}, {"bin": 999, "anchor": "end"}])
def test_a_sequence_longer_than_a_chunk(options):
    sequences = ["ACG", *random_sequences(1, 40_000, "AACCGGTTN"), "", "TTGA"]
    options = {"k": (1, 3), "value": "frequency", **options}
    expected = [pytest.approx(naive.kgrams(sequence, "ACGT", **options)) for sequence in sequences]
    assert as_dicts(KGrams(**options).fit(sequences), sequences) == expected


def test_case_is_ignored_and_u_is_t():
    fitted = KGrams(2, value="count").fit(["ACGT"])
    assert fitted.transform(["acgu", "ACGU", "A", "", "ANGT"]).toarray().tolist() == [
        [1, 1, 1],
        [1, 1, 1],
        [0, 0, 0],
        [0, 0, 0],
        [0, 0, 1],
    ]


@pytest.mark.parametrize(
    ("generator", "sequence", "names"),
    [
        (GappedPairs(), "ACGT", "AC CG GT A.G C.T A..T"),
        (Positions(), "GAT", "G@1 A@2 T@3"),
        (Positions("end"), "GAT", "G@end-3 A@end-2 T@end-1"),
        (Positions("center"), "GAT", "G@center-1 A@center+0 T@center+1"),
        (KGrams(3, bin=2), "TATAA", "ATA@1..2 TAT@1..2 TAA@3..4"),
        (KGrams(2, both_strands=True), "TTA", "AA|TT TA"),
        (KGrams(2, reduce="murphy10"), "LCKE", "C[KR] [ILMV]C [KR][DENQ]"),
        (KGrams(2, alphabet="+-"), "+-", r"\+\-"),
    ],
)
def test_names(generator, sequence, names):
    assert generator.fit([sequence]).get_feature_names_out().tolist() == names.split()


@pytest.mark.parametrize(
    ("generator", "letters"),
    [
        (KGrams((2, 4), gaps=(0, 2), both_strands=True), "ACGT"),
        (KGrams(3, reduce="dayhoff6"), PROTEIN.letters),
        (GappedPairs((0, 20)), PROTEIN.letters),
    ],
)
def test_names_are_regular_expressions(generator, letters):
    sequences = random_sequences(5, 30, letters)
    matrix = generator.fit_transform(sequences).toarray()
    patterns = [re.compile(name) for name in generator.get_feature_names_out()]
    assert matrix.tolist() == [[bool(pattern.search(text)) for pattern in patterns] for text in sequences]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 0}, "at least 1"),
        ({"k": 2.5}, "whole number"),
        ({"k": (3, 2)}, "lower end first"),
        ({"k": 10**9}, "limit of 30"),
        ({"k": 13, "alphabet": "protein"}, "limit is 12"),
        ({"k": 20}, "Lower k"),
        ({"k": 12, "gaps": 12}, "Lower k or gaps"),
        ({"k": 1, "gaps": 1}, "k of 2 or more"),
        ({"value": "counts"}, "Did you mean 'count'"),
        ({"min_count": 3}, "Lower min_count"),
        ({"anchor": "end"}, "needs a bin"),
        ({"bin": 0}, "at least 1"),
        ({"both_strands": True, "alphabet": "protein"}, "two strands"),
        ({"reduce": "murphy11"}, "Did you mean"),
        ({"reduce": "AC/CG"}, "each once"),
        ({"alphabet": "αβ"}, "ASCII"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(FeatstoreError, match=message):
        KGrams(**options).fit(["ACGTACGT", "ACGTTT"])


def test_too_many_kgrams_are_refused(monkeypatch):
    monkeypatch.setattr("featstore.generate.vocabulary.MOST_KGRAMS", 50)
    with pytest.raises(FeatstoreError, match="more than 50 different k-grams"):
        KGrams(20).fit(random_sequences(3, 100))
