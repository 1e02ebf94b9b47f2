"""One published version: an immutable folder, and the manifest that lists its files."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from featstore.core.errors import FeatstoreError, unreadable

FORMAT = 1
MANIFEST = "manifest.json"
_SMALL = 1 << 18


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def json_hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class Version:
    name: str
    number: int
    path: Path
    manifest: dict[str, Any]

    @classmethod
    def open(cls, path: Path) -> "Version":
        try:
            manifest = json.loads((path / MANIFEST).read_bytes())
            if manifest["format"] > FORMAT:
                raise FeatstoreError(
                    f"{path.parent.name}@{path.name} is in store format {manifest['format']}, which is newer "
                    f"than this featstore's format {FORMAT}. Upgrade featstore to read it."
                )
            checksum = manifest.pop("checksum")
        except FeatstoreError:
            raise
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise unreadable(path / MANIFEST, error) from None
        if checksum != json_hash(manifest):
            raise unreadable(path / MANIFEST, "its checksum does not match")
        if any(Path(name).name != name for name in manifest["files"]):
            raise unreadable(path / MANIFEST, "it lists a file outside its folder")
        return cls(path.parent.name, int(path.name), path, manifest)

    @property
    def ref(self) -> str:
        return f"{self.name}@{self.number}"

    @property
    def kind(self) -> str:
        return self.manifest["kind"]

    @property
    def details(self) -> dict[str, Any]:
        return self.manifest["details"]

    @property
    def inputs(self) -> list[str]:
        return [entry["ref"] for entry in self.manifest["inputs"]]

    @property
    def content_hash(self) -> str:
        """The same for the same data and meaning, whenever and wherever it was written."""
        files = self.manifest["files"]
        data = {name: files[name]["sha256"] for name in files if name.endswith(".parquet")}
        return json_hash([data, *map(self.details.get, ("alphabet", "groups", "positive", "recipe"))])

    def continues(self, earlier: "Version") -> bool:
        """Whether this is `earlier` with parts appended."""
        return all(
            self.manifest["files"].get(name) == entry for name, entry in earlier.manifest["files"].items()
        )

    def files(self, stem: str) -> list[Path]:
        """The listed files of one series, such as `samples`, in order.

        Small ones are checked whole. Large ones are checked for size, and by page when Python reads them.
        """
        names = sorted(name for name in self.manifest["files"] if name.startswith((f"{stem}-", f"{stem}.")))
        for name in names:
            self.check(name, content=self.manifest["files"][name]["bytes"] <= _SMALL)
        return [self.path / name for name in names]

    def file(self, stem: str) -> Path:
        [path] = self.files(stem)
        return path

    def check(self, name: str, content: bool = True) -> None:
        path, listed = self.path / name, self.manifest["files"][name]
        try:
            if (size := path.stat().st_size) != listed["bytes"]:
                raise unreadable(path, f"it has {size:,} bytes, not {listed['bytes']:,}")
            if content and file_hash(path) != listed["sha256"]:
                raise unreadable(path, "its checksum does not match")
        except OSError as error:
            raise unreadable(path, error.strerror) from None
