"""Intermediate arrays that later passes read again: in memory while they fit, else in files."""

import shutil
import tempfile
import uuid
import weakref
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from featstore.core.execute import resources

_MOST_HELD = 1 << 29  # Past this, the system's file cache serves as well and gives way under pressure.


def fits(size: int) -> bool:
    """Whether `size` bytes of intermediate results may stay in this process."""
    allowed = resources()
    return allowed.client is None and size <= min(allowed.memory // 4, _MOST_HELD)


@dataclass(frozen=True)
class Kept:
    """Arrays that a task kept. Cheap to send when they are in files."""

    items: tuple[np.ndarray | Path, ...]

    def read(self) -> tuple[np.ndarray, ...]:
        """The arrays. A file is mapped, so only the pages that are touched are read."""
        return tuple(
            np.asarray(np.load(item, mmap_mode="c")) if isinstance(item, Path) else item
            for item in self.items
        )


class Scratch:
    """A place for about `size` bytes (None: in files). Tasks may be given it; it ends with the original."""

    def __init__(self, size: int | None) -> None:
        self.folder: Path | None = None
        if size is None or not fits(size):
            self.folder = Path(tempfile.mkdtemp(prefix="featstore-", dir=resources().scratch))
            weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)

    def keep(self, *arrays: np.ndarray) -> Kept:
        if self.folder is None:
            return Kept(arrays)
        paths = tuple(self.folder / f"{uuid.uuid4().hex}.npy" for _ in arrays)
        for path, array in zip(paths, arrays, strict=True):
            np.save(path, array)
        return Kept(paths)
