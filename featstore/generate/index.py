"""The bit index that the SQL runs over: for each k-gram, one bit a sequence.

A block's sequences are cut into slices, each of one class. A row holds one k-gram's bits in one slice, and
rows of zeros are left out. Slices are wide where k-grams are common, and one word wide where they are rare.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from featstore.core.blocks import Block, held
from featstore.core.compiled import kernel
from featstore.core.errors import FeatstoreError
from featstore.core.execute import run
from featstore.core.queries import query
from featstore.core.scratch import Kept, Scratch
from featstore.core.sequences import BLOCK_SEQUENCES, Sequences, buffers
from featstore.generate.vocabulary import Vocabulary

_RARE = 1 / 500  # the share of set bits below which wide rows cost more than many narrow ones
_BLOCK_BYTES = 1 << 27  # of index in one block
_BATCH_BYTES = 1 << 25  # of overlaps in one query
MOST_COUNTS = 250_000_000


@kernel
def _set_bits(
    kgrams: np.ndarray, rows: np.ndarray, start: int, slots: np.ndarray, seen: np.ndarray, bits: np.ndarray
) -> None:
    """A k-gram gets the next row of `bits` when first seen. `seen` lists them, after their number."""
    for shape in range(len(kgrams)):
        for i in range(len(rows)):
            kgram = kgrams[shape, i]
            if kgram >= 0:
                if slots[kgram] == 0:
                    seen[0] += 1
                    seen[seen[0]], slots[kgram] = kgram, seen[0]
                row = np.uint64(start + rows[i])
                bits[np.uint64(slots[kgram] - 1), row >> np.uint64(6)] |= np.uint64(1) << (
                    row & np.uint64(63)
                )


@kernel
def _unite(
    kgrams: np.ndarray, bits: np.ndarray, starts: np.ndarray, unions: np.ndarray, word: int, out: np.ndarray
) -> None:
    """Add each row's bits to every union that has its k-gram, from this word on."""
    for row in range(len(kgrams)):
        for member in range(starts[kgrams[row]], starts[kgrams[row] + 1]):
            source, target = bits[row], out[unions[member], word:]
            for i in range(len(source)):
                target[i] |= source[i]


class _Slice(NamedTuple):
    label: int
    kgrams: np.ndarray
    bits: np.ndarray  # k-grams x words


def _keep(scratch: Scratch, slices: list[_Slice]) -> Kept:
    layout = np.array([(part.label, *part.bits.shape) for part in slices], np.int32)
    kgrams = np.concatenate([part.kgrams for part in slices])
    return scratch.keep(layout, kgrams, np.concatenate([part.bits.ravel() for part in slices]))


def _slices(kept: Kept) -> list[_Slice]:
    layout, kgrams, bits = kept.read()
    labels, rows, words = layout.T
    parts = labels, np.split(kgrams, rows.cumsum()), np.split(bits, (rows * words).cumsum()), words
    return [_Slice(a, b, c.reshape(-1, width)) for a, b, c, width in zip(*parts, strict=False)]


def _table(kept: Kept) -> pa.Table:
    """A block's rows for SQL, with the bits not copied."""
    layout, kgrams, bits = kept.read()
    labels, rows, words = layout.T
    offsets = np.concatenate([[0], (8 * words).repeat(rows).cumsum()])
    blobs = pa.Array.from_buffers(pa.large_binary(), len(kgrams), [None, *map(pa.py_buffer, (offsets, bits))])
    slices = np.arange(len(layout), dtype=np.int32).repeat(rows)
    return pa.table({"kgram": kgrams, "slice": slices, "label": labels.repeat(rows), "bits": blobs})


def _read_part(block: Block[pa.LargeStringArray], start: int, stop: int) -> pa.LargeStringArray:
    return block.read()[start - block.start : stop - block.start]


def _cut(blocks: Iterable[Block[pa.LargeStringArray]], most: int) -> list[Block[pa.LargeStringArray]]:
    return [
        Block(start, stop, partial(_read_part, block, start, stop))
        for block in blocks
        for start, stop in pairwise([*range(block.start, block.stop, most), block.stop])
    ]


