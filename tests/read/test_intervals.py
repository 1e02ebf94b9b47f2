import gzip
from collections import Counter
from itertools import pairwise, permutations

import numpy as np
import pytest
from Bio.Seq import reverse_complement
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

import featstore as fs
from featstore import FeatstoreError


@pytest.fixture
def genome(file):
    return file(gzip.compress(b">chr1 first\nAACCGGTTac\ngtNNRYAAAA\n>chr2\nGATTACA\n"), "genome/g.fa.gz")


def test_bed_is_zero_based_and_stranded(load, file, genome):
    bed = file("track name=x\nchr2\t0\t4\tp\t5\t+\nchr1\t7\t16\tq\t6\t-\nchr2\t6\t7\tr\t7\t.\n", "p.bed")
    loaded = load(bed, genome=genome)
    assert loaded["sequence"] == ["GATT", reverse_complement("TACGTNNRY"), "A"]
    assert (loaded["id"], loaded["chrom"], loaded["score"]) == (
        list("pqr"),
        ["chr2", "chr1", "chr2"],
        [5, 6, 7],
    )
    assert list(genome.parent.iterdir()) == [genome]
    assert loaded.reading.files == [bed, genome]


def test_width_centres_on_the_summit_or_the_middle(load, file, genome):
    peak = "chr1\t{}\t{}\t.\t0\t.\t9.5\t-1\t2\t{}\n".format
    loaded = load(file(peak(2, 12, 1) + peak(2, 12, -1) + peak(0, 9, 0)), genome=genome, width=4)
    assert (loaded["id"], loaded["sequence"]) == (["chr1:1-5", "chr1:5-9"], ["ACCG", "GTTA"])
    assert "past a chromosome's end: 1" in loaded.summary


@pytest.mark.parametrize(
    "line, message",
    [
        ("1\t0\t4", "'1' is not in .*'chr1'.*writes 'chr'"),
        ("chrZ\t0\t4", "'chrZ' is not in .* Give the genome"),
        ("chr2\t0\t8", "line 2: the end, 8, is past the 7 bases"),
        ("chr2\t5\t2", "line 2: 5 to 2 is no interval"),
        ("chr2\t1.5\t2", "line 2: the start is '1.5'"),
        ("chr2\t1", "line 2: expected 3 fields"),
    ],
)
def test_bad_intervals(load, file, genome, line, message):
    with pytest.raises(FeatstoreError, match=message):
        load(file(f"chr1\t0\t4\n{line}\n"), genome=genome)


def test_intervals_need_a_genome_and_room(load, file, genome):
    bed = file("chr1\t0\t4\n")
    with pytest.raises(FeatstoreError, match="--genome"):
        load(bed)
    with pytest.raises(FeatstoreError, match=r"no room.*--background shuffle"):
        load(bed, genome=genome, background="genome")
    with fs.using(memory_limit=10), pytest.raises(FeatstoreError, match="--width"):
        load(bed, genome=genome)


def test_genome_background_is_matched_seeded_and_away_from_peaks(load, file):
    rng = np.random.default_rng(0)
    shares = np.repeat(rng.choice([0.3, 0.7], 100, p=[0.7, 0.3]), 1000)
    bases = np.where(
        rng.random(100_000) < shares, rng.choice(["G", "c"], 100_000), rng.choice(["A", "t"], 100_000)
    )
    text = "".join(bases[:80_000]) + "N" * 20_000
    peaks = [
        (start + 300, start + 400 + start // 1000) for start in range(0, 80_000, 2000) if shares[start] > 0.5
    ]
    files = file("".join(f"chr1\t{a}\t{b}\n" for a, b in peaks)), file(f">chr1\n{text}\n", "g.fa")
    loaded = load(f"bound={files[0]}", genome=files[1], background="auto")
    assert loaded["label"] == ["bound"] * len(peaks) + ["background"] * len(peaks)
    assert (loaded.reading.background, loaded.reading.positive) == ("genome", "bound")
    rows = loaded.samples.to_pylist()
    for peak, random in zip(rows, rows[len(peaks) :], strict=False):
        assert random["sequence"] == text[random["start"] : random["end"]].upper()
        assert "N" not in random["sequence"]
        assert len(random["sequence"]) == len(peak["sequence"])
        assert abs(sum(map(random["sequence"].count, "GC")) - sum(map(peak["sequence"].count, "GC"))) <= 2
        assert all(random["start"] >= end + 100 or random["end"] <= start - 100 for start, end in peaks)
    again = [load(files[0], genome=files[1], background="genome", seed=seed)["id"] for seed in (0, 1)]
    assert again[0] == loaded["id"] != again[1]


@given(st.lists(st.text("ACGTN", max_size=30), min_size=1).filter(any))
def test_shuffles_keep_dinucleotides_and_pair_up(load, sequences):
    loaded, count = load(sequences, background="shuffle"), len(sequences)
    assert loaded["label"] == ["real", "shuffled"] * count
    assert loaded[loaded.reading.groups][::2] == loaded[loaded.reading.groups][1::2] == loaded["id"][::2]
    for real, shuffle in zip(sequences, loaded["sequence"][1::2], strict=True):
        assert Counter(pairwise(f"^{real}$")) == Counter(pairwise(f"^{shuffle}$"))


def test_every_shuffle_is_equally_likely(load):
    real = "ACAGCAAGC"
    orders = {"A" + "".join(middle) + "C" for middle in permutations(real[1:-1])}
    possible = {order for order in orders if Counter(pairwise(order)) == Counter(pairwise(real))}
    drawn = Counter(load([real] * 5000, background="shuffle")["sequence"][1::2])
    assert set(drawn) == possible
    assert chisquare(list(drawn.values())).pvalue > 0.01


def test_shuffles_follow_the_seed_and_not_the_chunks(load, file, request):
    path = file("".join(f">s{i}\nACGGTCATTGACCAGT\n" for i in range(30)))

    def shuffles(seed):
        loaded = load(path, background="shuffle", seed=seed)
        return loaded.samples.to_pylist()

    whole = shuffles(0)
    request.getfixturevalue("small_chunks")
    assert shuffles(0) == whole != shuffles(1)


def test_a_background_is_for_one_class(load):
    with pytest.raises(FeatstoreError, match="one class of positives"):
        load(["ACGT", "GGTT"], labels=["a", "b"], background="shuffle")
    assert load(["ACGT"], background="auto").reading.background is None
