"""Samples that are copies or near-copies of each other, and so must not be trained and tested apart.

Shared words link sequences, the strongest links first. Following every link would chain a genome's
repeats into one group, so each kind of link may grow a group only so far.
"""

from dataclasses import dataclass
from functools import partial
from hashlib import blake2b
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import scipy.sparse as sp

from featstore.core.alphabets import DNA
from featstore.core.blocks import Block
from featstore.core.compiled import kernel
from featstore.core.execute import run
from featstore.core.matrix import Values
from featstore.core.sequences import Sequences, buffers
from featstore.evaluate.sketch import Sketch, alphabet_of, sketch
from featstore.recipes.features import Data, as_data, blocks

_COMPLEMENT = bytes.maketrans(b"ACGTRYKMBVDH", b"TGCAYRMKVBHD")
_CLOSE = 0.5  # the share of the shorter sequence's words that close copies have in common
_TELLING_COLUMNS = 100  # With fewer columns, unrelated samples can have equal rows.


@dataclass(frozen=True)
class Copies:
    """For each sample, a number that it shares with its copies. Each level takes in the one before."""

    identical: np.ndarray  # the same letters on either strand, or the same row of a wide matrix
    close: np.ndarray  # share half their words
    near: np.ndarray  # share a stretch that is neither simple nor a common repeat
    stretch: int | None = None  # letters in a row that are always noticed


def _hashed(letters: bytes, offsets: np.ndarray) -> np.ndarray:
    parts = [None, pa.py_buffer(offsets), pa.py_buffer(letters)]
    return pl.Series(pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, parts)).hash().to_numpy()


def _sequence_keys(dna: bool, block: Block[pa.LargeStringArray]) -> np.ndarray:
    """The whole block is turned round at once, which is far quicker than each string by itself."""
    letters, offsets = buffers(block.read())
    text = letters.tobytes().upper()
    if not dna:
        return _hashed(text, offsets)
    text = text.replace(b"U", b"T")
    other = _hashed(text.translate(_COMPLEMENT)[::-1], offsets[-1] - offsets[::-1])[::-1]
    return np.minimum(_hashed(text, offsets), other)


def _row_keys(block: Block[Values]) -> np.ndarray:
    values = block.read()
    if sp.issparse(values):
        values = sp.csr_array(values).sorted_indices()
        rows = (
            values.data[a:b].tobytes() + values.indices[a:b].tobytes() for a, b in pairwise(values.indptr)
        )
    else:
        rows = (row.tobytes() for row in values)
    return np.frombuffer(b"".join(blake2b(row, digest_size=8).digest() for row in rows), np.uint64)


def _firsts(keys: np.ndarray) -> np.ndarray:
    """For each sample, the first one with the same key."""
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return first[inverse]


@kernel
def _root(parent: np.ndarray, row: int) -> int:
    while parent[row] != row:
        parent[row] = parent[parent[row]]
        row = parent[row]
    return row


@kernel
def _merge(parent: np.ndarray, sizes: np.ndarray, links: np.ndarray, largest: int) -> None:
    for link in range(len(links)):
        one, other = _root(parent, links[link, 0]), _root(parent, links[link, 1])
        if one != other and sizes[one] + sizes[other] <= largest:
            parent[max(one, other)] = min(one, other)
            sizes[min(one, other)] = sizes[one] + sizes[other]
    for row in range(len(parent)):
        parent[row] = _root(parent, row)


def _merged(firsts: np.ndarray, counted: np.ndarray, links: np.ndarray, largest: int) -> np.ndarray:
    """Follow the links in order, except where a group would get over `largest` of the `counted` samples."""
    parent = firsts.astype(np.int64)
    _merge(parent, np.bincount(firsts[counted], minlength=len(firsts)), links.astype(np.int64), largest)
    return parent