def _index_block(
    vocabulary: Vocabulary, width: int, scratch: Scratch, item: tuple[Block[pa.LargeStringArray], np.ndarray]
) -> Kept:
    block, labels = item
    array, slots, slices = block.read(), np.zeros(len(vocabulary), np.int32), []
    for label in np.unique(labels):
        members = array.filter(labels == label)
        for start in range(0, len(members), width):
            part = members[start : start + width]
            most = min(len(vocabulary), len(buffers(part)[0]) * len(vocabulary.scan.shapes))
            seen, bits = np.zeros(most + 1, np.int32), np.zeros((most, -(-len(part) // 64)), np.uint64)
            for windows in vocabulary.windows(part):
                _set_bits(windows.keys, windows.rows, windows.start, slots, seen, bits)
            kgrams = seen[1 : seen[0] + 1]
            slots[kgrams] = 0
            slices.append(_Slice(label, kgrams, bits[: len(kgrams)]))
    return _keep(scratch, slices)


def _united(members: sp.csc_array, slices: list[_Slice]) -> np.ndarray:
    """Unions x words, with the slices side by side."""
    out = np.zeros((members.shape[0], sum(part.bits.shape[1] for part in slices)), np.uint64)
    word = 0
    for part in slices:
        _unite(part.kgrams, part.bits, members.indptr, members.indices, word, out)
        word += part.bits.shape[1]
    return out


def _bits_block(members: sp.csc_array, scratch: Scratch, kept: Kept) -> Kept:
    return scratch.keep(_united(members, _slices(kept)))


def _union_block(members: sp.csc_array, scratch: Scratch, kept: Kept) -> Kept:
    slices, united = _slices(kept), []
    for label in sorted({part.label for part in slices}):
        bits = _united(members, [part for part in slices if part.label == label])
        present = np.flatnonzero(bits.any(axis=1)).astype(np.int32)
        united.append(_Slice(label, present, bits[present]))
    return _keep(scratch, united)


def _columns(table: pa.Table) -> list[np.ndarray]:
    return [column.to_numpy() for column in table.columns]


def _count_block(kept: Kept) -> list[np.ndarray]:
    return _columns(query("kgrams/class_counts", kgram_index=_table(kept)))


def _overlap_block(offers: pa.Table, size: int, item: tuple[Kept, int, int]) -> list[np.ndarray]:
    kept, start, stop = item
    offers, rows, used = offers[start:stop], _table(kept), np.zeros(size, np.bool_)
    used[offers["member"].to_numpy()] = used[offers["newcomer"].to_numpy()] = True
    return _columns(
        query("msg/overlap", kgram_index=rows.filter(used[rows["kgram"].to_numpy()]), offers=offers)
    )


def _read_bits(kept: Kept, scratch: Scratch) -> np.ndarray:
    """Takes `scratch` so that its files last as long as the block."""
    return kept.read()[0]


@dataclass(frozen=True)
class Index:
    blocks: list[Block[Kept]]
    size: int  # how many k-grams
    totals: np.ndarray  # the sequences of each class
    scratch: Scratch

    @classmethod
    def of(cls, vocabulary: Vocabulary, sequences: Sequences, labels: np.ndarray) -> "Index":
        """`labels` are class numbers from 0."""
        letters = sequences.letters / len(sequences)
        rare = letters / vocabulary.sizes.max() < _RARE
        each = 12 * letters * len(vocabulary.scan.shapes) if rare else len(vocabulary) / 8  # bytes a sequence
        blocks = _cut(sequences.blocks, max(int(_BLOCK_BYTES / each), 64))
        # A row takes a whole word even if its block has few sequences, as with genomes.
        rows = min(len(vocabulary) * len(blocks), sequences.letters * len(vocabulary.scan.shapes))
        scratch = Scratch(int(max(each * len(sequences), 12 * rows)))
        task = partial(_index_block, vocabulary, 64 if rare else BLOCK_SEQUENCES, scratch)
        kept = run(task, [(block, labels[block.span]) for block in blocks], "Indexing k-grams")
        return cls(_blocks(blocks, kept), len(vocabulary), np.bincount(labels), scratch)

    def _each(self, task: Callable[[Kept], Any], label: str) -> Iterable[Any]:
        return run(task, [block.read() for block in self.blocks], label)

    def _added(self, size: int, parts: Iterable[list[np.ndarray]]) -> np.ndarray:
        """Items x classes, from parts that each have distinct (item, label, n)."""
        if size * len(self.totals) > MOST_COUNTS:
            raise FeatstoreError(
                f"{size:,} patterns in {len(self.totals):,} classes are past the limit of {MOST_COUNTS:,} "
                "counts. Lower k, or merge classes."
            )
        counts = np.zeros((size, len(self.totals)), np.int32)
        for items, labels, n in parts:
            counts[items, labels] += n
        return counts

    def class_counts(self) -> np.ndarray:
        """K-grams x classes: the sequences that hold it."""
        return self._added(self.size, self._each(_count_block, "Counting k-grams by class"))

    def overlaps(self, candidates: np.ndarray, members: np.ndarray, newcomers: np.ndarray) -> np.ndarray:
        """Candidates x classes: the sequences that hold its newcomer and any of its members.

        There is a row for each member, and candidates count up from 0.
        """
        size, items = int(candidates[-1]) + 1 if len(candidates) else 0, []
        for block in self.blocks:
            kept = block.read()
            # The query holds about one k-gram's bits for each candidate.
            step = max(_BATCH_BYTES * self.size // max(kept.read()[2].nbytes, 1), 1)
            cuts = candidates.searchsorted(np.r_[0:size:step, size].astype(candidates.dtype))
            items += [(kept, start, stop) for start, stop in pairwise(cuts)]
        offers = pa.table({"candidate": candidates, "member": members, "newcomer": newcomers})
        return self._added(size, run(partial(_overlap_block, offers, self.size), items, "Joining k-grams"))

    def unions(self, members: sp.csr_array) -> "Index":
        """The index of unions of k-grams. `members` is unions x k-grams."""
        scratch = Scratch(members.shape[0] * self.totals.sum() // 8)
        kept = self._each(partial(_union_block, members.tocsc(), scratch), "Uniting k-grams")
        return Index(_blocks(self.blocks, kept), members.shape[0], self.totals, scratch)

    def bits(self, members: sp.csr_array) -> list[Block[np.ndarray]]:
        """The same unions as `Presence.bits` gives them."""
        scratch = Scratch(members.shape[0] * self.totals.sum() // 8)
        kept = self._each(partial(_bits_block, members.tocsc(), scratch), "Uniting k-grams")
        return [
            Block(block.start, block.stop, partial(_read_bits, part, scratch))
            for block, part in zip(self.blocks, kept, strict=True)
        ]


def _blocks(like: Iterable[Block[Any]], kept: Iterable[Kept]) -> list[Block[Kept]]:
    return [held(block.start, block.stop, part) for block, part in zip(like, kept, strict=True)]
