"""The spec file: TOML that declares datasets, tables, evaluations and models."""

import re
import tomllib
from dataclasses import dataclass, fields, replace
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from featstore.core.errors import FeatstoreError, unknown
from featstore.read import Options
from featstore.store.catalogue import REF, check_name

SIDE_FILES = ("labels", "feature_annotations", "genome")
Steps = str | list[str]
Count = Annotated[int, msgspec.Meta(ge=0)]
_FITTED = {"from": str, "features": Steps, "prepare": Steps, "select": Steps, "seed": Count}
_READING = {field.name: str if field.type == Path | None else field.type for field in fields(Options)}
_SECTIONS: dict[str, dict[str, Any]] = {
    "datasets": {"files": Steps, "sql": str, "groups": str, **_READING},
    "tables": {**_FITTED, "fit_on": str, "extend": bool},
    "evaluations": {
        **_FITTED,
        "model": Steps,
        "cv": Annotated[int, msgspec.Meta(ge=2)] | Literal["loo"],
        "repeats": Annotated[int, msgspec.Meta(ge=1)],
        "groups": str,
        "test": str,
        "positive": str,
        "permutations": Count,
        "tune": bool,
        "near_copies": bool,
    },
    "models": {**_FITTED, "model": Steps, "fit_on": str},
}


class SpecError(FeatstoreError):
    """A fault in a spec file, found before any work."""

    exit_code = 2


@dataclass(frozen=True)
class Entry:
    section: str
    name: str
    settings: dict[str, Any]
    users: frozenset[str] = frozenset()  # the entries that are made from it

    @property
    def kind(self) -> str:
        return self.section.removesuffix("s")

    @property
    def files(self) -> list[str]:
        files = self.settings.get("files", [])
        return [files] if isinstance(files, str) else files

    @property
    def stated(self) -> list[str]:
        return [self.settings[key] for key in ("from", "test") if key in self.settings]

    @property
    def named(self) -> list[str]:
        """The names that it reads. Those of a query are guesses, of which the ones that exist count."""
        query = self.settings.get("sql", "").lower()

        def after(lead: str) -> list[str]:
            return [
                match[1] for match in re.finditer(rf'(?:{lead})(?:(?:long|main)\.)?"?({REF.pattern})', query)
            ]

        # After a comma, a word may as well be a column, and is one if its entry is made from this one.
        listed = after(r"[,(]\s*|'" if "meta" in query else r"[,(]\s*")
        guesses = after(r"\b(?:from|join|pivot|unpivot)\b\s*") + [
            ref for ref in listed if ref not in self.users
        ]
        return list(dict.fromkeys([*self.stated, *(guess for guess in guesses if guess != self.name)]))

    def fault(self, key: str | None, cause: object) -> SpecError:
        return SpecError(f"{'.'.join(filter(None, [self.section, self.name, key]))}: {cause}")


def _checked(entry: Entry) -> Entry:
    try:
        check_name(entry.name)
    except FeatstoreError as error:
        raise entry.fault(None, error) from None
    if not isinstance(entry.settings, dict):
        raise entry.fault(None, f"Write each entry as a table: [{entry.section}.NAME]")
    types = _SECTIONS[entry.section]
    for key, value in entry.settings.items():
        if key not in types:
            raise entry.fault(key, unknown("key", key, types))
        try:
            msgspec.convert(value, types[key])
        except msgspec.ValidationError as error:
            raise entry.fault(key, f"{error}.") from None
    if entry.kind == "dataset" and bool(entry.files) == bool(entry.settings.get("sql")):
        raise entry.fault("files", "Give either files or sql.")
    if any(name.rpartition("=")[2] == "-" for name in entry.files):
        raise entry.fault("files", "A spec cannot tell whether standard input has changed. Name a file.")
    if entry.kind != "dataset" and "from" not in entry.settings:
        raise entry.fault("from", "This key is required.")
    return entry


def _users(name: str, entries: dict[str, Entry]) -> frozenset[str]:
    found = {name}
    while more := {entry.name for entry in entries.values() if found & set(entry.stated)} - found:
        found |= more
    return frozenset(found)


def read_spec(path: Path) -> list[Entry]:
    """The file's entries, each after those that it reads."""
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise SpecError(f"Cannot read {path}: {getattr(error, 'strerror', error)}") from None
    entries: dict[str, Entry] = {}
    for section, tables in document.items():
        if section not in _SECTIONS or not isinstance(tables, dict):
            raise SpecError(f"{unknown('section', section, _SECTIONS)} Write each entry as [SECTION.NAME].")
        for name, settings in tables.items():
            entry = _checked(Entry(section, name, settings))
            if entries.setdefault(name, entry) is not entry:
                raise entry.fault(None, f"{entries[name].section}.{name} has that name already.")
    if not entries:
        raise SpecError(f"{path} declares nothing. Start with a [datasets.NAME] table.")
    for entry in [entry for entry in entries.values() if "sql" in entry.settings]:
        entries[entry.name] = replace(entry, users=_users(entry.name, entries))
    needs = {
        name: [used for ref in entry.named if (used := ref.partition("@")[0]) in entries]
        for name, entry in entries.items()
    }
    try:
        return [entries[name] for name in TopologicalSorter(needs).static_order()]
    except CycleError as error:
        circle = error.args[1]
        raise entries[circle[0]].fault("from", f"These depend on each other: {' > '.join(circle)}.") from None
