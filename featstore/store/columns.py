"""How a version's samples and features are laid out as parts and columns."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from featstore.core.errors import FeatstoreError
from featstore.core.matrix import Values

ROW = "featstore_row"  # numbers the samples in a version's files; no view shows it
_BATCH_BYTES = 1 << 26


def numbered(samples: pa.Table, first: int) -> pa.Table:
    if ROW in map(str.lower, samples.column_names):
        raise FeatstoreError(f"The store keeps the column name {ROW!r} for itself. Rename that column.")
    return samples.add_column(0, ROW, pa.array(np.arange(first, first + len(samples))))


def part(stem: str, index: int) -> str:
    return f"{stem}-{index:06d}.parquet"


def distinct(names: Sequence[str], taken: Sequence[str], key: Callable[[str], str] = str) -> list[str]:
    """Column names that differ under `key` from each other and from `taken`.

    Every party to a clash is renamed. If `dl` stayed, SQL would answer "Dl" with its values.

    >>> distinct(["dl", "Dl", "id", "ftz"], ["id"], str.lower)
    ['dl_1', 'Dl_2', 'id_1', 'ftz']
    """
    uses = Counter(map(key, [*taken, *names, ""]))
    last: Counter[str] = Counter()
    columns = []
    for name in names:
        column = name
        while uses[key(name)] > 1 and key(column) in uses:
            last[key(name)] += 1
            column = f"{name}_{last[key(name)]}"
        uses[key(column)] += column != name
        columns.append(column)
    return columns


def wide(samples: pa.Table, values: Values, names: Sequence[str]) -> Iterator[pa.Table]:
    """`samples` with a column for each feature, a few rows at a time. A missing value becomes null."""
    step = max(1, _BATCH_BYTES // (len(names) * values.dtype.itemsize + 1))
    for start in range(0, len(samples), step):
        part = values[start : start + step]
        part = part.toarray(order="F") if sp.issparse(part) else np.asfortranarray(part)
        missing = part.dtype.kind == "f" and np.isnan(part).any()
        columns = [pa.array(column, mask=np.isnan(column) if missing else None) for column in part.T]
        head = samples[start : start + step]
        yield pa.table([*head.columns, *columns], names=[*head.column_names, *names])


def by_class(lists: pa.ChunkedArray, classes: Sequence[str]) -> pa.Array:
    """Lists in class order as maps, so that SQL can write `class_counts['tumour']`."""
    array = lists.combine_chunks()
    known = array.is_valid().to_numpy(zero_copy_only=False)
    offsets = np.append(0, known.cumsum() * len(classes)).astype(np.int32)
    keys = pa.array(classes, pa.string()).take(np.tile(np.arange(len(classes)), known.sum()))
    return pa.MapArray.from_arrays(offsets, keys, array.flatten(), mask=array.is_null())
