"""`load`: from files, data in memory or SQL, as a new dataset or on the end of one."""

from dataclasses import fields
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any

from featstore.core.errors import FeatstoreError, log, unknown
from featstore.read import Options, Reading, read
from featstore.store.commit import appending
from featstore.store.manifest import Version
from featstore.store.parts import store_reading

if TYPE_CHECKING:
    from featstore.store.store import Store

_IN_MEMORY = ("ids", "feature_names", "known_features")


def reading_of(sources: list[Any], options: dict[str, Any]) -> Reading:
    known = [field.name for field in fields(Options)]
    for key in options.keys() - {*known, *_IN_MEMORY}:
        raise unknown("option", key, known)
    extra = {key: options[key] for key in _IN_MEMORY if key in options}
    return read(sources, Options(**{key: options[key] for key in known if key in options}), **extra)


def _spelled(value: Any) -> Any:
    """A source or an option as the command line would give it."""
    match value:
        case str() | bool() | int() | None:
            return value
        case PathLike():
            return fspath(value)
    return f"<{type(value).__name__} in memory>"


def _request(sources: list[Any], options: dict[str, Any]) -> dict[str, Any]:
    defaults = Options()
    changed = {
        key: list(value) if key == "annotations" and not isinstance(value, str) else _spelled(value)
        for key, value in options.items()
        if hasattr(defaults, key) and value is not getattr(defaults, key)
    }
    files = [
        "=".join(str(_spelled(side)) for side in source)
        if isinstance(source, tuple) and len(source) == 2
        else _spelled(source)
        for source in sources
    ]
    return {"files": files, **changed}


def load(
    store: "Store",
    name: str,
    sources: list[Any],
    sql: str | None,
    groups: str | None,
    append: bool,
    options: dict[str, Any],
) -> Version:
    if bool(sources) == (sql is not None):
        raise FeatstoreError("Give the files to load, or a query with --sql, but not both.")
    request = {**_request(sources, options), "sql": sql, "groups": groups}
    if sql is not None:
        from featstore.store.derived import derive

        if append:
            raise FeatstoreError("--append takes files. To add rows by SQL, write the query with UNION ALL.")
        version = derive(store, name, sql, options, request)
    elif append:
        from featstore.store.append import append as add_to
        from featstore.store.append import inherited

        store.catalogue.get(name, "dataset")
        with appending(store.catalogue, name):
            old = store[name]
            version = add_to(old, reading_of(sources, inherited(old, options)), request)
    else:
        version = store_reading(store.catalogue, name, reading_of(sources, options), request)
    heading = f"Loaded {version.ref}" + f", now of {version.details['samples']:,} samples, by adding" * append
    log.info("%s", "\n  ".join([heading, *version.details["summary"]]))
    return version
