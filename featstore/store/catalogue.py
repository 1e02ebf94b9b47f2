"""Which names and versions a store holds. Reading takes no lock and writes nothing."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from featstore.core.errors import FeatstoreError, log, some, unknown
from featstore.store.manifest import Version

REMOVED = "REMOVED"
REF = re.compile(r"([a-z_][a-z0-9_]{0,99})(?:@([0-9]+))?")


def check_name(name: str) -> None:
    """Names are lower-case identifiers: they are folders, and views that ignore case."""
    if not (match := REF.fullmatch(name)):
        suggestion = re.sub(r"\W+", "_", name.lower(), flags=re.ASCII).strip("_0123456789")[:60] or "data"
        raise FeatstoreError(
            f"{name!r} cannot be a name. Use up to 100 lower-case letters, digits and underscores, "
            f"starting with a letter, such as {suggestion!r}."
        )
    if match[2]:
        raise FeatstoreError(f"{name} would pin a version, and versions never change. Write to {match[1]!r}.")


def _listing(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))  # noqa: PTH208
    except (FileNotFoundError, NotADirectoryError):
        return []


def own_files(folder: Path) -> list[str]:
    """Entries that a writer named. A store may share its folder with others' files, as in `--store .`."""
    return [name for name in _listing(folder) if re.fullmatch(r"[0-9a-f]{32}(\.lock|\.json)?", name)]


class Catalogue:
    def __init__(self, root: Path, stamp: str | None = None) -> None:
        self.root = root
        self.stamp = stamp  # recorded in what is published, so that a spec file knows what is current
        self.objects = root / "objects"
        self.removals = root / "removals"
        self.work = root / "work"

    @property
    def read_only(self) -> bool:
        return self.root.exists() and not any(os.access(path, os.W_OK) for path in (self.work, self.root))

    def pending_removals(self) -> dict[Path, list[str]]:
        """Removals that are committed but whose files may still be there."""
        records = {}
        for name in own_files(self.removals):
            with suppress(FileNotFoundError):  # Finished meanwhile, so the tombstones are in place.
                records[self.removals / name] = json.loads((self.removals / name).read_bytes())
        return records

    def used_numbers(self, name: str) -> list[int]:
        return sorted(int(entry) for entry in _listing(self.objects / name) if entry.isdecimal())

    def numbers(self, name: str) -> list[int]:
        """The live versions of `name`, oldest first."""
        removed = {ref for refs in self.pending_removals().values() for ref in refs}
        return [
            number
            for number in self.used_numbers(name)
            if f"{name}@{number}" not in removed
            and not (self.objects / f"{name}/{number}/{REMOVED}").exists()
        ]

    def folders(self) -> list[str]:
        """Every name that was ever used."""
        return [name for name in _listing(self.objects) if REF.fullmatch(name)]

    def names(self) -> list[str]:
        return [name for name in self.folders() if self.numbers(name)]

    def refs(self, name: str | None = None) -> list[str]:
        """The live versions of `name`, or of every name."""
        names = self.folders() if name is None else [name]
        return [f"{each}@{number}" for each in names for number in self.numbers(each)]

    def holds(self, ref: str) -> bool:
        match = REF.fullmatch(ref)
        live = self.numbers(match[1]) if match else []
        return int(match[2]) in live if match and match[2] else bool(live)

    def locate(self, ref: str) -> tuple[str, int]:
        """The live version that `name` or `name@N` means."""
        match = REF.fullmatch(ref)
        if not match or not (used := self.used_numbers(match[1])):
            if not self.objects.is_dir():
                raise FeatstoreError(
                    f"There is no {ref!r}: no store is at {self.root} yet. Load data first, "
                    "or name one with --store."
                )
            raise unknown("dataset, table, model or evaluation", ref, self.names())
        name, live = match[1], self.numbers(match[1])
        number = int(match[2]) if match[2] else max(live or used)
        if number in live:
            return name, number
        if number in used:
            raise FeatstoreError(f"{ref} has been removed.")
        raise FeatstoreError(
            f"There is no version {ref}. The versions of {name} are {some(live, 10) or 'gone'}."
        )

    def get(self, ref: str, *kinds: str) -> Version:
        name, number = self.locate(ref)
        version = Version.open(self.objects / name / str(number))
        if kinds and version.kind not in kinds:
            raise FeatstoreError(f"This needs a {' or '.join(kinds)}, but {ref} is a stored {version.kind}.")
        return version

    def versions(self, name: str | None = None) -> Iterator[Version]:
        """Those of `refs` that can be read. The others are named in a warning."""
        for ref in self.refs(name):
            try:
                yield Version.open(self.objects / ref.replace("@", "/"))
            except FeatstoreError as error:
                log.warning("%s", error)
