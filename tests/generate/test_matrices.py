import re

import numpy as np
import pytest
from Bio.SeqIO.FastaIO import SimpleFastaParser
from hypothesis import given
from hypothesis import strategies as st
from planting import mirrored, with_motifs
from scipy.stats import chi2_contingency
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from xopen import xopen

import featstore as fs
from featstore.core.alphabets import DNA, PROTEIN
from featstore.core.folds import stratified
from featstore.core.sequences import as_sequences
from featstore.generate.discovery import enrichment, similarities
from featstore.generate.sites import Coded, best_sites, letter_sums
from featstore.read.motifs import read_motifs

AP1 = "TGA[CG]TCAT[CT]A"
GATA = ">MA1 GATA\nA [0 9 0 9]\nC [0 0 0 0]\nG [9 0 0 0]\nT [0 0 9 0]\n"


def naive_sites(sequence, weights, both_strands):
    """Score, start, strand and text of each valid window, forward ones first."""
    for reverse in range(1 + both_strands):
        for start in range(len(sequence) - len(weights) + 1):
            text = sequence[start : start + len(weights)]
            text = mirrored(text) if reverse else text
            if "N" not in text:
                yield sum(weights[j, "ACGT".index(one)] for j, one in enumerate(text)), start, reverse, text


@given(
    st.lists(st.text("ACGTACGTACGTN", max_size=45), min_size=1, max_size=4),
    st.lists(st.integers(1, 35), min_size=1, max_size=3),
    st.booleans(),
)
def test_the_scan_and_its_letter_counts_equal_a_naive_search(sequences, widths, both_strands):
    weights = np.random.default_rng(0).integers(-9, 9, (len(widths), max(widths), 4))
    weights[np.arange(max(widths)) >= np.array(widths)[:, None]] = 0
    coded = Coded.of(as_sequences(sequences).to_arrow(), DNA)
    sites = best_sites(coded, weights, both_strands, np.array(widths))
    counts = letter_sums(coded, sites, sites.starts >= 0)
    for m, width in enumerate(widths):
        expected = np.zeros((width, 4))
        for row, sequence in enumerate(sequences):
            found = list(naive_sites(sequence, weights[m, :width], both_strands))
            if not found:
                assert sites.starts[row, m] == -1
                continue
            *best, text = max(found, key=lambda site: site[0])
            assert [sites.scores[row, m], sites.starts[row, m], sites.reverse[row, m]] == best
            expected[np.arange(width), list(map("ACGT".index, text))] += 1
        np.testing.assert_array_equal(counts[m, :width], expected)


def test_enrichment_is_the_g_statistic_of_an_excess():
    expected = chi2_contingency([[30, 10], [20, 60]], correction=False, lambda_="log-likelihood").statistic
    assert enrichment(np.array([30, 10]), np.array([40, 40]), 50, 120) == pytest.approx([expected, 0])


@pytest.mark.parametrize("seeds", ["kgrams", "msg", fs.KGrams(5, gaps=1, both_strands=True)], ids=str)
def test_a_planted_motif_is_found_once(seeds):
    sequences, y = with_motifs([None, AP1], 600)
    found = fs.WeightMatrices(seeds=seeds).fit(sequences, y)
    assert found.get_feature_names_out().tolist() == [AP1, f"{AP1}@place"]
    assert found.significant_
    places = [re.search(AP1, sequence).start() for sequence in np.array(sequences)[y == 1]]
    assert np.mean(found.transform(sequences)[y == 1, 1] == places) > 0.99


def test_each_class_gets_its_motif_and_the_stronger_comes_first():
    sequences, y = with_motifs([None, "CCGGATAC", "TTGACGCA"], 900)
    y[np.flatnonzero(y == 1)[:100]] = 0
    table = fs.WeightMatrices().fit(sequences, np.array(["a", "b", "c"])[y]).describe()
    assert table["feature", "category"].rows()[:4:2] == [("TTGACGCA", "c"), ("CCGGATAC", "b")]


@pytest.mark.parametrize(("letters", "motif"), [(PROTEIN.letters, "HW[DE]CKY"), ("XYZ", "XXYZZYXZYYZX")])
def test_other_alphabets(letters, motif):
    found = fs.WeightMatrices(alphabet=letters).fit(*with_motifs([None, motif], 400, letters=letters))
    assert next(iter(found.motifs())) == motif
    assert found.motifs()[motif].sum(axis=1) == pytest.approx(1)


