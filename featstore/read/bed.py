"""BED and narrowPeak intervals, and their sequences.

The genome is streamed once, a chromosome at a time, so it needs no index and may be compressed.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from featstore.core.errors import some
from featstore.core.execute import resources
from featstore.core.sequences import buffers
from featstore.read import fasta, records
from featstore.read.parts import Samples
from featstore.read.sources import Source

_FIELDS = ["chrom", "start", "end", "name", "score", "strand"]
_PEAK_FIELDS = [*_FIELDS, "signal", "p_value", "q_value", "summit"]
_COMPLEMENT = bytes.maketrans(b"ACGTURYKMBDHVacgturykmbdhv", b"TGCAAYRMKVHDBtgcaayrmkvhdb")
_BYTES_A_LETTER = 8  # with the background, and the copies made on the way into a store


@dataclass(frozen=True)
class Intervals:
    """The file's fields, with `line`, and `first` and `last` (0-based, half-open) for the bases to cut."""

    rows: pl.DataFrame


def _refuse(source: Source, rows: pl.DataFrame, wrong: pl.Expr, problem: str) -> None:
    """Refuse the first row that is `wrong`. `problem` may name its fields."""
    for row in rows.filter(wrong).head(1).iter_rows(named=True):
        raise source.error(problem.format(**row), f"line {row['line']}")


