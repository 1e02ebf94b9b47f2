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
    monkeypatch.setattr("featstore.core.sequences.BLOCK_SEQUENCES", 70)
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
