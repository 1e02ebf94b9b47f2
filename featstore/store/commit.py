"""Changing a store. Every change is prepared aside and takes effect with one rename."""

import errno
import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from featstore import __version__
from featstore.core.errors import FeatstoreError
from featstore.core.execute import using
from featstore.store.catalogue import REF, REMOVED, Catalogue, check_name, own_files
from featstore.store.manifest import FORMAT, MANIFEST, Version, file_hash, json_hash

Files = dict[str, dict[str, Any]]  # a manifest's entries: name to size and checksum


def _flush(path: Path) -> None:
    if os.name == "nt" and path.is_dir():  # Windows cannot open a folder.
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def turn(catalogue: Catalogue) -> FileLock:
    """Held for the moment of a commit, so that nothing is removed just as it gains a dependant."""
    return FileLock(catalogue.root / "commit.lock")


def appending(catalogue: Catalogue, name: str) -> FileLock:
    """Appends to one name queue up, since each builds on the one before."""
    return FileLock(catalogue.root / f"append-{name}.lock")


@dataclass(frozen=True)
class Draft:
    """A version being written. Tasks on any worker may add files to it."""

    path: Path

    def add(self, name: str, write: Callable[[Path], object]) -> Files:
        """Have `write` make one file. A task that runs twice replaces it whole."""
        aside = self.path.with_name(uuid.uuid4().hex)
        write(aside)
        _flush(aside)
        entry = {"bytes": aside.stat().st_size, "sha256": file_hash(aside)}
        aside.replace(self.path / name)
        return {name: entry}

    def share(self, version: Version, *stems: str) -> Files:
        """Take over files of an earlier version, without a copy where the file system has hard links."""
        names = [path.name for stem in stems for path in version.files(stem)]
        for name in names:
            try:
                (self.path / name).hardlink_to(version.path / name)
            except OSError:
                _flush(shutil.copyfile(version.path / name, self.path / name))
        return {name: version.manifest["files"][name] for name in names}


def _erase(catalogue: Catalogue, refs: Iterable[str]) -> None:
    for match in filter(None, map(REF.fullmatch, refs)):
        folder = catalogue.objects / match[1] / str(match[2])
        # The tombstone keeps the number from being used again. It needs no block of a full disk.
        (folder / REMOVED).touch()
        _flush(folder)
        for path in folder.iterdir():
            if path.name != REMOVED and path.is_file():
                path.unlink()


def _finish_removals(catalogue: Catalogue) -> None:
    for record, refs in catalogue.pending_removals().items():
        _erase(catalogue, refs)
        record.unlink()


def _clear_leftovers(catalogue: Catalogue) -> None:
    """A writer holds its lock for as long as it lives, so a lock that can be taken marks a dead one."""
    _finish_removals(catalogue)
    for name in {name.removesuffix(".lock") for name in own_files(catalogue.work)}:
        lock = catalogue.work / f"{name}.lock"
        with suppress(Timeout, PermissionError), FileLock(lock, blocking=False):
            shutil.rmtree(lock.with_suffix(""), ignore_errors=True)
            lock.unlink(missing_ok=True)


@contextmanager
def workspace(catalogue: Catalogue) -> Iterator[Path]:
    """A folder inside the store for drafts and scratch files. It is gone afterwards, whatever happens."""
    catalogue.work.mkdir(parents=True, exist_ok=True)
    folder = catalogue.work / uuid.uuid4().hex
    lock = folder.with_suffix(".lock")
    with ExitStack() as stack:
        stack.callback(lock.unlink, missing_ok=True)
        with turn(catalogue):
            _clear_leftovers(catalogue)
            stack.enter_context(FileLock(lock))
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        folder.mkdir()
        yield folder


@contextmanager
def scratch_folder(catalogue: Catalogue) -> Iterator[Path]:
    """For work that stores nothing: inside the store, where workers see it, unless that is read-only."""
    with ExitStack() as stack:
        try:
            folder = stack.enter_context(workspace(catalogue))
        except OSError:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="featstore-")))
        with using(scratch=folder):
            yield folder


def _check_writable(catalogue: Catalogue) -> None:
    if catalogue.read_only:
        raise FeatstoreError(f"You may not write to the store {catalogue.root}. Work on a copy of it.")


def _check_kind(catalogue: Catalogue, name: str, kind: str) -> None:
    check_name(name)
    try:
        present = catalogue.get(name).kind
    except FeatstoreError:  # New, removed or damaged: a new version is welcome.
        return
    if present != kind:
        raise FeatstoreError(f"{name} is already a stored {present}. Give the {kind} another name.")


@contextmanager
def drafting(catalogue: Catalogue, name: str, kind: str) -> Iterator[Draft]:
    _check_writable(catalogue)
    _check_kind(catalogue, name, kind)
    with workspace(catalogue) as folder, using(scratch=folder):
        (folder / "draft").mkdir()
        yield Draft(folder / "draft")


def publish(
    catalogue: Catalogue,
    draft: Draft,
    name: str,
    kind: str,
    *,
    files: Files,
    details: dict[str, Any],
    request: dict[str, Any],
    inputs: Mapping[str, Version] = {},
    sources: Sequence[dict[str, str]] = (),
    follows: Version | None = None,
) -> Version:
    """Commit `draft` as the next version of `name`. `inputs` maps names, as given, to what they meant."""
    manifest = {
        "format": FORMAT,
        "kind": kind,
        "created": datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S"),
        "featstore": __version__,
        "request": {key: value for key, value in request.items() if value is not None},
        "inputs": [
            {"ref": version.ref, "pinned": "@" in given, "sha256": version.content_hash}
            for given, version in inputs.items()
        ],
        "sources": list(sources),
        "stamp": catalogue.stamp,
        "details": details,
        "files": dict(sorted(files.items())),
    }
    text = json.dumps({**manifest, "checksum": json_hash(manifest)}, indent=1)
    draft.add(MANIFEST, lambda path: path.write_text(text, encoding="ascii"))
    _flush(draft.path)
    folder = catalogue.objects / name
    with turn(catalogue):
        _check_kind(catalogue, name, kind)
        for version in inputs.values():
            catalogue.locate(version.ref)
        if follows is not None and catalogue.locate(name) != (name, follows.number):
            raise FeatstoreError(f"{name} was replaced while this was being added to it. Nothing was added.")
        folder.mkdir(parents=True, exist_ok=True)
        target = draft.path.rename(folder / str(max(catalogue.used_numbers(name), default=0) + 1))
        for changed in (folder, catalogue.objects, catalogue.root):
            _flush(changed)
        return Version.open(target)


def _record_removal(catalogue: Catalogue, refs: list[str]) -> None:
    aside = catalogue.removals / "draft"  # One name serves, since removals take turns.
    catalogue.removals.mkdir(exist_ok=True)
    try:
        aside.write_text(json.dumps(refs), encoding="ascii")
        _flush(aside)
        aside.rename(aside.with_name(f"{uuid.uuid4().hex}.json"))
    finally:
        aside.unlink(missing_ok=True)
    _flush(catalogue.removals)


def remove(catalogue: Catalogue, choose: Callable[[], list[str]]) -> list[str]:
    """Remove the versions that `choose` names, all or none. It runs while no one else can commit."""
    _check_writable(catalogue)
    with turn(catalogue):
        _clear_leftovers(catalogue)
        if refs := choose():
            try:
                _record_removal(catalogue, refs)
            except OSError as error:
                if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                    raise
                _erase(catalogue, reversed(refs))  # Removing is how a full disk is freed: go one by one.
            _finish_removals(catalogue)
        return refs