def read(source: Source) -> Intervals:
    def lines() -> records.Records:
        for number, line in source.lines():
            cells = line.strip().split("\t") if "\t" in line.strip() else line.split()
            if cells and not line.startswith(("#", "track ", "browser ")) and cells[1:2] != ["start"]:
                yield number, records.GAP.join(cells)

    number, first = next(lines(), (1, ""))
    if len(cells := records.cells(first)) < 3:
        raise source.error("expected an interval: a chromosome, a start and an end.", f"line {number}")
    fields = (_PEAK_FIELDS if len(cells) == 10 else _FIELDS)[: len(cells)]
    rows = pl.concat(
        pl.DataFrame(
            {"line": block.lines, **{name: block.text(column) for column, name in enumerate(fields)}}
        )
        for block in records.blocks(source, lines(), len(cells))
    ).with_columns(pl.exclude("line").replace(".", None))
    whole = [name for name in ("start", "end", "summit") if name in fields]
    for name in whole:
        wrong = ~pl.col(name).str.contains(r"^(-1|[0-9]{1,15})$").fill_null(False)
        _refuse(source, rows, wrong, f"the {name} is {{{name}!r}}, not a whole number.")
    rows = rows.cast(dict.fromkeys(whole, pl.Int64))
    start, end = pl.col("start"), pl.col("end")
    _refuse(source, rows, pl.col("chrom").is_null(), "there is no chromosome.")
    _refuse(source, rows, (start < 0) | (end < start), "{start} to {end} is no interval.")
    if "strand" in fields:
        _refuse(
            source,
            rows,
            ~pl.col("strand").is_in(["+", "-", "*"]),
            "the strand is {strand!r}, not +, - or a dot.",
        )
    if not (width := source.options.width):
        return Intervals(rows.with_columns(first=start, last=end))
    centre = (start + end) // 2
    if "summit" in fields:
        summit = pl.col("summit")
        _refuse(source, rows, summit > end - start, "the summit {summit} lies outside its interval.")
        centre = pl.when(summit >= 0).then(start + summit).otherwise(centre)
    return Intervals(rows.with_columns(first=centre - width // 2, last=centre - width // 2 + width))


def _chromosomes(genome: Source) -> Iterator[tuple[str, np.ndarray]]:
    for headers, sequences in fasta.records(genome):
        letters, offsets = buffers(sequences)
        if len(letters) and letters.min() <= ord(" "):
            letters, offsets = buffers(pc.replace_substring_regex(sequences, r"\s+", ""))
        if len(letters) and letters.max() > 127:
            raise genome.error("its sequences hold letters that are not ASCII.")
        for header, start, stop in zip(headers, offsets, offsets[1:], strict=False):
            yield (header.split() or [""])[0], letters[start:stop]


def _with_sequences(rows: pl.DataFrame, letters: np.ndarray) -> pl.DataFrame:
    pieces = (
        (letters[first:last].tobytes(), strand)
        for first, last, strand in rows["first", "last", "strand"].iter_rows()
    )
    sequences = [piece.translate(_COMPLEMENT)[::-1] if strand == "-" else piece for piece, strand in pieces]
    return rows.with_columns(sequence=pl.Series(sequences, dtype=pl.Binary).cast(pl.String))


def _samples(rows: pl.DataFrame, fields: list[str]) -> Samples:
    """`start` and `end` are those of the bases that were cut."""
    rows = rows.with_columns(start="first", end="last")
    ids = rows.select(pl.format("{}:{}-{}", "chrom", "start", "end")).to_series()
    if "name" in fields and rows["name"].drop_nulls().n_unique() == len(rows):
        ids, fields = rows["name"], [field for field in fields if field != "name"]
    columns = {field: rows[field] for field in fields if field != "summit" and rows[field].count()}
    return Samples(ids, columns, sequences=rows["sequence"].to_arrow().cast(pa.large_string()))


def _refuse_unknown(source: Source, genome: Source, absent: list[str], present: list[str]) -> None:
    renamed = {name.removeprefix("chr") for name in absent} & {name.removeprefix("chr") for name in present}
    advice = (
        "One of them writes 'chr' before the name and the other does not: make them agree."
        if renamed
        else "Give the genome that the intervals were made on."
    )
    raise source.error(f"{some(absent, 3)} is not in {genome.name}, which has {some(present, 3)}. {advice}")


def cut(
    intervals: dict[Source, Intervals], genome: Source, background: bool
) -> tuple[dict[Source, Samples], Samples | None]:
    """The sequences of each source, in its order, and if asked a background for all of them."""
    sources = list(intervals)
    rows = pl.concat(
        [pl.DataFrame(schema={"strand": pl.String})]
        + [found.rows.with_columns(source=place) for place, found in enumerate(intervals.values())],
        how="diagonal",
    )
    if (
        total := (rows["last"] - rows["first"]).cast(pl.Float64).sum()
    ) * _BYTES_A_LETTER > resources().memory:
        raise sources[0].error(
            f"the intervals hold {total:,.0f} bases, too many for the memory. Cut them with --width."
        )
    waiting = {name: group for (name,), group in rows.group_by("chrom", maintain_order=True)}
    rng = np.random.default_rng(genome.options.seed)
    present, peaks, negatives = [], [], []
    for name, letters in _chromosomes(genome):
        present.append(name)
        if (here := waiting.pop(name, None)) is None:
            continue
        past = (
            f"the end, {{end}}, is past the {len(letters):,} bases of {{chrom!r}}. Is this the right genome?"
        )
        for place, source in enumerate(sources):
            _refuse(source, here, (pl.col("source") == place) & (pl.col("end") > len(letters)), past)
        inside = here.filter(pl.col("first") >= 0, pl.col("last") <= len(letters))
        peaks.append(_with_sequences(inside, letters))
        if background:
            from featstore.read.background import matched

            negatives.append(_with_sequences(matched(inside, here, letters, rng), letters))
    if waiting:
        _refuse_unknown(sources[next(iter(waiting.values()))["source"][0]], genome, list(waiting), present)
    found, samples = pl.concat(peaks).sort("source", "line"), {}
    for place, source in enumerate(sources):
        own, given = found.filter(source=place), intervals[source].rows
        if own.is_empty():
            raise source.error("at this --width, every interval runs past an end of its chromosome.")
        if len(own) < len(given):
            source.note(
                f"Left out intervals that --width takes past a chromosome's end: {len(given) - len(own):,}."
            )
        samples[source] = _samples(own, [field for field in _PEAK_FIELDS if field in given.columns])
    if not background:
        return samples, None
    random = pl.concat(negatives).sort("source", "line")
    if random.is_empty():
        raise genome.error("it has no room for a background away from the peaks. Try --background shuffle.")
    genome.note(
        f"Added {len(random):,} random intervals, each with a peak's chromosome and length, "
        f"and on average within {random['gc_gap'].to_numpy().mean():.1%} of its GC content."
    )
    return samples, _samples(random, ["chrom", "start", "end", "strand"])