def test_random_labels_give_one_matrix_that_is_marked_as_chance():
    found = fs.WeightMatrices(n=3).fit(*with_motifs([None, None], 200))
    assert len(found.motifs()) == 1
    assert not found.significant_


def test_held_out_scores_separate_random_labels_less_than_fitted_ones():
    sequences, y = with_motifs([None, None], 60)
    found = fs.WeightMatrices().fit(sequences, y)
    signs = np.where(y[:, None] == found.categories_, 1, -1)
    held_out = found.held_out_scores(as_sequences(sequences).to_arrow(), y, stratified(y, None, 5))
    assert (held_out * signs).sum() < 0.8 * (found.transform(sequences)[:, ::2] * signs).sum()


def test_a_files_matrix_needs_no_labels_and_matches_either_strand(tmp_path):
    (tmp_path / "gata.jaspar").write_text(GATA)
    found = fs.WeightMatrices(file=tmp_path / "gata.jaspar").fit(["ACGT"])
    assert not found.from_labels
    bits = 4 * np.log2(3.97)
    values = found.transform(["CCGATAC", "cuauccc", "CCCCCC", "GANA", ""])
    np.testing.assert_allclose(values, [[bits, 2], [bits, 1], [0, -1], [0, -1], [0, -1]], rtol=1e-6)
    assert found.matches("éétatcC").rows() == [("MA1 GATA", 2, 6, "-", "tatc")]
    assert found.matches("CCGATC").is_empty()
    assert found.matches("GATACCTATCGATA")["start", "strand"].rows() == [(0, "+"), (6, "-"), (10, "+")]
    with pytest.raises(fs.FeatstoreError, match="has 4 letters"):
        clone(found).fit(["MKWLEEF"])


def test_keep_gives_the_chosen_columns_in_order():
    sequences, y = with_motifs(["CCGGATAC", "TTGACGCA"], 200)
    found = fs.WeightMatrices().fit(sequences, y)
    kept, columns = found.keep([3, 0]), [3, 0]
    np.testing.assert_array_equal(kept.transform(sequences), found.transform(sequences)[:, columns])
    assert kept.describe().equals(found.describe()[columns])
    assert len(kept.motifs()) == 2
    assert found.keep([]).transform(["ACGT"]).shape == (1, 0)


def test_in_a_pipeline():
    pipeline = make_pipeline(fs.WeightMatrices(n=2), LogisticRegression())
    assert cross_val_score(pipeline, *with_motifs([None, AP1], 200), cv=2).min() > 0.95


@pytest.mark.parametrize(
    ("settings", "sequences", "y", "message"),
    [
        ({}, ["ACGTACGT"] * 2, [1, 1], "two classes"),
        ({}, ["ACGTACGT"] * 2, None, "Give labels"),
        ({"n": 0}, ["ACGTACGT"] * 2, [0, 1], "'n' parameter"),
        ({"both_strands": True}, ["MKWLEEF"] * 2, [0, 1], "two strands"),
        ({"seeds": fs.KGrams(value="count")}, ["ACGTACGT"] * 2, [0, 1], "present or absent"),
    ],
)
def test_refusals(settings, sequences, y, message):
    with pytest.raises(ValueError, match=message):
        fs.WeightMatrices(**settings).fit(sequences, y)


@pytest.mark.parametrize(
    ("files", "factors"),
    [("fastsk_CTCF/*.train.*", {"CTCF"}), ("lsgkm_nfe2/*.tr.fa", {"USF1", "USF2"})],
)
def test_the_known_motif_of_real_peaks_comes_first(public, files, factors):
    sequences, y = [], []
    for path in sorted((public / "sequences").glob(files)):
        with xopen(path) as file:
            for header, sequence in SimpleFastaParser(file):
                sequences.append(sequence)
                y.append(header != "0" and ".neg." not in path.name)
    known = read_motifs(public / "formats/motifs/Jaspar.meme.gz")
    wanted = [matrix for name, matrix in known.items() if name.split()[-1] in factors]
    [first] = fs.WeightMatrices(n=1).fit(sequences, y).motifs().values()
    assert similarities([first, *wanted], both_strands=True)[0, 1:].max() > 0.9