class _Links:
    """Pairs of distinct sequences that share words."""

    def __init__(self, words: Sketch, distinct: np.ndarray) -> None:
        self.samples, self.reach = len(distinct), words.stretch
        counted = np.flatnonzero(distinct[words.rows])
        self.rows = words.rows[counted].astype(np.int64)
        self.places = self.rows << 32 | words.places[counted]
        # Polars sorts with all threads, and keeps the holders of one word in their order.
        by_word = pl.DataFrame({"hash": words.hashes[counted]}).with_row_index().sort("hash", "index")
        self.order, hashes = by_word["index"].to_numpy(), by_word["hash"].to_numpy()
        new_word = np.diff(hashes, prepend=~hashes[:1]) != 0
        self.new_holder = new_word | (np.diff(self.rows[self.order], prepend=-1) != 0)
        self.word = new_word.cumsum()
        self.holders = np.empty(len(counted), np.int32)
        self.holders[self.order] = np.bincount(self.word[self.new_holder], minlength=1)[self.word]

    def _outside_repeats(self, most_holders: int) -> np.ndarray:
        """A word that overlaps a repeat's edge has few holders, but says no more than the repeat does."""
        repeats = self.places[self.holders > most_holders]
        if not len(repeats):
            return np.ones(len(self.places), bool)
        return repeats.searchsorted(self.places - self.reach) == repeats.searchsorted(
            self.places + self.reach
        )

    def strongest_first(self, most_holders: int, least_share: float) -> np.ndarray:
        """Each holder of a word is linked only to the next, so the links grow no faster than the words."""
        kept = self.new_holder & self._outside_repeats(most_holders)[self.order]
        rows, word = self.rows[self.order[kept]], self.word[kept]
        follows = np.flatnonzero(word[1:] == word[:-1])
        pairs, shared = np.unique(rows[follows] * self.samples + rows[follows + 1], return_counts=True)
        links = np.column_stack(np.divmod(pairs, self.samples))
        share = shared / np.bincount(self.rows, minlength=self.samples)[links].min(axis=1)
        return links[np.argsort(-share, kind="stable")[: np.count_nonzero(share >= least_share)]]


def _largest_family(samples: int) -> int:
    """A stretch in more sequences than this is a repeat."""
    return max(2, min(samples // 5, 100), samples // 100)


def _in_turn(first: Sequences, *others: Any) -> Sequences:
    for other in others:
        moved = (Block(len(first) + one.start, len(first) + one.stop, one.read) for one in other.blocks)
        first = Sequences((*first.blocks, *moved), first.letters + other.letters, first.alphabet)
    return first


def find_copies(X: Data, *more: Data, near_copies: bool = True) -> Copies:
    """Among the samples of X, and of `more` data after them. Each number is its group's first sample."""
    if not isinstance(X, Sequences):
        parts = [block for data in (X, *more) for block in blocks(data)]
        same = np.arange(sum(map(len, parts)))
        if X.shape[1] >= _TELLING_COLUMNS:
            same = _firsts(np.concatenate(list(run(_row_keys, parts))))
        return Copies(same, same, same)
    X = _in_turn(X, *more)
    alphabet = alphabet_of(X)
    identical = _firsts(np.concatenate(list(run(partial(_sequence_keys, alphabet == DNA), X.blocks))))
    if not near_copies:
        return Copies(identical, identical, identical)
    distinct = identical == np.arange(len(X))
    words = sketch(X, alphabet)
    links = _Links(words, distinct)
    third, family = max(2, distinct.sum() // 3), _largest_family(distinct.sum())
    close = _merged(identical, distinct, links.strongest_first(third, _CLOSE), third)
    near = _merged(close, distinct, links.strongest_first(family, 0), family)
    return Copies(identical, close, near, words.stretch)


def with_groups(copies: Copies, groups: np.ndarray | None) -> np.ndarray:
    """The given groups, joined where they hold copies, but never to over a tenth of the samples."""
    if groups is None:
        return copies.near
    rows = np.arange(len(groups))
    links = [
        np.column_stack([rows, level])[level != rows]
        for level in (copies.identical, copies.close, copies.near)
    ]
    largest = max(len(rows) // 10, _largest_family(len(rows)))
    return _merged(_firsts(numbered(groups)), rows, np.concatenate(links), largest)


def numbered(groups: Any) -> np.ndarray:
    """Groups of any type as numbers. A sample whose group is missing is a group by itself."""
    ranks = pl.Series(pa.array(np.asarray(groups), from_pandas=True)).rank("dense").cast(pl.Int64)
    return np.where(ranks.is_null(), -1 - np.arange(len(ranks)), ranks.fill_null(0))


def if_any(groups: np.ndarray) -> np.ndarray | None:
    """None if every sample is alone."""
    return groups if len(np.unique(groups)) < len(groups) else None


def training_groups(X: Any, groups: np.ndarray | None = None) -> np.ndarray | None:
    """The groups that inner tuning keeps whole: copies and near-copies, merged with the given groups."""
    return if_any(with_groups(find_copies(as_data(X)), groups))
