import numpy as np
import pytest
from Bio import motifs

from featstore import FeatstoreError
from featstore.read.motifs import read_motifs

MEME = """MEME version 4

ALPHABET= ACGT

MOTIF M1 first
letter-probability matrix: alength= 4 w= 2 nsites= 1
 0.4 0.3 0.2 0.1
 0 0 1 0
URL http://example.org/1

MOTIF M2

letter-probability matrix:
.25\t.25\t.5\t0
"""
JASPAR = ">MA1.1 GATA\nA [ 3 0 ]\nC [ 1 0 ]\nG [ 0 4 ]\nT [ 0 0 ]\n"


def read(tmp_path, text):
    (tmp_path / "motifs").write_bytes(text.encode())
    return {name: matrix.round(6).tolist() for name, matrix in read_motifs(tmp_path / "motifs").items()}


@pytest.mark.parametrize("text", [MEME, "\ufeff" + MEME.replace("\n", "\r\n"), MEME.rstrip()])
def test_meme_probabilities_are_not_rounded_to_sites(tmp_path, text):
    assert read(tmp_path, text) == {
        "M1 first": [[0.4, 0.3, 0.2, 0.1], [0, 0, 1, 0]],
        "M2": [[0.25, 0.25, 0.5, 0]],
    }


def test_jaspar_counts_become_probabilities_and_repeated_names_are_all_kept(tmp_path):
    matrix = [[0.75, 0.25, 0, 0], [0, 0, 1, 0]]
    assert read(tmp_path, JASPAR * 2) == {"MA1.1 GATA": matrix, "MA1.1 GATA (2)": matrix}


def test_protein_motifs(tmp_path):
    assert read(tmp_path, "MOTIF p\nletter-probability matrix:\n" + "0.05 " * 20) == {"p": [[0.05] * 20]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no motif"),
        (MEME.replace("w= 2", "w= 3"), "width of 3 but has 2"),
        (MEME.replace("0 0 1 0", "0 1 0"), "Cannot read"),
        (MEME.replace("0 0 1 0", "0 0 0 0"), "'M1 first'.* every column"),
        (MEME + "MOTIF M3\n", "'M3' has no letter-probability matrix"),
        (JASPAR + JASPAR[:-10], "four rows"),
        (JASPAR.replace("3 0", "3"), "Cannot read"),
        (">a sequence\nACGT\n", "Cannot read"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, text, message):
    with pytest.raises(FeatstoreError, match=message):
        read(tmp_path, text)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FeatstoreError, match=r"absent\.meme"):
        read_motifs(tmp_path / "absent.meme")


@pytest.mark.parametrize("name", ["minimal_test.meme", "minimal_test_rna.meme"])
def test_agrees_with_biopython_where_sites_are_stated(public, name):
    path = public / "formats/motifs" / name
    with path.open() as file:
        theirs = motifs.parse(file, "minimal")
    ours = read_motifs(path)
    assert list(ours) == [motif.name for motif in theirs]
    for motif in list(theirs)[:2]:  # The third states no sites, and Biopython rounds it to twentieths.
        expected = np.transpose([motif.pwm[letter] for letter in motif.alphabet])
        np.testing.assert_allclose(ours[motif.name], expected, atol=1e-5)
