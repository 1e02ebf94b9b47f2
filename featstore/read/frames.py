"""Tables whose columns have types: Parquet files, and pandas, Polars and Arrow frames."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from featstore.read import numbers
from featstore.read.parts import Columns, named
from featstore.read.sources import Source
from featstore.read.table import Rows, Table

_BLOCK_CELLS = 1 << 23
_BLOCK_ROWS = 1 << 14


def _is_number(kind: pa.DataType) -> bool:
    types = pa.types
    return (
        types.is_floating(kind) or types.is_integer(kind) or types.is_boolean(kind) or types.is_decimal(kind)
    )


@dataclass
class FrameRows(Rows):
    batch: pa.RecordBatch
    start: int

    def __len__(self) -> int:
        return self.batch.num_rows

    def column(self, column: int) -> pl.Series:
        return _series(self.batch.column(int(column)))

    def row(self, row: int) -> pl.Series:
        cells = (column[row].as_py() for column in self.batch.columns)
        return pl.Series([None if cell is None else str(cell) for cell in cells], dtype=pl.String)

    def _numbers(self, column: int) -> tuple[np.ndarray, np.ndarray | bool]:
        array = self.batch.column(column)
        if not _is_number(array.type):
            text = self.text(column)
            if pa.types.is_dictionary(array.type) or numbers.are_codes(text):
                return np.full(len(text), np.nan), text.is_not_null().to_numpy()
            return numbers.parse(text)
        if array.null_count or pa.types.is_decimal(array.type):
            array = array.cast(pa.float64(), safe=False)
        return array.to_numpy(zero_copy_only=False), False

    def numbers(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        parsed = [self._numbers(column) for column in columns.tolist()]
        values = np.array([values for values, _ in parsed]).reshape(len(columns), len(self))
        wrong = np.isinf(values)
        for place, (_, words) in enumerate(parsed):
            if words is not False:
                wrong[place] = words
        return values.T, wrong.T

    def place(self, row: int) -> str:
        return f"row {self.start + row + 1}"


def _series(array: pa.Array) -> pl.Series:
    return pl.Series(array.dictionary_decode() if pa.types.is_dictionary(array.type) else array)


def _block_rows(width: int) -> int:
    return min(_BLOCK_ROWS, _BLOCK_CELLS // max(width, 1) + 1)


def _table(
    source: Source, header: list[str], batches: Callable[[], Iterator[pa.RecordBatch]], ids: int | None
) -> Table:
    def blocks() -> Iterator[Rows]:
        start = 0
        for batch in filter(len, batches()):
            yield FrameRows(batch, start)
            start += len(batch)

    if (head := next(blocks(), None)) is None:
        raise source.error("the table has no rows of data.")
    return Table(source, header, head, blocks, ids=ids)


def parquet(source: Source) -> Table:
    with source.parsing("Parquet"), pq.ParquetFile(source.path) as file:
        schema = file.schema_arrow
        index = [
            name for name in (schema.pandas_metadata or {}).get("index_columns", []) if name in schema.names
        ]
    # pandas writes its index last. It comes first here, as in a CSV file.
    order = sorted(range(len(schema)), key=[name not in index for name in schema.names].__getitem__)
    header = np.array(["" if name.startswith("__index_level_") else name for name in schema.names], object)

    def batches() -> Iterator[pa.RecordBatch]:
        with (
            source.parsing("Parquet"),
            pq.ParquetFile(source.path, buffer_size=1 << 16, pre_buffer=False) as file,
        ):
            for batch in file.iter_batches(_block_rows(len(order))):
                yield batch.select(order)

    ids = 0 if index and header[order[0]] else None
    return _table(source, header[order].tolist(), batches, ids)


def array(values: Any) -> pa.Array:
    """A list or a column of any library. Values of mixed types become text."""
    try:
        found = pa.array(values, from_pandas=True) if not isinstance(values, pl.Series) else values.to_arrow()
    except (pa.ArrowException, TypeError):
        found = pa.array([None if value is None or value != value else str(value) for value in values])
    return found.combine_chunks() if isinstance(found, pa.ChunkedArray) else found


def series(values: Any) -> pl.Series:
    return _series(array(values))


def pandas_columns(frame: Any) -> Columns:
    return named((str(name), series(column)) for name, column in frame.items())


def has_own_index(frame: Any) -> bool:
    """Whether a pandas object's index is more than the default row numbers."""
    index = frame.index
    return (
        index.name is not None or index.dtype.kind not in "iu" or not np.array_equal(index, range(len(index)))
    )


def is_pandas(data: Any) -> bool:
    return type(data).__module__.partition(".")[0] == "pandas"


def in_memory(source: Source) -> Table:
    data, ids = source.data, None
    with source.parsing("a table"):
        if is_pandas(data):
            header, arrays = list(map(str, data.columns)), [array(column) for _, column in data.items()]
            if has_own_index(data):
                index = data.index.to_flat_index()
                header, arrays = [str(index.name or ""), *header], [array(index), *arrays]
                ids = 0 if index.name is not None else None
            frame = pa.table(arrays, header)
        else:
            data = data.collect() if isinstance(data, pl.LazyFrame) else data
            frame = data.to_arrow() if isinstance(data, pl.DataFrame) else pa.table(data)
    step = _block_rows(frame.num_columns)

    def batches() -> Iterator[pa.RecordBatch]:
        for start in range(0, frame.num_rows, step):
            yield from frame.slice(start, step).combine_chunks().to_batches()

    return _table(source, frame.column_names, batches, ids)
