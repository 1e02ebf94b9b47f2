"""What a version was made from, whether that has changed, and what depends on it."""

import re
import shlex
from collections.abc import Iterator
from glob import glob
from pathlib import Path
from typing import Any

from featstore.core.errors import FeatstoreError, some
from featstore.store.catalogue import Catalogue
from featstore.store.manifest import Version, file_hash


def files_in(query: str) -> list[Path]:
    """The files that a query names, as in `JOIN 'clinical.csv'`."""
    patterns = re.findall(r"""['"]([^'"]+\.\w+)(?=['"])""", query)
    found = (Path(name) for pattern in patterns for name in sorted(glob(pattern, recursive=True)))  # noqa: PTH207
    return [path for path in dict.fromkeys(found) if path.is_file()]


def changes(
    catalogue: Catalogue, version: Version, files: bool = False, through: tuple[str, ...] = ()
) -> Iterator[str]:
    """Why `version` is stale. With `files`, source files that are still in place are hashed again.

    `through` holds the names followed so far, since queries can define two names by each other.
    """
    through = (*through, version.name)
    for source in version.manifest["sources"] if files else ():
        path = Path(source["path"])
        if path.is_file() and file_hash(path) != source["sha256"]:
            yield f"{path} has changed"
    for entry in version.manifest["inputs"]:
        name = entry["ref"].partition("@")[0]
        if entry["pinned"] or name in through:
            continue
        try:
            latest = catalogue.get(name)
        except FeatstoreError as error:
            yield str(error)
            continue
        if latest.content_hash != entry["sha256"]:
            yield f"made from {entry['ref']}, which differs from {latest.ref}"
        yield from changes(catalogue, latest, files, through)


def command(version: Version) -> str:
    """The command line that makes `version` again."""
    request = dict(version.manifest["request"])
    verb = {"dataset": "load", "table": "materialize", "model": "train", "evaluation": "evaluate"}[
        version.kind
    ]
    if version.kind == "evaluation":
        words = [request.pop("from"), "--name", version.name]
    else:
        words = [version.name, *request.pop("files", [])]
    for key, given in request.items():
        for value in given if isinstance(given, list) else [given]:
            option = key.replace("_", "-")
            if isinstance(value, bool):
                words.append(f"--{option}" if value else f"--no-{option}")
            else:
                words += (
                    [f"--{option}={value}"] if str(value).startswith("-") else [f"--{option}", str(value)]
                )
    return shlex.join(["featstore", verb, *words])


def commands(catalogue: Catalogue, version: Version) -> list[str]:
    """The commands that make `version` and all that it was made from, in order."""
    earlier = [line for ref in version.inputs for line in commands(catalogue, catalogue.get(ref))]
    return list(dict.fromkeys([*earlier, *version.details.get("earlier_commands", []), command(version)]))


def summary(catalogue: Catalogue, version: Version) -> dict[str, Any]:
    """A row of `ls`."""
    return {
        "name": version.name,
        "version": version.number,
        "kind": version.kind,
        "samples": version.details["samples"],
        "features": version.details.get("features"),
        "from": ", ".join(version.inputs) or None,
        "stale": any(changes(catalogue, version)),
        "created": version.manifest["created"],
    }


def provenance(catalogue: Catalogue, version: Version) -> dict[str, Any]:
    """What `show` tells."""
    reasons = list(dict.fromkeys(changes(catalogue, version, files=True)))
    told = ("data", "alphabet", "classes", "positive", "groups", "steps", "seed", "fit_on", "fitted_samples")
    facts = {
        **summary(catalogue, version),
        "stale": bool(reasons),
        "stale_because": reasons,
        **{key: version.details.get(key) for key in told},
        "inputs": [f"{entry['ref']} sha256:{entry['sha256']}" for entry in version.manifest["inputs"]],
        "sources": [f"{entry['path']} sha256:{entry['sha256']}" for entry in version.manifest["sources"]],
        "sha256": version.content_hash,
        "featstore": version.manifest["featstore"],
        "command": command(version),
        "versions": catalogue.numbers(version.name),
        "used_by": [other.ref for other in catalogue.versions() if version.ref in other.inputs],
    }
    return {key: value for key, value in facts.items() if value not in (None, [], {})}


def removable(catalogue: Catalogue, ref: str, cascade: bool) -> list[str]:
    """The versions that removing `ref` takes. A bare name means all of its versions."""
    name, number = catalogue.locate(ref)
    doomed = [f"{name}@{n}" for n in ([number] if "@" in ref else catalogue.numbers(name))]
    versions = list(catalogue.versions())
    while users := [v.ref for v in versions if v.ref not in doomed and set(v.inputs) & set(doomed)]:
        if not cascade:
            raise FeatstoreError(
                f"{ref} is used by {some(users)}. Remove those first, or remove them with it by --cascade."
            )
        doomed += users
    return doomed


def prunable(catalogue: Catalogue, name: str | None, keep: int) -> list[str]:
    """Versions older than the last `keep` of their name, which nothing that stays depends on."""
    if keep < 1:
        raise FeatstoreError("--keep must be at least 1. To remove every version, use `featstore rm`.")
    if name is not None and "@" in name:
        raise FeatstoreError(f"Pruning takes a name. To remove one version, use `featstore rm {name}`.")
    names = catalogue.names() if name is None else [catalogue.locate(name)[0]]
    old = {f"{each}@{number}" for each in names for number in catalogue.numbers(each)[:-keep]}
    # A version that cannot be read stops this: it might depend on anything.
    inputs = {ref: catalogue.get(ref).inputs for ref in catalogue.refs()}
    while needed := old & {used for ref in inputs.keys() - old for used in inputs[ref]}:
        old -= needed
    return [ref for ref in inputs if ref in old]


def damage(catalogue: Catalogue, ref: str) -> list[str]:
    """Every fault of one version: its manifest, each file's checksum, and its inputs."""
    faults = []
    try:
        version = catalogue.get(ref)
        for name in version.manifest["files"]:
            try:
                version.check(name)
            except FeatstoreError as error:
                faults.append(str(error))
        faults += [f"Its input {used} is missing." for used in version.inputs if not catalogue.holds(used)]
    except FeatstoreError as error:
        faults.append(str(error))
    return faults if catalogue.holds(ref) else []  # Removed while it was being checked.
