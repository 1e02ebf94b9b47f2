"""FASTA. Each piece of the file is cut at its newlines by array operations, with no loop over records.

The fast FASTA libraries each lose records silently, refuse ordinary files or lack wheels.
"""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np
import polars as pl
import pyarrow as pa

from featstore.core.errors import some
from featstore.core.sequences import buffers
from featstore.read import names
from featstore.read.parts import Samples, as_text, named
from featstore.read.sources import Source

_BEFORE = r"(?:^|[\s,;|\[])"
_KEY = r"[A-Za-z_]\w*"
_VALUE = r'"[^"]*"|[^\s,;|\]]*'
_SPECIES = r"[^=]+?(?: [A-Z]{2}=|$)"  # UniProt's OS= has spaces and no quotes.
_SAMPLE = 1000  # headers that show which fields there are
_MOST_FIELDS = 20
_MOST_CLASSES = 20  # With more variety, the words after a label are a description.
_COMMENT = ";#!"


def _strings(letters: bytes | np.ndarray, offsets: np.ndarray) -> pa.LargeStringArray:
    return pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(letters))


def _cut(text: bytes) -> tuple[pl.Series, pa.LargeStringArray]:
    """The headers and sequences of whole records."""
    raw = np.frombuffer(text, np.uint8)
    starts = np.append(0, np.flatnonzero(raw == ord("\n")) + 1)
    lines = _strings(text.replace(b"\n", b""), starts - np.arange(len(starts)))
    first = raw[starts[:-1]]
    is_header = first == ord(">")
    is_sequence = ~is_header & ~np.isin(first, list(_COMMENT.encode()))
    letters, offsets = buffers(lines.filter(is_sequence))
    before = np.cumsum(is_sequence)[is_header]
    headers = pl.Series(lines.filter(is_header)).str.strip_prefix(">").str.strip_chars()
    return headers, _strings(letters, np.append(offsets[before], offsets[-1]))


def _whole_records(source: Source) -> Iterator[bytes]:
    pending: list[bytes] = []

    def joined() -> bytes:
        pending[:] = [b"".join(pending)]  # Frees the pieces, which may be a chromosome's.
        return pending.pop()

    for chunk in source.chunks():
        if not pending:
            first = re.search(r"^[ \t]*>", chunk, re.MULTILINE)
            _check_preamble(source, chunk[: first.start()] if first else chunk)
            pending += [chunk[first.end() - 1 :].encode()] if first else []
            continue
        text = chunk.encode()
        start = text.find(b"\n>") + 1
        if start or text.startswith(b">"):
            pending.append(text[:start])
            yield joined()
        pending.append(text[start:])
    if not pending:
        raise source.error("there is no FASTA record. A record starts with a line that starts with '>'.")
    yield joined()


def _check_preamble(source: Source, text: str) -> None:
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if line.isalpha():
            raise source.error(f"{line[:30]!r} has no '>' header above it.", f"line {number}")
        if line and line[0] not in _COMMENT:
            source.note(f"Left out the text above the first record of {source.name}.")


def records(source: Source) -> Iterator[tuple[pl.Series, pa.LargeStringArray]]:
    return map(_cut, _whole_records(source))


def read(source: Source) -> Iterator[Samples]:
    return described(source, records(source))


def _keys(headers: pl.Series, wanted: str | None) -> list[str]:
    """The keys of the `key=value` fields that most of the first headers have, and the label's."""
    sample = headers.head(_SAMPLE).to_list()
    field = re.compile(f"{_BEFORE}({_KEY})=")
    counts = Counter(key for header in sample for key in dict.fromkeys(field.findall(header)))
    usual = [key for key, count in counts.items() if 2 * count >= len(sample)][:_MOST_FIELDS]
    return list(dict.fromkeys([*usual, *(key for key in counts if key == wanted), "label"]))


def described(source: Source, pieces: Iterator[tuple[pl.Series, pa.LargeStringArray]]) -> Iterator[Samples]:
    """Take each header apart: an id, `key=value` fields, and a description if it says more."""
    keys: list[str] = []
    for headers, sequences in pieces:
        keys = keys or _keys(headers, source.options.label_column)
        fields = {key: _field(headers, key) for key in keys}
        fields = {key: values for key, values in fields.items() if values.null_count() < len(values)}
        taken = f"(?:{'|'.join(keys)})=(?:{_VALUE})"
        bare = headers.str.extract(r"^\S*", 0).str.replace(f"{_BEFORE}{taken}.*", "")
        ids = bare.replace("", None)
        if "id" in fields and ids.null_count() == len(ids):
            ids = fields.pop("id")
        columns = list(fields.items())
        label = "label" if "label" in fields else next(filter(names.LABEL.fullmatch, fields), None)
        if not headers.str.contains(f"^\\S*(?:[\\s,;|\\[\\]]+{taken})*[\\s,;|\\]]*$").all():
            columns.append(("description", as_text(headers.str.strip_prefix(bare))))
            if key := source.options.label_column or label:
                _check_whole_labels(source, headers.gather_every(len(headers) // _SAMPLE + 1), key)
        yield Samples(ids, named(columns), label, sequences, headers)


def _check_whole_labels(source: Source, headers: pl.Series, key: str) -> None:
    """A value ends at a space, which must not make one class of `T cell` and `T helper`."""
    if source.label or source.options.label_pattern or source.options.labels is not None:
        return
    words = headers.str.extract(
        f'(?:^|[\\s,;|]){re.escape(key)}=([^",;|]+?)(?: +{_KEY}=|[,;|]|$)'
    ).drop_nulls()
    longer = words.unique().sort()
    merged = longer.filter(longer.str.extract(r"^\S*", 0).is_duplicated())
    if len(merged) and len(longer) <= min(_MOST_CLASSES, len(words) / 2):
        raise source.error(
            f"{some(merged, 3)} may be one class or several. Say which: --label-pattern '{key}=(\\S+)' "
            f"takes one word, and '{key}=(.+)' the rest of the header."
        )


def _field(headers: pl.Series, key: str) -> pl.Series:
    if key == "OS":
        return as_text(headers.str.extract(f" OS=({_SPECIES})").str.replace(" [A-Z]{2}=$", ""))
    # A whole match is found three times as fast as a group.
    found = headers.str.extract(f"\\[{key}=[^\\]]*|{_BEFORE}{key}=(?:{_VALUE})", 0)
    return as_text(found.str.splitn("=", 2).struct[1].str.strip_chars('"'))
