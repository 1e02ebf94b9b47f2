"""The table of samples: a unique id, a label and typed annotations, whatever the files were."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

import numpy as np
import polars as pl

from featstore.core.errors import FeatstoreError, some, unknown
from featstore.read import names
from featstore.read.labels import Lookup
from featstore.read.numbers import narrowest
from featstore.read.options import Options
from featstore.read.parts import Columns, Samples, as_text, counted, named, no_ids
from featstore.read.sources import Source

_RESERVED = ("id", "label", "sequence")


class _Seen:
    """The ids so far, as sorted runs of 8-byte hashes."""

    def __init__(self) -> None:
        self.runs: list[np.ndarray] = []

    def add(self, ids: pl.Series) -> np.ndarray:
        """Add these ids, and give a mask of those that came before."""
        given = ids.hash()
        first = given.is_first_distinct()
        hashes = np.sort(given.filter(first).to_numpy())
        known = np.zeros(len(hashes), bool)
        for run in self.runs:
            known |= run.take(np.searchsorted(run, hashes), mode="clip") == hashes
        repeated = ~first.to_numpy() | np.isin(given, hashes[known])
        hashes = hashes[~known]
        while self.runs and len(self.runs[-1]) <= 2 * len(hashes):
            hashes = np.concatenate([self.runs.pop(), hashes])
            hashes.sort()
        if len(hashes):
            self.runs.append(hashes)
        return repeated


class SampleTable:
    """Takes the samples of each source twice: to `survey` their annotations, then to `label` and `admit`."""

    def __init__(self, options: Options, labels: Lookup | None) -> None:
        self.options, self.labels = options, labels
        self.types: dict[str, pl.DataType] = {}
        self.classes: Counter[str | None] = Counter()
        self._spellings: dict[str, str] = {}
        self._seen = _Seen()
        self._read = self._joined = self._renamed = 0
        self._unjoined: list[str] = []
        self._example = ""

    def _rows(self, part: Samples) -> pl.Series | None:
        return self.labels.rows(part.ids, self._read) if self.labels else None

    def _label_column(self, source: Source, part: Samples, joined: Columns) -> tuple[str | None, str | None]:
        """The column of labels, among those joined to the samples or among their own."""
        wanted = self.options.label_column
        if source.label is not None or self.options.label_pattern:
            return None, None
        if wanted:
            if wanted not in joined | part.columns:
                raise source.error(str(unknown("--label-column", wanted, joined | part.columns)))
            return (wanted, None) if wanted in joined else (None, wanted)
        found = list(filter(names.LABEL.fullmatch, joined)) or list(joined)
        if "label" in found or len(found) == 1:
            return "label" if "label" in found else found[0], None
        if self.labels and not part.label:
            raise self.labels.source.error(f"choose the labels among {some(found, 20)} with --label-column.")
        return None, part.label

    def _columns(self, source: Source, part: Samples, rows: pl.Series | None) -> tuple[pl.Series, Columns]:
        """The labels and the annotations."""
        own, joined = dict(part.columns), self.labels.take(rows) if self.labels and rows is not None else {}
        from_joined, from_own = self._label_column(source, part, joined)
        labels = no_ids(len(part.ids))
        if name := from_joined or from_own:
            labels = as_text((joined if from_joined else own).pop(name))
            if name.lower() != "label":
                source.note(f"The labels come from {name!r}.")
        elif source.label is not None:
            labels = labels.fill_null(source.label.strip())
        elif self.options.label_pattern:
            labels = _search(source, self.options.label_pattern, part)
        pairs = [*own.items(), *joined.items()]
        columns = named(pairs, _RESERVED)
        for (old, _), new in zip(pairs, columns, strict=True):
            if old != new:
                source.note(f"The annotation {old!r} is named {new!r}.")
        return labels, {self._spellings.setdefault(new.lower(), new): cells for new, cells in columns.items()}

    def survey(self, source: Source, parts: Iterable[Samples]) -> None:
        """Find the annotations and their types. Reads on only while some text may still be numbers."""
        for part in parts:
            _, columns = self._columns(source, part, self._rows(part))
            for name, cells in columns.items():
                both = (
                    pl.DataFrame(schema={name: t})
                    for t in (self.types.get(name, pl.Null()), narrowest(cells))
                )
                with source.parsing(f"part of this dataset, because of its column {name!r}"):
                    self.types[name] = pl.concat(both, how="vertical_relaxed").dtypes[0]
            if all(
                cells.dtype != pl.String or self.types[name] == pl.String for name, cells in columns.items()
            ):
                break

    def label(self, source: Source, part: Samples) -> pl.DataFrame:
        """`id`, `label` and the annotations. Samples with no id are numbered from 1."""
        rows = self._rows(part)
        if rows is not None:
            self._joined += rows.count()
            self._unjoined += part.ids.filter(rows.is_null()).head(3 - len(self._unjoined)).to_list()
        labels, columns = self._columns(source, part, rows)
        if late := [name for name in columns if name not in self.types]:
            source.note(f"Left out {some(late)}, which the first records of {source.name} do not have.")
        ids = part.ids
        if ids.null_count():
            ids = ids.zip_with(ids.is_not_null(), _numbers(self._read, len(ids)))
        self._read += len(ids)
        absent = no_ids(len(ids))
        annotations = {
            name: columns.get(name, absent).cast(pl.String if kind == pl.Null else kind, strict=False)
            for name, kind in self.types.items()
        }
        return pl.DataFrame({"id": ids, "label": labels, **annotations}).fill_nan(None)

    def admit(self, source: Source, frame: pl.DataFrame) -> pl.DataFrame:
        """Count these samples in, and make their ids unique: a repeat gets its number in the dataset."""
        ids = frame["id"]
        repeats = np.flatnonzero(self._seen.add(ids))
        if len(repeats):
            first = ids[int(repeats[0])]
            if self.labels and self.labels.keys:
                raise source.error(f"the id {first!r} is repeated, so labels cannot be joined by id.")
            self._renamed += len(repeats)
            self._example = self._example or f"{first}#{self.classes.total() + repeats[0] + 1}"
        while len(repeats):
            renamed = ids.gather(repeats) + "#" + _numbers(self.classes.total(), len(ids)).gather(repeats)
            ids = ids.clone().scatter(repeats, renamed)
            repeats = repeats[self._seen.add(renamed)]
        self.classes.update(dict(frame["label"].value_counts().iter_rows()))
        return frame.with_columns(id=ids)

    def finish(self) -> list[str]:
        """Refuse what only the whole dataset shows, and give the lines of the summary."""
        classes = sorted(name for name in self.classes if name is not None)
        spellings = Counter(map(_plain, classes))
        if clashing := [name for name in classes if spellings[_plain(name)] > 1]:
            raise FeatstoreError(
                f"The classes {some(clashing)} differ only in case or encoding. Spell each one way."
            )
        counts = [f"{name} ({self.classes[name]:,})" for name in classes[:20]]
        counts += [f"and {len(classes) - 20:,} more"] * (len(classes) > 20)
        counts += [f"no label ({self.classes[None]:,})"] * (None in self.classes)
        unlabelled = "No labels. --labels, --label-column, --label-pattern or LABEL=FILE gives them."
        lines = [f"Classes: {', '.join(counts)}." if classes else unlabelled]
        if "NA" in classes:
            lines.append("'NA' is a class here. If it means no label, leave those cells empty.")
        if self.types:
            lines.append(f"Annotations: {some(self.types, 12)}.")
        if self._renamed:
            lines.append(f"Made {counted(self._renamed, 'repeated id')} unique, as in {self._example!r}.")
        return lines + (self._report_join(self.labels) if self.labels else [])

    def _report_join(self, labels: Lookup) -> list[str]:
        if not labels.keys:
            if len(labels.used) != self._read:
                raise labels.source.error(
                    f"there are {len(labels.used):,} labels for {self._read:,} samples."
                )
            return []
        unused = labels.unused()
        if not self._joined:
            raise labels.source.error(
                f"none of its ids ({some(unused, 3)}) is a sample's ({some(self._unjoined)}). "
                "Labels are joined by id: make the ids agree."
            )
        lines = []
        if missing := self._read - self._joined:
            lines.append(f"Samples not in {labels.source.name}: {missing:,}, such as {some(self._unjoined)}.")
        if len(unused):
            lines.append(f"Ids in {labels.source.name} with no sample: {some(unused, 3)}.")
        return lines


def _plain(name: str) -> str:
    """Without what the eye hardly sees: case, and how accents and spaces are encoded."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _numbers(before: int, count: int) -> pl.Series:
    return pl.int_range(before + 1, before + count + 1, eager=True).cast(pl.String)


def _search(source: Source, pattern: str, part: Samples) -> pl.Series:
    compiled, labels = re.compile(pattern), []
    for text in (part.ids if part.headers is None else part.headers).fill_null(""):
        if not (match := compiled.search(text)):
            raise source.error(f"--label-pattern {pattern} does not match {text!r}.")
        labels.append(match[min(compiled.groups, 1)])
    return as_text(pl.Series(labels, dtype=pl.String))
