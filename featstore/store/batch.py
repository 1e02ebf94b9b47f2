"""Bringing a store up to date with a spec file.

Each version made here carries a stamp: the hash of its entry, its files and its inputs' versions. An entry is
current if its latest version has the stamp that it would get now. So a run that was cut short resumes.
"""

import re
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from copy import copy
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from featstore.core.errors import FeatstoreError, log, unknown
from featstore.read import Options, input_files
from featstore.store.catalogue import Catalogue
from featstore.store.lineage import files_in
from featstore.store.manifest import Version, file_hash, json_hash
from featstore.store.spec import SIDE_FILES, Entry, read_spec

if TYPE_CHECKING:
    from featstore.store.store import Store

_SOURCES = {"table": ["dataset"], "model": ["dataset", "table"], "evaluation": ["dataset", "table", "model"]}


@contextmanager
def _blaming(entry: Entry, key: str) -> Iterator[None]:
    try:
        yield
    except (FeatstoreError, OSError) as error:
        raise entry.fault(key, error) from None


def _file_hashes(entry: Entry) -> list[str]:
    """Of the data files, and of the files that steps or a query name."""
    paths = [
        Path(name)
        for name in re.findall(
            r"file=([^,'\"]+?)(?=[,'\"]|\+[a-z]+\b|$)", str(entry.settings.get("features"))
        )
    ]
    for key in entry.settings.keys() & SIDE_FILES:
        with _blaming(entry, key):
            Path(entry.settings[key]).stat()
    with _blaming(entry, "files" if entry.files else "features"):
        if entry.files:
            options = {
                field.name: entry.settings[field.name]
                for field in fields(Options)
                if field.name in entry.settings
            }
            paths = input_files(entry.files, Options(**options))
        return [file_hash(path) for path in paths + files_in(entry.settings.get("sql", ""))]


def _latest(catalogue: Catalogue, name: str) -> Version | None:
    try:
        return catalogue.get(name)
    except FeatstoreError:
        return None


def _stamp(catalogue: Catalogue, entry: Entry, hashes: list[str]) -> str:
    """The entry's own hash, then its inputs'."""
    inputs = [catalogue.locate(ref) for ref in entry.named if catalogue.holds(ref)]
    return f"{json_hash([entry.settings, hashes])}:{json_hash(inputs)}"


def _check_names(catalogue: Catalogue, entry: Entry, kinds: dict[str, str]) -> None:
    if (present := _latest(catalogue, entry.name)) and present.kind != entry.kind:
        raise entry.fault(None, f"{entry.name} is already a stored {present.kind}.")
    for key, allowed in {"from": _SOURCES.get(entry.kind, []), "test": ["dataset"]}.items():
        if (ref := entry.settings.get(key)) is None:
            continue
        with _blaming(entry, key):
            if ref not in kinds and "@" not in ref and not catalogue.holds(ref):
                raise unknown("entry or stored name", ref, {*kinds, *catalogue.names()})
            if (kind := kinds.get(ref) or catalogue.get(ref).kind) not in allowed:
                raise FeatstoreError(f"This needs a {' or '.join(allowed)}, but {ref} is a {kind}.")


def _check_work(entry: Entry) -> None:
    """Steps and SQL. Only entries that will run are checked, since this imports scikit-learn."""
    import duckdb

    from featstore.recipes import grid
    from featstore.store.materialize import only

    for role in {"features", "prepare", "select", "model"} & entry.settings.keys():
        with _blaming(entry, role):
            recipes = grid("sequences", **{role: entry.settings[role]})
            if entry.kind == "table":
                only(recipes)
    for key, query in {"sql": "{}", "fit_on": "SELECT ({}\n)"}.items():
        try:
            duckdb.extract_statements(query.format(entry.settings.get(key, "SELECT 1")))
        except duckdb.Error as error:
            raise entry.fault(key, error) from None


def _make(store: "Store", entry: Entry, stamp: str) -> None:
    stamped = copy(store)
    stamped.catalogue = Catalogue(store.path, stamp)
    settings = {key: value for key, value in entry.settings.items() if key not in ("from", "files", "extend")}
    source = entry.settings.get("from", "")
    if entry.kind == "dataset":
        if (old := _latest(store.catalogue, entry.name)) and old.manifest["request"].get("append"):
            log.warning("The samples appended outside the spec stay in %s. Add their files to it.", old.ref)
        stamped.load(entry.name, *entry.files, **settings)
    elif entry.kind == "evaluation":
        stamped.evaluate(source, name=entry.name, **settings)
    elif entry.kind == "model":
        stamped.train(entry.name, source, **settings)
    elif entry.settings.get("extend") and _extends(store.catalogue, entry, stamp):
        stamped.extend(entry.name)
    else:
        stamped.materialize(entry.name, source, **settings)


def _extends(catalogue: Catalogue, entry: Entry, stamp: str) -> bool:
    """Whether the entry is unchanged, and its dataset has only been appended to."""
    table = _latest(catalogue, entry.name)
    if table is None or not (table.manifest["stamp"] or "").startswith(stamp.partition(":")[0]):
        return False
    dataset = catalogue.get(entry.settings["from"])
    return dataset.details["samples"] > table.details["samples"] and dataset.continues(
        catalogue.get(table.details["dataset"])
    )


def _reason(catalogue: Catalogue, entry: Entry, stamp: str, due: set[str]) -> str | None:
    """Why the entry must be made, or None if it is current."""
    if (latest := _latest(catalogue, entry.name)) is None:
        return "new"
    if (had := latest.manifest["stamp"]) is None:
        return "made outside the spec"
    if had.partition(":")[0] != stamp.partition(":")[0]:
        return "its settings or files changed"
    return "an input changed" if had != stamp or due & set(entry.named) else None


def bring_up_to_date(store: "Store", path: Path, dry_run: bool) -> list[dict[str, Any]]:
    entries, catalogue = read_spec(path), store.catalogue
    kinds = {entry.name: entry.kind for entry in entries}
    hashes = {}
    reasons: dict[str, str] = {}
    with chdir(path.absolute().parent):
        for entry in entries:
            _check_names(catalogue, entry, kinds)
            hashes[entry.name] = _file_hashes(entry)
            if reason := _reason(
                catalogue, entry, _stamp(catalogue, entry, hashes[entry.name]), set(reasons)
            ):
                reasons[entry.name] = reason
                _check_work(entry)
        for entry in (entry for entry in entries if entry.name in reasons and not dry_run):
            log.info("Making %s.%s (%s)", entry.section, entry.name, reasons[entry.name])
            try:
                _make(store, entry, _stamp(catalogue, entry, hashes[entry.name]))
            except FeatstoreError as error:
                raise FeatstoreError(f"{entry.section}.{entry.name}: {error}") from None
    return [
        {
            "name": entry.name,
            "kind": entry.kind,
            "version": max(catalogue.numbers(entry.name), default=None),
            "action": "current" if entry.name not in reasons else "would make" if dry_run else "made",
            "reason": reasons.get(entry.name),
        }
        for entry in entries
    ]
