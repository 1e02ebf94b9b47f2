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
_NOT_PLAIN = re.compile(r"""['"?\s]""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}


@dataclass(frozen=True)
class _Attribute:
    name: str
    kind: str  # "number", "nominal" or "text"
    values: tuple[str, ...] = ()  # that a nominal attribute may take

    @property
    def zero(self) -> str:
        """What a sparse row means by leaving it out."""
        return self.values[0] if self.values else "0" if self.kind == "number" else ""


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
            values = tuple(_unquoted(cell[1]) for cell in _matches(source, number, _CELL, match[2][1:-1]))
            found.append(_Attribute(_unquoted(match[1]), "nominal", values))
        elif match and kind in ("numeric", "real", "integer"):
            found.append(_Attribute(_unquoted(match[1]), "number"))
        elif match and kind in ("string", "date"):
            found.append(_Attribute(_unquoted(match[1]), "text"))
        else:
            raise source.error(
                f"expected a numeric, nominal, string or date @attribute, but found {line[:60]!r}.",
                f"line {number}",
            )
    raise source.error("there is no @data line.")


def _records(source: Source, attributes: list[_Attribute], start: int) -> records.Records:
    zeros = [attribute.zero for attribute in attributes]
    nominal = {column: {"", *each.values} for column, each in enumerate(attributes) if each.values}
    for number, line in dropwhile(lambda numbered: numbered[0] <= start, _lines(source)):
        if line[0] == "{" and line[-1] == "}":
            cells = zeros.copy()
            for pair in _matches(source, number, _PAIR, line[1:-1]) if line[1:-1].strip() else ():
                if int(pair[1]) >= len(cells):
                    raise source.error(f"there is no attribute {pair[1]}.", f"line {number}")
                cells[int(pair[1])] = _unquoted(pair[2])
        else:
            row = line if "," in line or len(zeros) == 1 else ",".join(re.findall(_WORD, line))
            # Most rows are plain numbers up to the class, and those need no search.
            plain = row.rfind(",", 0, found.start() if (found := _NOT_PLAIN.search(row)) else None) + 1
            rest = _matches(source, number, _CELL, row[plain:])
            cells = row[:plain].split(",")[:-1] + [_unquoted(match[1]) for match in rest]
        for column, values in nominal.items() if len(cells) == len(zeros) else ():
            if cells[column] not in values:
                name = attributes[column].name
                raise source.error(f"{cells[column]!r} is no declared value of {name!r}.", f"line {number}")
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
        if attribute.kind == "text" or not all(re.fullmatch(r"-?[\d.]+", value) for value in attribute.values)
    )
    return records.table(
        source,
        header,
        lambda: _records(source, attributes, start),
        genes="columns",
        label=label,
        text_columns=text,
    )
