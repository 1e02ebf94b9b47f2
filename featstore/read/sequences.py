"""Sequences, from one file or several, as checked blocks, with a background if one is asked for."""

import string
from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from featstore.core import alphabets
from featstore.core.errors import FeatstoreError, some
from featstore.core.sequences import buffers, spans
from featstore.read import bed
from featstore.read.formats import Parts
from featstore.read.parts import Batch, Samples, counted, named
from featstore.read.samples import SampleTable
from featstore.read.sources import Source

_SPACES = list(b" \t\r\n\v\f")
_SYMBOLS = string.ascii_uppercase + "*-.?~"
_TELLING = 500  # letters that show a file's alphabet beyond doubt
_PIECE = 1 << 16  # `bincount` widens its input, which is quick only within the processor's cache.


class SequenceStream:
    def __init__(
        self, contents: dict[Source, Parts | bed.Intervals], samples: SampleTable, genome: Source | None
    ) -> None:
        self.samples, self.options = samples, samples.options
        self.background = None if self.options.background == "auto" else self.options.background
        self.positive: str | None = None
        self.groups: str | None = None
        self.negatives: Samples | None = None
        self.rna: Source | None = None  # one whose U became T
        self.parts = {
            source: parts for source, parts in contents.items() if not isinstance(parts, bed.Intervals)
        }
        intervals = {source: found for source, found in contents.items() if isinstance(found, bed.Intervals)}
        if intervals or genome or self.options.width or self.background == "genome":
            self._cut(intervals, genome)
            self.parts = {source: self.parts[source] for source in contents}
        for source, parts in self.parts.items():
            samples.survey(source, parts())
        if self.background == "shuffle":
            [self.groups] = named([("pair", pl.Series())], samples.types)
        self.given = alphabets.named(self.options.alphabet) if self.options.alphabet else None
        self.counts = {source: np.zeros(256, np.int64) for source in contents}  # of each byte
        self.shortest, self.longest, self.empty = np.inf, 0, 0

    def _cut(self, intervals: dict[Source, bed.Intervals], genome: Source | None) -> None:
        if not intervals:
            raise FeatstoreError(
                "--genome, --width and --background genome apply to BED or narrowPeak intervals. "
                "For sequences there is --background shuffle."
            )
        if not genome:
            raise next(iter(intervals)).error(
                "intervals need their genome. Give its FASTA file with --genome."
            )
        options = self.options
        labelled = options.labels is not None or options.label_column or options.label_pattern
        alone = not (self.parts or labelled) and len({source.label for source in intervals}) == 1
        if options.background == "auto" and alone:
            self.background = "genome"
        cut, self.negatives = bed.cut(intervals, genome, self.background == "genome")
        self.parts |= {source: partial(iter, [part]) for source, part in cut.items()}

    @property
    def alphabet(self) -> alphabets.Alphabet:
        return self.given or alphabets.detect(sum(self.counts.values(), np.zeros(256, np.int64)))

    def _checked(self, source: Source, sequences: pa.LargeStringArray, ids: pl.Series) -> pa.LargeStringArray:
        """Upper-case and count the letters, drop white space, and refuse what no sequence holds."""
        sequences = pc.ascii_upper(sequences)
        # Most letters need no count of their own: they are in the alphabet, whichever it is.
        usual = (self.given or alphabets.DNA).letters
        letters = buffers(sequences)[0].tobytes()
        rest = np.frombuffer(letters.translate(None, usual.encode()), np.uint8)
        counts = np.zeros(256, np.int64)
        counts[ord(usual[0])] = len(letters) - len(rest)
        for start in range(0, len(rest), _PIECE):
            counts += np.bincount(rest[start : start + _PIECE], minlength=256)
        if counts[_SPACES].any():
            sequences = pc.replace_substring_regex(sequences, r"[\s\v]+", "")
            counts[_SPACES] = 0
        allowed = (_SYMBOLS + usual).encode()
        if np.delete(counts, list(allowed)).any():
            row = pc.index(pc.not_equal(pc.ascii_trim(sequences, allowed), ""), True).as_py()
            odd = sequences[row].as_py().lstrip(allowed.decode())[0]
            advice = (
                "A header must start a line." if odd == ">" else "If it is a letter, list them in --alphabet."
            )
            raise source.error(f"the sequence of {ids[row]!r} holds {odd!r}. {advice}")
        self.counts[source] += counts
        if counts[ord("U")] and self.alphabet is alphabets.DNA:
            sequences = pc.replace_substring(sequences, "U", "T")
            self.rna = source
        lengths = np.diff(buffers(sequences)[1])
        self.shortest, self.longest = min(self.shortest, lengths.min()), max(self.longest, lengths.max())
        self.empty += int((lengths == 0).sum())
        return sequences

    def _table(self, source: Source, frame: pl.DataFrame, sequences: pa.LargeStringArray) -> pa.Table:
        return self.samples.admit(source, frame).to_arrow().append_column("sequence", sequences)

    def _as_positives(self, frame: pl.DataFrame, negative: str) -> pl.DataFrame:
        frame = frame.with_columns(
            pl.col("label").fill_null("real" if self.background == "shuffle" else "peak")
        )
        self.positive = self.positive or frame["label"][0]
        classes = sorted({self.positive, *frame["label"].unique()})
        if len(classes) > 1 or negative in classes:
            raise FeatstoreError(
                f"--background is for one class of positives, but the data has {some(classes)}."
            )
        return frame

    def _tables(self) -> Iterator[pa.Table]:
        for source, parts in self.parts.items():
            for part in parts():
                frame = self.samples.label(source, part)
                sequences = self._checked(source, part.sequences, frame["id"])
                if self.background:
                    frame = self._as_positives(frame, "shuffled" if self.groups else "background")
                table = self._table(source, frame, sequences)
                yield self._with_shuffles(source, table, self.groups) if self.groups else table
        if self.negatives:
            columns = pl.DataFrame({"id": self.negatives.ids, **self.negatives.columns})
            frame = frame.clear(len(columns)).with_columns(*columns, label=pl.lit("background"))
            yield self._table(source, frame, self._checked(source, self.negatives.sequences, frame["id"]))

    def _with_shuffles(self, source: Source, real: pa.Table, pair: str) -> pa.Table:
        """Each sequence, followed by its shuffle. The column `pair` holds the real one's id for both."""
        from featstore.read.background import shuffled

        real = real.add_column(real.num_columns - 1, pair, real["id"])
        before = (self.samples.classes.total() - len(real)) // 2
        shuffles = shuffled(real["sequence"].combine_chunks(), self.options.seed, before)
        frame = pl.DataFrame(real.drop_columns("sequence"))
        frame = frame.with_columns(pl.col("id") + "_shuffled", label=pl.lit("shuffled"))
        both = pa.concat_tables(
            [real, self._table(source, frame, self._checked(source, shuffles, frame["id"]))]
        )
        return both.take(np.arange(len(both)).reshape(2, -1).T.ravel())

    def batches(self) -> Iterator[Batch]:
        """Blocks that depend on the sequences alone, not on how the files wrap or divide them."""
        pending: list[pa.Table] = []
        for table in self._tables():
            table = pa.concat_tables([*pending, table])
            offsets = np.append(0, np.cumsum(pc.binary_length(table["sequence"]).to_numpy()))
            *full, (last, _) = spans(offsets)
            yield from (Batch(table[start:stop].combine_chunks()) for start, stop in full)
            pending = [table[last:]]
        self._check_alphabets()
        yield Batch(pending[0].combine_chunks())

    def _check_alphabets(self) -> None:
        if not any(counts.any() for counts in self.counts.values()):
            raise next(iter(self.counts)).error("there are no sequences, or all of them are empty.")
        found = {
            alphabets.detect(counts).name: source
            for source, counts in self.counts.items()
            if counts.sum() >= _TELLING
        }
        if len(found) > 1 and not self.given:
            raise FeatstoreError(
                f"{found['dna'].name} holds nucleotides and {found['protein'].name} holds proteins. "
                "If they belong together, name one --alphabet."
            )
        if self.rna and self.alphabet is not alphabets.DNA:
            raise self.rna.error("it looks like RNA, but the rest like proteins. Name the --alphabet.")

    def summary(self) -> list[str]:
        alphabet, counts = self.alphabet, sum(self.counts.values(), np.zeros(256, np.int64))
        kind = {"dna": "DNA", "protein": "protein"}.get(alphabet.name, alphabet.name)
        lengths = " to ".join(f"{int(length):,}" for length in sorted({self.shortest, self.longest}))
        lines = [f"{counted(self.samples.classes.total(), f'{kind} sequence')} of {lengths} letters."]
        outside = np.flatnonzero((alphabet.codes == alphabets.OUTSIDE) & (counts > 0))
        if len(outside):
            letters = some(sorted(map(chr, outside)), 8)
            lines.append(f"Letters that give no features: {counts[outside].sum():,} ({letters}).")
        if self.rna:
            lines.append("Read U as T.")
        if self.empty:
            lines.append(f"Empty sequences: {self.empty:,}.")
        if self.background == "shuffle":
            lines.append(
                "Added a shuffle of each sequence, with the same dinucleotides. A score then measures "
                "real against shuffled, not binding."
            )
        return lines
