"""Running the files in `sql/`, and the only place where text is quoted for SQL."""

import os
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any

import duckdb

if TYPE_CHECKING:
    import pyarrow as pa


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(value: str) -> str:
    """A string constant, for the statements that take no parameters, such as CREATE VIEW."""
    return "'" + value.replace("'", "''") + "'"


@cache
def text(name: str) -> str:
    """The query in `sql/NAME.sql`."""
    return files("featstore.sql").joinpath(f"{name}.sql").read_text(encoding="utf-8")


def connect(**settings: Any) -> duckdb.DuckDBPyConnection:
    """An in-memory database with featstore's macros, which downloads nothing and sees no Python variable."""
    connection = duckdb.connect(
        config={"autoinstall_known_extensions": False, "python_enable_replacements": False, **settings}
    )
    connection.execute(text("macros"))
    return connection


@cache
def _database(process: int) -> duckdb.DuckDBPyConnection:
    """One for each process, since a fork cannot use its parent's. The executor supplies the threads."""
    return connect(threads=1, temp_directory="")


def cursor() -> duckdb.DuckDBPyConnection:
    """A cheap connection for one thread, with its own registered and temporary tables."""
    return _database(os.getpid()).cursor()


def query(name: str, parameters: dict[str, Any] | None = None, /, **tables: Any) -> "pa.Table":
    """Run `sql/NAME.sql` over the given Arrow or Polars tables."""
    with cursor() as connection:
        for alias, table in tables.items():
            connection.register(alias, table)
        return connection.sql(text(name), params=parameters).to_arrow_table()
