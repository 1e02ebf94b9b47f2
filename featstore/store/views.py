"""SQL over a store: a new in-memory connection, with views of the files that manifests list."""

import json
import os
import re
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from copy import copy
from functools import lru_cache
from pathlib import Path
from typing import Any

import duckdb

from featstore.core import queries
from featstore.core.errors import FeatstoreError, log, unknown
from featstore.store import lineage
from featstore.store.catalogue import REF, Catalogue
from featstore.store.manifest import Version

WIDE_COLUMNS = 25_000
WIDE_CELLS = 4_000_000_000

CATALOGUE = ("datasets", "tables", "models", "evaluations")
# Views that gather one file from each version, and the kinds that have that file.
GATHERED = {
    "genes": ("dataset",),
    **dict.fromkeys(("features", "training"), ("table", "model")),
    **dict.fromkeys(("scores", "folds", "predictions", "selections"), ("evaluation",)),
}
_LISTS_EVERYTHING = re.compile(
    r"\bshow\s+(all\s+)?tables\b|information_schema|duckdb_(views|columns)|sqlite_"
)


def mentioned(catalogue: Catalogue, query: str) -> list[str]:
    """The store's names that occur in `query`. A word that only looks like one costs an unused view."""
    refs = dict.fromkeys(match[0] for match in REF.finditer(query.lower()))
    return [ref for ref in refs if catalogue.used_numbers(ref.partition("@")[0])]


def _list(texts: Iterable[str]) -> str:
    return "[" + ", ".join(map(queries.literal, texts)) + "]"


def _paths(paths: Iterable[Path]) -> str:
    """DuckDB expands globs even in a list, and would read `run1/` for `run[1]/`."""
    return _list(re.sub(r"[*?[]", r"[\g<0>]", str(path)) for path in paths)


def _row(catalogue: Catalogue, version: Version) -> dict[str, Any]:
    return {
        **version.details,
        **lineage.summary(catalogue, version),
        "latest": catalogue.numbers(version.name)[-1:] == [version.number],
        "featstore": version.manifest["featstore"],
        "sha256": version.content_hash,
        "command": lineage.command(version),
        "sources": version.manifest["sources"],
        "inputs": version.inputs,
    }


