"""Which way round a table's matrix lies, and which of its rows and columns hold no measurements."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import polars as pl

from featstore.core.errors import some
from featstore.read import names
from featstore.read.numbers import are_codes, looks_like_classes
from featstore.read.table import Rows, Table

_MOST_CANDIDATES = 20  # text columns that are tried as ids


@dataclass(frozen=True)
class Layout:
    genes: str  # "rows" or "columns"
    ids: int | None  # the column that names the rows
    values: np.ndarray  # the columns of measurements
    text: list[int]  # the columns that describe the rows
    text_rows: int  # how many rows under the header describe the columns
    label: int | None  # the column of labels


def _is_label(table: Table, name: str, cells: pl.Series) -> bool:
    """Whether the row or column with this name and these cells holds labels."""
    return name == table.source.options.label_column or (
        bool(names.LABEL.fullmatch(name)) and looks_like_classes(cells)
    )


def _annotation_columns(table: Table) -> set[int]:
    """The columns that --annotations names. Its other names must be those of rows."""
    wanted = table.source.options.annotations
    return {table.find(name) for name in wanted if name in table.header or name not in table.head.text(0)}


def _text_columns(table: Table) -> set[int]:
    """The columns that hold no measurements, whichever way round the matrix lies."""
    options = table.source.options
    text = _annotation_columns(table) | {table.find(name) for name in [options.id_column] if name}
    text |= {column for column in (table.ids, table.label) if column is not None}
    if table.text_columns is not None:
        return text | table.text_columns
    numbers, words = table.census
    text |= {*np.flatnonzero(table.is_text).tolist(), *table.matching(names.DESCRIPTION)}
    text |= {column for column, name in enumerate(table.header) if not name and not numbers[:, column].any()}
    worded = 2 * words[:, 0].sum() > numbers[:, 0].sum()
    if worded or names.ID.fullmatch(table.header[0]) or are_codes(table.head.text(0)):
        text.add(0)
    return text


def _count_text_rows(table: Table, text: set[int]) -> int:
    if table.text_rows is not None:
        return table.text_rows
    numbers, words = (np.delete(mask, list(text), axis=1).sum(axis=1) for mask in table.census)
    return int(np.argmin((numbers == 0) & (words > 1)))


def _best_column(table: Table, columns: list[int], known: Collection[str]) -> tuple[int | None, int]:
    """The column with the most of the `known` names in its head, and how many it has."""
    counts = {c: sum(name in known for name in set(table.head.text(c))) for c in columns if known}
    best = max(counts, key=counts.__getitem__, default=None)
    return (best, counts[best]) if best is not None and counts[best] else (None, 0)


def _in_header(table: Table, columns: list[int], known: Collection[str]) -> bool | None:
    """Whether the `known` names are in the header and not in a column; None if in neither or in both."""
    if not known:
        return None
    header = [names.stems([name])[0] if names.ALIGNMENT.fullmatch(name) else name for name in table.header]
    across = sum(name in known for name in set(header)) / min(len(header), len(known))
    down = _best_column(table, columns, known)[1] / min(len(table.head), len(known))
    return None if max(across, down) <= 2 * min(across, down) else across > down


def _orientation(table: Table, text: set[int], labels: list[int]) -> tuple[str, str]:
    """Where the genes are, and what says so."""
    source, known = table.source, table.source.known
    if table.genes:
        return table.genes, "as its format has them"
    if source.options.genes:
        return source.options.genes, "as --genes says"
    first = table.head.text(0).fill_null("")
    if "\t".join(table.header[:6]).lower() == "geneid\tchr\tstart\tend\tstrand\tlength":
        return "rows", "as featureCounts writes them"
    bare_counts = not table.headed and table.is_text.tolist() == [True, False]
    if bare_counts or first.is_in(names.HTSEQ_TOTALS).any():
        return "rows", "as HTSeq writes them"
    if table.matching(names.ALIGNMENT):
        return "rows", "since the columns are BAM files"
    candidates = sorted(text | {0})[:_MOST_CANDIDATES]
    if (found := _in_header(table, candidates, known.samples)) is not None:
        return "rows" if found else "columns", "from the ids of the labels"
    if (found := _in_header(table, candidates, known.features)) is not None:
        return "columns" if found else "rows", "from the names of the genes"
    if labels:
        return "columns", f"from the column {table.header[labels[0]]!r}"
    if _count_text_rows(table, text) or label_rows(table, table.head, first, np.arange(1, len(table.header))):
        return "rows", "from its row of labels"
    if source.data is not None:
        return "columns", "as is usual in Python"
    if known.samples and not _best_column(table, candidates, known.samples)[1]:
        raise source.error(
            f"no id of the labels ({some(known.samples, 3)}) is in the header ({some(table.header[1:], 3)}) "
            f"or the first rows ({some(first[:3])}). Labels are joined by id: make the ids agree, "
            "or give --genes rows or --genes columns."
        )
    if known.features:
        raise source.error(
            f"too few of the training data's genes ({some(sorted(known.features))}) are in its rows "
            f"({some(first[:3])}) or its columns ({some(table.header[1:], 3)}). Give them the same names."
        )
    raise source.error(
        f"cannot tell whether the genes are the rows ({some(first[:3])}) or the columns "
        f"({some(table.header[1:], 3)}). Give --genes rows or --genes columns, or --labels."
    )


def label_rows(table: Table, rows: Rows, ids: pl.Series, samples: np.ndarray) -> list[int]:
    """The rows that hold labels, by their `ids` and their cells in the columns of `samples`."""
    named = (ids == (table.source.options.label_column or "label")) | names.among(ids, names.LABEL)
    return [row for row in named.arg_true() if _is_label(table, ids[row], rows.row(row).gather(samples))]


def _has_row_numbers(table: Table) -> bool:
    """R and pandas write them in a nameless first column, though the real ids follow."""
    if table.header[0] or not _counts_rows(table, 0):
        return False
    return table.source.data is not None or table.head.text(0)[0] in ("0", "1")


def _id_column(table: Table, text: set[int], labels: list[int], known: Collection[str]) -> int | None:
    """The column that names the rows: the one asked for, else the one with known names, else a likely one."""
    if table.source.options.id_column:
        return table.find(table.source.options.id_column)
    candidates = sorted(text - set(labels))[:_MOST_CANDIDATES]
    if (best := _best_column(table, candidates, known)[0]) is not None:
        return best
    if table.ids is not None:
        return table.ids
    leading = [column for place, column in enumerate(sorted(text)) if column == place]
    likely = [
        column
        for column in candidates
        if not names.DESCRIPTION.fullmatch(name := table.header[column])
        and table.variety(column) > 0
        and (names.ID.fullmatch(name) or (column in leading and table.variety(column) > 0.5))
    ]
    return likely[1] if len(likely) > 1 and _has_row_numbers(table) else next(iter(likely), None)


def _label_columns(table: Table) -> list[int]:
    """The columns that hold labels, the likeliest first. None of them may become a gene."""
    wanted = table.source.options.label_column
    found = [
        column
        for column, name in enumerate(table.header)
        if (name == wanted or names.LABEL.fullmatch(name)) and _is_label(table, name, table.head.text(column))
    ]
    found.sort(key=lambda column: (table.header[column] != wanted, table.header[column].lower() != "label"))
    return found if table.label is None else [table.label, *found]


def _counts_rows(table: Table, column: int) -> bool:
    """Whether a column of numbers could be ids: whole, and nearly all different."""
    return table.variety(column) > 0.9 and table.head.text(column).str.contains(r"^\d+$").all()


def _beside_samples(table: Table, text: set[int]) -> set[int]:
    """With genes in rows, the columns that are no samples."""
    if table.text_columns is not None:
        return text
    about = {c for words in (names.ABOUT_GENES, names.ID, names.QUALITY) for c in table.matching(words)}
    if not table.matching(names.ID) and table.source.data is None and _counts_rows(table, 0):
        about.add(0)
    # A labelled sample that holds words is refused for them, not passed over.
    samples = {c for c, name in enumerate(table.header) if name in table.source.known.samples} - (text & {0})
    return ((text | about) - samples) | _annotation_columns(table)


def _beside_genes(table: Table, text: set[int]) -> set[int]:
    """With genes in columns, the columns that are no genes."""
    known, about = table.source.known, set(table.matching(names.ABOUT_SAMPLES))
    if _best_column(table, [0], known.samples)[1]:
        about.add(0)
    if 0 not in text | about or names.LABEL.fullmatch(table.header[0]) or _has_row_numbers(table):
        about.update([c for c in table.matching(names.ID) if table.header[c] and _counts_rows(table, c)][:1])
    return text | {column for column in about if table.header[column] not in known.features}


def settle(table: Table) -> Layout:
    source, known = table.source, table.source.known
    text, labels = _text_columns(table), _label_columns(table)
    if table.text_rows is None and not np.delete(table.census[0], [*text, *labels], axis=1).any():
        raise source.error(
            f"its columns ({some(table.header)}) hold neither sequences nor a matrix of numbers. "
            "Name a column of sequences with --sequence-column; a table of labels goes after --labels."
        )
    genes, reason = _orientation(table, text, labels)
    if genes == "rows":
        text, labels = _beside_samples(table, text), []
    else:
        text = _beside_genes(table, text | set(labels))
    ids = _id_column(table, text, labels, known.features if genes == "rows" else known.samples)
    source.note(f"Genes are in {genes}, {reason}.")
    if ids is not None and table.headed and not names.ID.fullmatch(table.header[ids]):
        source.note(f"The ids of the rows come from {table.header[ids]!r}.")
    values = np.delete(np.arange(len(table.header)), list(text))
    if nameless := [column for column in values if not table.header[column]]:
        raise source.error(f"column {nameless[0] + 1} holds numbers but has no name in the header.")
    described = [c for c in sorted(text - {ids}) if table.header[c] or table.variety(c)]
    text_rows = _count_text_rows(table, text) if genes == "rows" else 0
    return Layout(genes, ids, values, described, text_rows, next(iter(labels), None))
