"""Parquet files whose pages carry checksums, so that damage is an error and never a wrong value."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from featstore.core.errors import unreadable

CHECKED: dict[str, Any] = {"write_page_checksum": True}


def write(path: Path, table: pa.Table) -> None:
    dictionary = ["label"] if "sequence" in table.column_names else True
    write_each(path, iter([table]), use_dictionary=dictionary)


def write_each(path: Path, tables: Iterator[pa.Table], compression: str = "zstd", **options: Any) -> None:
    """One file from tables of one schema, with one of them in memory at a time."""
    table = next(tables)
    with pq.ParquetWriter(path, table.schema, compression=compression, **options, **CHECKED) as writer:
        writer.write_table(table)
        for table in tables:
            writer.write_table(table)


@contextmanager
def opened(path: Path) -> Iterator[pq.ParquetFile]:
    """One file as it is: `pq.read_table` would take columns from folder names such as `label=x`."""
    try:
        with pq.ParquetFile(path, page_checksum_verification=True, pre_buffer=False) as file:
            yield file
    except (OSError, pa.ArrowInvalid) as error:
        raise unreadable(path, error) from None


def read(path: Path, columns: list[str] | None = None) -> pa.Table:
    with opened(path) as file:
        return file.read(columns, use_threads=False)
