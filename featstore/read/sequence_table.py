"""A table with a column of sequences. Its other columns are the id, the label and annotations."""

from collections.abc import Iterator

import pyarrow as pa

from featstore.core.errors import some
from featstore.read import names
from featstore.read.parts import Samples, named, no_ids
from featstore.read.table import Table

_MOST_NUMERIC = 3  # With more columns of numbers, letters such as cell barcodes are a matrix's ids.
_NUCLEOTIDES = r"^[ACGTUNacgtun-]{4,}$"
_PEPTIDE = r"^(?:[A-Z*-]{8,}|[A-Za-z*-]{20,})$"


def sequence_column(table: Table) -> int | None:
    """The column of sequences, by option, name or content, if there is one."""
    options = table.source.options
    if options.sequence_column:
        return table.find(options.sequence_column)
    if options.genes or table.genes == "rows" or table.source.known.fill(table.header):
        return None
    found = [column for column in table.matching(names.SEQUENCE) if not table.census[0][:, column].any()]
    if not found and (~table.is_text).sum() <= _MOST_NUMERIC:
        texts = {
            column: table.head.text(column).drop_nulls()
            for column in table.is_text.nonzero()[0].tolist()
            if table.is_text.all() or not names.ID.fullmatch(table.header[column])
        }
        for pattern, variety in (_NUCLEOTIDES, 0), (_PEPTIDE, 0.5):
            found = found or [
                column
                for column, text in texts.items()
                if text.str.contains(pattern).sum() > len(text) / 2 and table.variety(column) > variety
            ]
    if len(found) > 1:
        choices = some(table.header[column] for column in found)
        raise table.source.error(f"{choices} all look like sequences. Choose one with --sequence-column.")
    return found[0] if found else None


def _roles(table: Table, others: list[int]) -> tuple[int | None, int | None]:
    """The columns of ids and labels. With no names to go by, ids vary and labels repeat."""
    options = table.source.options
    if table.headed:
        ids = [table.ids] if table.ids is not None else table.matching(names.ID)
        labels = [table.label] if table.label is not None else table.matching(names.LABEL)
        # A column named `id` is meant; a `gene` or `patient` that repeats is an annotation.
        ids = sorted(ids, key=lambda column: (table.header[column].lower() != "id", not table.header[column]))
        ids = [c for c in ids if table.header[c].lower() == "id" or table.variety(c) > 0.9]
        labels.sort(key=lambda column: table.header[column].lower() != "label")
    else:
        ids = [c for c in others if table.variety(c) > 0.75 and table.census[1][:, c].any()]
        labels = [column for column in others if table.variety(column) <= 0.75]
        if len(labels) > 1:
            labels = []
    if options.id_column:
        ids = [table.find(options.id_column)]
    ids = [column for column in ids if column in others and table.header[column] != options.label_column]
    return next(iter(ids), None), next((c for c in labels if c in others and c not in ids[:1]), None)


def read(table: Table, sequence: int) -> Iterator[Samples]:
    others = [column for column in range(len(table.header)) if column != sequence]
    id_column, label = _roles(table, others)
    kept = [c for c in others if c != id_column and (table.header[c] or table.variety(c))]
    for rows in table.blocks():
        sequences = rows.text(sequence)
        ids = no_ids(len(rows)) if id_column is None else rows.text(id_column)
        wanted = sequences.is_not_null() | ~names.among(ids.fill_null("total"), names.TOTAL)
        wanted |= id_column is None if label is None else rows.text(label).is_not_null()
        if not wanted.all():
            table.source.note("Left out rows, such as totals, that have no sequence and no label.")
        columns = named((table.header[column], rows.column(column).filter(wanted)) for column in kept)
        if wanted.any():
            yield Samples(
                ids.filter(wanted),
                columns,
                None if label is None else list(columns)[kept.index(label)],
                sequences.filter(wanted).fill_null("").to_arrow().cast(pa.large_string()),
            )
