"""A dataset or feature table as a file that needs no featstore."""

import json
import re
import uuid
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import duckdb
import polars as pl
import pyarrow.parquet as pq

from featstore.core.errors import FeatstoreError
from featstore.core.queries import identifier, literal
from featstore.core.spreadsheets import FORMULA, as_text
from featstore.store.item import Rows


def _parquet(item: Rows, path: Path) -> None:
    batches = item.batches()
    first = next(batches)
    with pq.ParquetWriter(path, first.schema, compression="zstd") as writer:
        for batch in chain([first], batches):
            writer.write_table(batch.cast(first.schema))


def _frames(item: Rows) -> Iterator[tuple[list[str], pl.DataFrame]]:
    """Columns under plain names, since Polars would take a gene named `^AC$` for a pattern."""
    for batch in item.batches():
        frame = pl.DataFrame(batch.rename_columns([f"c{at}" for at in range(batch.num_columns)]))
        for name in (name for name, dtype in frame.schema.items() if dtype.is_nested()):
            cells = [
                None if cell is None else json.dumps(cell, default=str) for cell in frame[name].to_list()
            ]
            frame = frame.with_columns(pl.Series(name, cells, pl.String))
        yield batch.column_names, frame.cast({pl.Boolean: pl.UInt8})


def _delimited(item: Rows, path: Path, separator: str, verbatim: bool) -> None:
    with path.open("wb") as file:
        for names, frame in _frames(item):
            if not verbatim:
                text = pl.col(pl.String)
                frame = frame.with_columns(
                    pl.when(text.str.contains(FORMULA)).then("'" + text).otherwise(text).name.keep()
                )
                names = list(map(as_text, names))
            if not file.tell():
                pl.DataFrame([names], orient="row").write_csv(file, separator=separator, include_header=False)
            frame.write_csv(file, separator=separator, include_header=False)


def _quoted(text: str) -> str:
    escaped = re.sub(r"['\\%]", r"\\\g<0>", text)
    return "'" + escaped.replace("\n", "\\n").replace("\r", "\\r").replace("\t", "\\t") + "'"


def _arff(item: Rows, path: Path) -> None:
    """The class comes last, where Weka looks for it."""
    classes = item.columns("label")["label"].drop_nulls().unique().sort()
    with path.open("wb") as file:
        for names, frame in _frames(item):
            order = [0, *range(2, len(names)), 1]
            texts = [name for name, dtype in frame.schema.items() if not dtype.is_numeric()]
            if not file.tell():
                kinds = ["numeric" if dtype.is_numeric() else "string" for dtype in frame.dtypes]
                kinds[1] = "{" + ",".join(map(_quoted, classes)) + "}" if len(classes) else "string"
                header = [f"@attribute {_quoted(names[at])} {kinds[at]}\n" for at in order]
                file.write(f"@relation {item.name}\n{''.join(header)}@data\n".encode())
            frame = frame.with_columns(pl.col(texts).cast(pl.String).map_elements(_quoted, pl.String))
            frame[:, order].write_csv(file, include_header=False, quote_style="never", null_value="?")


def _store_table(connection: duckdb.DuckDBPyConnection, target: str, query: str) -> None:
    """DuckDB 1.0 cannot read a list or map column without any element as 2.0 writes it, so those stay out."""
    rows = connection.sql(query)
    kinds = {identifier(name): kind.id for name, kind in zip(rows.columns, rows.types, strict=True)}
    sizes = {"list": "len", "map": "cardinality"}
    empty = [
        name
        for name, kind in kinds.items()
        if kind in sizes and not rows.filter(f"{sizes[kind]}({name}) > 0").limit(1).select("1").fetchall()
    ]
    columns = f"* EXCLUDE ({', '.join(empty)})" if empty else "*"
    connection.execute(f"CREATE OR REPLACE TABLE out.{target} AS SELECT {columns} FROM ({query})")


def _duckdb(item: Rows, path: Path) -> None:
    """Tables under the store's names, in the file format of DuckDB 1.0. Other tables in the file stay."""
    about = ["datasets", "genes"] if item.kind == "dataset" else ["tables", "features", "training"]
    ref, name = identifier(item.ref), identifier(item.name)
    session = item.store.session(" ".join([item.ref, "long meta", *about]))
    with session.explained(), session.connection as connection:
        connection.execute(
            f"ATTACH {literal(str(path))} AS out (TYPE duckdb, STORAGE_VERSION 'v1.0.0'); BEGIN"
        )
        connection.execute("CREATE SCHEMA IF NOT EXISTS out.long; CREATE SCHEMA IF NOT EXISTS out.meta")
        if item.details.get("wide", True):
            _store_table(connection, f"main.{name}", f"FROM {ref}")
        if item.stored.files("values"):
            _store_table(connection, f"long.{name}", f"FROM long.{ref}")
        for view in about:
            bare, key = literal(item.name), literal(item.name if view == about[0] else item.ref)
            connection.execute(f"CREATE TABLE IF NOT EXISTS out.meta.{view} (name VARCHAR)")
            others = f"FROM out.meta.{view} WHERE name <> {bare}"
            own = f"FROM meta.{view} WHERE name = {key} AND version = {item.version}"
            both = f"({others}) UNION ALL BY NAME (SELECT * REPLACE ({bare} AS name) {own})"
            _store_table(connection, f"meta.{view}", both)
        connection.execute("COMMIT; DETACH out")


def export(item: Rows, path: Path, verbatim: bool) -> None:
    writers = {
        ".parquet": _parquet,
        ".csv": lambda item, path: _delimited(item, path, ",", verbatim),
        ".tsv": lambda item, path: _delimited(item, path, "\t", verbatim),
        ".arff": _arff,
        ".duckdb": _duckdb,
    }
    if (write := writers.get(path.suffix.lower())) is None:
        raise FeatstoreError(
            f"Cannot export to {path.name!r}. End its name in {', '.join(writers)} or .meme."
        )
    if not path.parent.is_dir():
        raise FeatstoreError(f"Cannot export to {path}: there is no folder {path.parent}.")
    if write is _duckdb and path.exists():
        return write(item, path.absolute())
    aside = path.absolute().with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        write(item, aside)
        aside.replace(path)
    finally:
        aside.unlink(missing_ok=True)
    return None
