import gc

import numpy as np
import pytest
from generate.naive import random_sequences
from sklearn.base import clone

import featstore as fs

SEQUENCES, LABELS = random_sequences(200, 24), np.repeat([2, 0, 1, 0], 50)


def outcome(generator):
    generator = clone(generator)
    presence = generator.fit_presence(SEQUENCES, LABELS)
    bits = np.hstack([block.read() for block in presence.bits(np.arange(0, 100, 7))])
    together = np.bitwise_count(bits[:, None] & bits).sum(axis=2)
    matrix = generator.transform(SEQUENCES)
    return generator.describe().rows(), *(
        a.tolist() for a in (presence.counts, together, matrix.indptr, matrix.indices)
    )


@pytest.mark.parametrize(
    "generator",
    [
        fs.KGrams((1, 14), min_count=2),
        fs.KGrams(3, bin=4, anchor="end"),
        fs.MSG((1, 4), mutations=2),
        fs.MSG(7),
    ],
    ids=repr,
)
def test_blocks_batches_threads_and_files_change_nothing(generator, monkeypatch, tmp_path):
    with fs.using(threads=1):
        whole = outcome(generator)
    monkeypatch.setattr("featstore.core.sequences.BLOCK_SEQUENCES", 100)
    monkeypatch.setattr("featstore.generate.index._BLOCK_BYTES", 1)
    monkeypatch.setattr("featstore.generate.joins._BATCH", 1000)
    monkeypatch.setattr("featstore.generate.index._BATCH_BYTES", 10_000)
    with fs.using(threads=2, memory_limit=1000, scratch=tmp_path):
        assert outcome(generator) == whole


def test_scratch_files_last_as_long_as_what_reads_them(tmp_path):
    with fs.using(memory_limit=100, scratch=tmp_path):
        presence = fs.MSG(3).fit_presence(SEQUENCES, LABELS)
        [block], counts = presence.bits(np.array([0, 1])), presence.counts[:2]
    del presence
    gc.collect()
    assert len(list(tmp_path.iterdir())) == 1
    assert np.bitwise_count(block.read()).sum(axis=1).tolist() == counts.sum(axis=1).tolist()
    del block
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ("joins.MOST_KGRAMS", "past MSG's limit of 100. Raise min_count"),
        ("index.MOST_COUNTS", "in 3 classes are past the limit of 100 counts"),
        ("tally._ALWAYS_ALLOWED", "Transform fewer sequences"),
    ],
)
def test_limits_are_refused_with_a_way_forward(limit, message, monkeypatch):
    monkeypatch.setattr(f"featstore.generate.{limit}", 100)
    with fs.using(memory_limit=1000), pytest.raises(fs.FeatstoreError, match=message):
        fs.MSG(4).fit_transform(SEQUENCES, LABELS)


def test_a_matrix_that_outgrows_the_estimate_from_its_first_block(monkeypatch):
    sequences = ["AC", "AC", *SEQUENCES[:6]]
    whole = fs.KGrams(value="count").fit_transform(sequences)
    monkeypatch.setattr("featstore.core.sequences.BLOCK_SEQUENCES", 2)
    assert (fs.KGrams(value="count").fit_transform(sequences) != whole).nnz == 0
