"""What the user named, as files that can be read more than once, or as objects in memory."""

import io
import os
import re
import shutil
import sys
import tempfile
import weakref
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from featstore.core.errors import FeatstoreError
from featstore.read.options import Options

CHUNK = 1 << 22  # letters of text that are parsed together
_HEAD = 1 << 20  # bytes that settle the format and the encoding
_BGZF_START = b"\x06\0BC\x02\0"  # bytes 10 to 16 of each block
_BGZF_END = _BGZF_START + b"\x1b\0\x03" + bytes(9)
_ESCAPED = re.compile("[\udc80-\udcff]")  # bytes that are no UTF-8
_WINDOWS = "Read {} as Windows-1252 text; --encoding names another."
_WITHOUT_MARK = {"utf-8": "utf-8-sig", "utf-16le": "utf-16", "utf-16be": "utf-16"}


@dataclass(frozen=True)
class Known:
    """Names from outside a table, which show where its samples and genes are."""

    samples: Collection[str] = ()
    features: Collection[str] = ()

    def fill(self, header: list[str]) -> bool:
        """Whether most of this row are known names."""
        return 2 * sum(name in self.samples or name in self.features for name in set(header[1:])) >= len(
            header
        )


@dataclass(eq=False)
class Source:
    name: str  # as messages give it
    options: Options
    path: Path = Path()
    data: Any = None  # an object in memory, in place of a path
    label: str | None = None  # of all its samples
    notes: list[str] = field(default_factory=list)
    known: Known = field(default_factory=Known)

    def error(self, problem: str, place: str = "") -> FeatstoreError:
        return FeatstoreError(f"{self.name}{place and ', '}{place}: {problem}")

    def note(self, text: str) -> None:
        """Add a line to the load's summary."""
        self.notes.append(text)

    @contextmanager
    def parsing(self, what: str) -> Iterator[None]:
        """Name the file when a library fails on it. Their parsers raise errors of every type."""
        try:
            yield
        except (FeatstoreError, MemoryError):
            raise
        except Exception as error:
            reason = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
            raise self.error(f"cannot be read as {what}: {reason}.") from None

    @contextmanager
    def binary(self) -> Iterator[IO[bytes]]:
        """The bytes, decompressed."""
        from xopen import xopen

        try:
            # Opened by number: xopen would trust a name, but browsers unpack a .gz and keep its name.
            with os.fdopen(os.open(self.path, os.O_RDONLY | getattr(os, "O_BINARY", 0)), "rb") as file:
                # bgzip cut between two blocks is valid gzip; only its last block tells.
                if file.read(16)[10:] == _BGZF_START:
                    file.seek(max(0, self.path.stat().st_size - len(_BGZF_END)))
                    if file.read() != _BGZF_END:
                        raise EOFError("bgzip's end marker is missing")
                file.seek(0)
                with xopen(file, "rb", threads=0) as stream:
                    yield stream
        except PermissionError:
            raise self.error("you have no permission to read it.") from None
        except (ValueError, MemoryError):
            raise
        except Exception as error:  # Each decompressor has its own type.
            raise self.error(f"the file is truncated or damaged ({error}). Copy it again.") from None

    @cached_property
    def head(self) -> bytes:
        """The first whole lines."""
        with self.binary() as stream:
            return stream.read(_HEAD) + stream.readline(_HEAD)

    @cached_property
    def encoding(self) -> str:
        from bs4.dammit import UnicodeDammit

        even = self.head + b"\n" * (2 - len(self.head) % 2)  # The head may end inside a UTF-16 newline.
        found = (
            self.options.encoding or UnicodeDammit(even, user_encodings=["utf-8", "cp1252"]).original_encoding
        )
        if found == "cp1252" and not self.options.encoding:
            self.note(_WINDOWS.format(self.name))
        return _WITHOUT_MARK.get(str(found), str(found))

    @contextmanager
    def text(self, errors: str = "strict") -> Iterator[IO[str]]:
        """The text, with every kind of line end as a newline."""
        with self.binary() as stream:
            try:
                text = io.TextIOWrapper(stream, self.encoding, errors)
            except LookupError:
                raise FeatstoreError(f"There is no --encoding {self.encoding!r}.") from None
            try:
                yield text
            except UnicodeError:
                raise self.error(
                    f"this is not {self.encoding.removesuffix('-sig')} text. "
                    "Name its encoding, as in --encoding cp1252."
                ) from None

    @cached_property
    def start(self) -> str:
        """The first whole lines as text, for telling the format."""
        with self.text() as text:
            return text.read(_HEAD // 4) + text.readline(_HEAD) + text.readline(_HEAD)

    def chunks(self) -> Iterator[str]:
        """The text in pieces of whole lines, each line with its newline."""
        # A head with no accent is UTF-8 and Windows-1252 alike, so the first accent has to tell.
        undecided = self.head.isascii() and not self.options.encoding
        with self.text("surrogateescape" if undecided else "strict") as text:
            while chunk := text.read(CHUNK) + text.readline():
                if undecided and not chunk.isascii() and _ESCAPED.search(chunk):
                    chunk = chunk.encode("utf-8", "surrogateescape").decode("cp1252")
                    self.note(_WINDOWS.format(self.name))
                if "\0" in chunk:
                    raise self.error("it holds zero bytes, so it is damaged, no text, or needs --encoding.")
                chunk = chunk.replace("\ufeff", "")  # `cat` leaves byte-order marks inside a file.
                yield chunk if chunk.endswith("\n") else chunk + "\n"

    def lines(self) -> Iterator[tuple[int, str]]:
        """Each line, without its newline, after its number."""
        return enumerate((line for chunk in self.chunks() for line in chunk.split("\n")[:-1]), 1)


def _labelled(given: Any) -> tuple[str | None, Any]:
    """Split `LABEL=FILE`. A path that exists is a path, though it holds `=`."""
    if isinstance(given, tuple) and len(given) == 2:
        return str(given[0]), given[1]
    if not isinstance(given, str) or "=" not in given or os.path.lexists(given):
        return None, given
    label, _, rest = given.partition("=")
    if rest != "-" and not (rest and os.path.lexists(Path(rest).expanduser())):
        raise FeatstoreError(f"There is no file {rest!r} (for the label {label!r}), nor {given!r}.")
    return label, rest


def _path(given: Any) -> Path | None:
    """The path that `given` names, if it names one."""
    if not isinstance(given, str | os.PathLike) or str(given) == "-":
        return None
    path = Path(given).expanduser()
    if not os.path.exists(path):  # noqa: PTH110 - `Path.exists` raises on a long name.
        raise FeatstoreError(f"There is no file {str(given)[:200]!r}.")
    return path


def _refuse_file_names(data: Any) -> None:
    """`peaks.fa` is made of amino acids and a gap, so a list of files would pass for proteins."""
    items = data.values() if isinstance(data, dict) else data if isinstance(data, list | tuple) else ()
    first = next(iter(items), None)
    name = str(first).rpartition("=")[2] if isinstance(first, str | os.PathLike) else ""
    if "." in name and os.path.exists(name):  # noqa: PTH110
        raise FeatstoreError(
            f"{name} is a file, but a list or a dict holds sequences. "
            'Give each file as its own argument, as in load("sites", "bound=a.fa", "free=b.fa").'
        )


def source(given: Any, options: Options, label: str | None = None, name: str = "The data") -> Source:
    """A file, a folder, `-` for standard input, or an object that messages will call `name`."""
    if given is None:
        raise FeatstoreError("Expected a file or data, but got None.")
    if not isinstance(given, str | os.PathLike):
        return Source(name, options, data=given, label=label)
    path = _path(given)
    if path and (path.is_file() or path.is_dir()):
        return Source(str(given), options, path, label=label)
    # A pipe can be read only once, so it is copied.
    handle, copy = tempfile.mkstemp(prefix="featstore-")
    piped = Source(str(path or "Standard input"), options, Path(copy), label=label)
    weakref.finalize(piped, piped.path.unlink, missing_ok=True)
    with (
        os.fdopen(handle, "wb") as target,
        path.open("rb") if path else nullcontext(sys.stdin.buffer) as pipe,
    ):
        shutil.copyfileobj(pipe, target)
    return piped


def sources(given: Iterable[Any], options: Options) -> list[Source]:
    found = [source(item, options, label) for label, item in map(_labelled, given)]
    if not found:
        raise FeatstoreError("Name at least one file to read.")
    seen = set()
    for each in found:
        _refuse_file_names(each.data)
        if each.label is not None and not each.label.strip():
            raise each.error("the label before '=' is empty.")
        if each.data is None and each.path.resolve() in seen:
            raise each.error("this file is named twice, which would count its samples twice.")
        seen.add(each.path.resolve() if each.data is None else None)
    return found


def tenx_files(path: Path) -> list[Path]:
    """The matrix, features and barcodes of a 10x folder, or those beside a `matrix.mtx` with its prefix."""
    folder = path if path.is_dir() else path.parent
    names = sorted(file.name for file in folder.iterdir() if not file.name.startswith("."))
    matrices = [name for name in names if "matrix.mtx" in name] if path.is_dir() else [path.name]
    if len(matrices) != 1:
        raise FeatstoreError(
            f"{path}: a folder is read as 10x output, with one matrix.mtx, but this has {len(matrices)}. "
            "Name the files to read."
        )
    prefix = matrices[0].partition("matrix.mtx")[0]
    files = [folder / matrices[0]]
    for kinds in ("features.tsv", "genes.tsv"), ("barcodes.tsv",):
        found = [name for name in names if name.startswith(tuple(prefix + kind for kind in kinds))]
        if not found:
            raise FeatstoreError(f"{path}: 10x output needs {prefix + kinds[0]} beside {matrices[0]}.")
        files.append(folder / found[0])
    return files


def input_files(given: Iterable[Any], options: Options) -> list[Path]:
    """Every file that reading would open, without parsing any. Pipes and objects are not among them."""
    named = [item for _, item in map(_labelled, given)]
    files = []
    for path in filter(
        None, map(_path, [*named, options.labels, options.feature_annotations, options.genome])
    ):
        if path.is_dir() or ".mtx" in path.suffixes:
            files += tenx_files(path)
        elif path.is_file():
            files.append(path)
    return files
