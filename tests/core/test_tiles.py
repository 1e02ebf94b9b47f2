import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import featstore as fs
from featstore.core.tiles import spill


def dense(values):
    return values.toarray() if sp.issparse(values) else values


@given(
    st.lists(st.integers(1, 9), min_size=1, max_size=3),
    st.sampled_from([1, 16, 17, 70]),
    st.sampled_from([0, 0.05, 1]),
    st.sampled_from(["float64", "float32", "int32", "bool"]),
    st.booleans(),
)
def test_every_way_of_reading_gives_what_was_written(sizes, width, filled, dtype, sparse):
    rng = np.random.default_rng(width)
    whole = (rng.normal(9, 3, (sum(sizes), width)) * (rng.random((sum(sizes), width)) < filled)).astype(dtype)
    parts = np.split(whole, np.cumsum(sizes)[:-1])
    matrix = spill(map(sp.csr_array, parts) if sparse else parts, None)
    columns, mask = rng.integers(width, size=5), np.arange(len(whole)) % 3 == 0

    assert matrix.load().dtype == dtype
    assert np.array_equal(dense(matrix.load()), whole)
    assert np.array_equal(np.hstack([dense(block.read()) for block in matrix.column_blocks()]), whole)
    assert np.array_equal(dense(matrix.take(columns)), whole[:, columns])
    assert np.array_equal(dense(matrix.where(mask).load()), whole[mask])
    assert np.array_equal(dense(matrix.where(mask).take(columns)), whole[mask][:, columns])
    first = np.arange(mask.sum()) % 2 == 0
    assert np.array_equal(dense(matrix.where(mask).where(first).load()), whole[mask][first])


def test_loading_past_the_memory_limit_is_refused():
    matrix = spill([np.zeros((100, 1000))], None)
    with fs.using(memory_limit="1MB"), pytest.raises(fs.FeatstoreError, match="--memory-limit"):
        matrix.load()
