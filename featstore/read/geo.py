"""GEO series matrix files: sample descriptions on lines that start with `!`, then one table."""

from collections import defaultdict
from dataclasses import replace

import polars as pl

from featstore.read import matrix_table, records
from featstore.read.parts import Measurements, as_text, named
from featstore.read.sources import Source

_KEPT = ("title", "source_name", "organism", "platform_id")


def _describe(about: dict[str, dict[int, str]], field: str, values: list[str]) -> None:
    """Add one `!Sample_` line. A characteristic's key may differ from sample to sample within a line."""
    name, _, channel = field.partition("_ch")
    suffix = f"_ch{channel}" if channel not in ("", "1") else ""
    for sample, value in enumerate(values):
        if name in (*_KEPT, "geo_accession"):
            about[name + suffix][sample] = value
        elif name == "characteristics" and value:
            key, colon, rest = value.partition(":")
            key, value = (key.strip(), rest.strip()) if colon else (name, value)
            earlier = about[key + suffix].get(sample)
            about[key + suffix][sample] = f"{earlier}; {value}" if earlier else value


def _table(source: Source) -> records.Records:
    """The records between the markers."""
    lines = source.lines()
    if any("!series_matrix_table_begin" in line[:30] for _, line in lines):
        for number, record in records.split(source, lines, "\t"):
            if record.startswith("!series_matrix_table_end"):
                return
            yield number, record
    raise source.error(
        "the file ends before !series_matrix_table_end, so it is truncated. Download it again."
    )


def read(source: Source) -> Measurements:
    about: dict[str, dict[int, str]] = defaultdict(dict)
    for number, line in source.lines():
        if "!series_matrix_table_begin" in line[:30]:
            break
        if line.lstrip('"').startswith(
            tuple(f"!Sample_{name}" for name in (*_KEPT, "geo_", "characteristics"))
        ):
            [(_, record)] = records.split(source, iter([(number, line)]), "\t")
            field, *values = records.cells(record)
            _describe(about, field.removeprefix("!Sample_"), values)
    top = _table(source)
    start, header = next(top, (0, ""))
    if next(top, None) is None:
        raise source.error(
            "its table of values is empty, as is usual for sequencing studies. "
            "Load the series' supplementary file of counts."
        )
    table = records.table(
        source,
        records.cells(header.rstrip(records.GAP)),
        lambda: ((number, record) for number, record in _table(source) if number > start),
        genes="rows",
        ids=0,
        text_columns=frozenset([0]),
        text_rows=0,
    )
    matrix = matrix_table.read(table)
    ids = matrix.samples.ids
    places = {
        accession: place for place, accession in about.pop("geo_accession", dict(enumerate(ids))).items()
    }
    columns = named(
        (name, as_text(pl.Series([values.get(places.get(id, -1)) for id in ids], dtype=pl.String)))
        for name, values in about.items()
    )
    return replace(matrix, samples=replace(matrix.samples, columns=columns))