class Session:
    """One connection. A name that cannot be opened fails only the queries that need it."""

    def __init__(self, catalogue: Catalogue, settings: dict[str, Any]) -> None:
        self.catalogue = catalogue
        # DuckDB would spill large sorts into the working directory.
        spill = Path(tempfile.gettempdir(), f"featstore-{uuid.uuid4().hex}")
        self.connection = queries.connect(temp_directory=str(spill), **settings)
        self.connection.execute(queries.text("store/views"))
        self.opened: dict[str, Version] = {}
        self.refused: dict[str, FeatstoreError] = {}

    def _view(self, name: str, macro: str, *arguments: str) -> None:
        self.connection.execute(f"CREATE VIEW {name} AS FROM featstore.{macro}({', '.join(arguments)})")

    def define(self, ref: str, long: bool = True) -> None:
        name = queries.identifier(ref)
        try:
            self.opened[ref] = version = self.catalogue.get(ref)
            if version.kind not in ("dataset", "table"):
                raise FeatstoreError(f"{ref} is a stored {version.kind}. Query it in meta.{version.kind}s.")
            samples = _paths(version.files("samples"))
            if long and version.files("values"):
                names = _paths(version.files("features" if version.kind == "table" else "genes"))
                layout = "sparse" if version.details["sparse"] else "dense"
                self._view(f"long.{name}", layout, samples, names, _paths(version.files("values")))
            if not version.details.get("wide", True):
                raise FeatstoreError(
                    f"{ref} has {version.details['features']:,} features, "
                    "too many for a column each (at most "
                    f"{WIDE_COLUMNS:,} columns and {WIDE_CELLS:,} cells). Query long.{name}, or use --select."
                )
            self._view(name, "wide", samples)
        except FeatstoreError as error:
            self.refused[ref] = error
        except duckdb.Error as error:
            self.refused[ref] = FeatstoreError(
                f"{ref} is damaged: {error} `featstore verify` lists all damage."
            )

    def define_meta(self, views: Iterable[str], versions: list[Version], pinned: Iterable[str] = ()) -> None:
        """Features of older versions go under `name@N`, so that a bare name means the latest here too."""
        wanted = set(views)
        if wanted & set(CATALOGUE):
            rows = json.dumps([_row(self.catalogue, version) for version in versions])
            self.connection.execute(queries.text("store/catalogue"), [rows])
            self.connection.execute(queries.text("store/meta"))
        self.connection.execute(queries.text("store/gathered"))
        latest = {version.name: version.number for version in versions}
        for view in wanted & GATHERED.keys():
            named = []
            for version in (version for version in versions if version.kind in GATHERED[view]):
                bare = version.kind == "evaluation" or latest[version.name] == version.number
                names = [version.name] * bare + [version.ref] * (not bare or version.ref in pinned)
                try:
                    named += [(path, name, version.number) for path in version.files(view) for name in names]
                except FeatstoreError as error:
                    log.warning("meta.%s leaves out %s. %s", view, version.ref, error)
            selects = [f"FROM featstore.{view}"]
            if named:
                paths, labels, numbers = zip(*named, strict=True)
                selects.insert(
                    0, f"FROM featstore.gathered({_paths(paths)}, {_list(labels)}, {list(numbers)})"
                )
            self.connection.execute(f"CREATE VIEW meta.{view} AS {' UNION ALL BY NAME '.join(selects)}")

    def define_all(self) -> None:
        versions = list(self.catalogue.versions())
        with_rows = [version for version in versions if version.kind in ("dataset", "table")]
        for ref in dict.fromkeys(ref for version in with_rows for ref in (version.name, version.ref)):
            self.define(ref)
        with self.explained():
            self.define_meta([*CATALOGUE, *GATHERED], versions)

    def define_for(self, query: str) -> None:
        """Only the views that `query` may use, so that its cost does not follow the store's size."""
        if _LISTS_EVERYTHING.search(query.lower()):
            return self.define_all()
        words = set(re.findall(r"\w+", query.lower()))
        refs = mentioned(self.catalogue, query)
        for ref in refs:
            self.define(ref, long="long" in words)
        if "meta" in words:
            for ref in re.findall(r"\bname\s*=\s*'(\w+@\d+)'", query.lower()):
                name, number = self.catalogue.locate(ref)
                if not words & GATHERED.keys():
                    raise FeatstoreError(f"In this view, write name = '{name}' AND version = {number}.")
            with self.explained():
                self.define_meta(words, list(self.catalogue.versions(self._sole_name(query))), refs)
        return None

    def _sole_name(self, query: str) -> str | None:
        """X, if the query's only use of the catalogue is `FROM meta.VIEW WHERE name = 'X' [AND ...]`."""
        [(parsed,)] = self.connection.execute("SELECT json_serialize_sql(?)", [query]).fetchall()
        match json.loads(parsed).get("statements"):
            case [
                {
                    "node": {
                        "from_table": {"schema_name": "meta", "column_name_alias": []},
                        "where_clause": {**where},
                    }
                }
            ]:
                conditions: Any = where["children"] if where["type"] == "CONJUNCTION_AND" else [where]
            case _:
                return None
        for condition in conditions if query.lower().count("meta") == 1 else ():
            match condition:
                case {
                    "type": "COMPARE_EQUAL",
                    "left": {"column_names": ["name"]},
                    "right": {"literal": {"text": ref}},
                }:
                    return ref.partition("@")[0] if self.catalogue.holds(ref) else None
        return None

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turn DuckDB's errors into the store's, which know why a name is absent."""
        try:
            yield
        except duckdb.Error as error:
            raise self._explain(str(error).strip()) from None

    def _explain(self, message: str) -> FeatstoreError:
        if 'at or near "@"' in message:
            return FeatstoreError('In SQL, a pinned version goes in double quotes: FROM "motifs@2".')
        missing = re.search(r'Table with name "?(?:\w+\.)?([\w@]+)"? does not exist', message)
        if missing and (ref := missing[1].lower()) in self.refused:
            return self.refused[ref]
        if missing and ref in self.opened:
            return FeatstoreError(
                f"{ref} holds sequences, so it has no long form. Materialize features first."
            )
        if missing:
            views = [f"meta.{view}" for view in (*CATALOGUE, *GATHERED)]
            return unknown("table", missing[1], [*self.catalogue.names(), *views])
        for version in self.opened.values():
            if str(version.path) in message and version.number not in self.catalogue.numbers(version.name):
                return FeatstoreError(f"{version.ref} has been removed.")
        return FeatstoreError(message)

    def sql(self, query: str, parameters: Any = None) -> duckdb.DuckDBPyRelation:
        with self.explained():
            return self.connection.sql(query, params=parameters)


@lru_cache(maxsize=4)
def _kept(process: int, root: Path, settings: tuple, long: bool, files: tuple) -> Session:
    session = Session(Catalogue(root), {**dict(settings), "parquet_metadata_cache": True})
    for ref, *_ in files:
        session.define(ref, long)
    return session


def session_for(catalogue: Catalogue, settings: dict[str, Any], query: str | None) -> Session:
    """A connection with the views that `query` needs, or with all of them."""
    session = Session(catalogue, settings)
    session.define_all() if query is None else session.define_for(query)
    return session


def reading_session(catalogue: Catalogue, settings: dict[str, Any], query: str, parameters: Any) -> Session:
    """As `session_for`, but plain reads of the same versions share a database, which is slow to set up."""
    lowered = query.lower()
    if re.match(r"\s*(select|from)\b[^;]*;?\s*$", lowered) and not re.search(
        rf"\bmeta\b|{_LISTS_EVERYTHING.pattern}", lowered
    ):
        with suppress(FeatstoreError):  # A session of its own will tell whether that name matters.
            versions = {ref: catalogue.get(ref) for ref in mentioned(catalogue, query)}
            files = tuple(
                (ref, v.content_hash, *v.files("samples"), *v.files("values")) for ref, v in versions.items()
            )
            session = copy(
                _kept(os.getpid(), catalogue.root, tuple(settings.items()), "long" in lowered, files)
            )
            session.connection = session.connection.cursor()
            return session
    given = parameters.values() if isinstance(parameters, dict) else parameters or ()
    pins = [f"\n-- {ref}" for ref in given if isinstance(ref, str) and "@" in ref and REF.fullmatch(ref)]
    return session_for(catalogue, settings, query + "".join(pins))  # A parameter may pin a version too.
