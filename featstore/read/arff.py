"""Weka's ARFF, dense or sparse. SciPy's reader takes no strings, and liac-arff is no longer kept."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import dropwhile

from featstore.read import names, records
from featstore.read.sources import Source
from featstore.read.table import Table

_WORD = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^\s,{}'"][^\s,{}]*"""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_WORD})\s*(\{{.*\}}|[a-z]+).*", re.IGNORECASE)
_CELL = re.compile(r"""\s*('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^,'"][^,]*|)\s*,""")
_PAIR = re.compile(rf"\s*([0-9]{{1,9}})\s+({_WORD})\s*,")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}


@dataclass(frozen=True)
class _Attribute:
    name: str
    kind: str  # "number", "nominal" or "text"
    zero: str  # what a sparse row means by leaving it out


def _unquoted(word: str) -> str:
    word = word.strip()
    if not word.startswith(("'", '"')):
        return "" if word == "?" else word
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), word[1:-1])


def _matches(source: Source, number: int, pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    """Successive matches that leave nothing between them. Each ends in a comma."""
    text, at = text + ",", 0
    while at < len(text):
        if not (match := pattern.match(text, at)):
            raise source.error(f"cannot read the value at {text[at : at + 30]!r}.", f"line {number}")
        yield match
        at = match.end()


def _lines(source: Source) -> records.Records:
    return ((number, text) for number, line in source.lines() if (text := line.strip()) and text[0] != "%")


def _attributes(source: Source) -> tuple[list[_Attribute], int]:
    """The attributes, and the line of `@data`."""
    found: list[_Attribute] = []
    for number, line in _lines(source):
        if line.lower().startswith("@data") and found:
            return found, number
        if line.lower().startswith("@relation"):
            continue
        match = _ATTRIBUTE.fullmatch(line)
        kind = match[2].lower() if match else ""
        if match and kind.startswith("{"):
            first = next(_matches(source, number, _CELL, match[2][1:-1]))[1]
            found.append(_Attribute(_unquoted(match[1]), "nominal", _unquoted(first)))
        elif match and kind in ("numeric", "real", "integer"):
            found.append(_Attribute(_unquoted(match[1]), "number", "0"))
        elif match and kind in ("string", "date"):
            found.append(_Attribute(_unquoted(match[1]), "text", ""))
        else:
            raise source.error(
                f"expected a numeric, nominal, string or date @attribute, but found {line[:60]!r}.",
                f"line {number}",
            )
    raise source.error("there is no @data line.")


def _records(source: Source, attributes: list[_Attribute], start: int) -> records.Records:
    zeros = [attribute.zero for attribute in attributes]
    for number, line in dropwhile(lambda numbered: numbered[0] <= start, _lines(source)):
        if line[0] == "{" and line[-1] == "}":
            cells = zeros.copy()
            for pair in _matches(source, number, _PAIR, line[1:-1]) if line[1:-1].strip() else ():
                if int(pair[1]) >= len(cells):
                    raise source.error(f"there is no attribute {pair[1]}.", f"line {number}")
                cells[int(pair[1])] = _unquoted(pair[2])
        elif re.search("['\"?]", line):
            cells = [_unquoted(match[1]) for match in _matches(source, number, _CELL, line)]
        else:
            cells = line.split("," if "," in line else None)
        yield number, records.GAP.join(cells)


def read(source: Source) -> Table:
    attributes, start = _attributes(source)
    header = [attribute.name for attribute in attributes]
    nominal = [column for column, attribute in enumerate(attributes) if attribute.kind == "nominal"]
    # Weka's class is the last attribute, unless another says that it is.
    classes = [column for column in nominal if names.LABEL.fullmatch(header[column])]
    label = next(iter(classes), len(header) - 1 if len(header) - 1 in nominal else None)
    text = frozenset(
        column
        for column, attribute in enumerate(attributes)
        if attribute.kind == "text" or not re.fullmatch(r"-?[\d.]+", attribute.zero)
    )
    return records.table(
        source,
        header,
        lambda: _records(source, attributes, start),
        genes="columns",
        label=label,
        text_columns=text,
    )
