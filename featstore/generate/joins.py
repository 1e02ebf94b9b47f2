"""MSG's steps from separation to extension, each a query in `sql/msg/`.

Scores travel as one integer array with a row for each feature: the three parts of its exact purity (see
`gini.sql`), then its class counts.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from featstore.core.errors import FeatstoreError
from featstore.core.execute import locally, run
from featstore.core.queries import query
from featstore.generate.index import Index

MOST_KGRAMS, MOST_PAIRS = 5_000_000, 10_000_000
_REMEDY = "Raise min_count to drop the rare k-grams, or lower k."
_BATCH = 1 << 18  # rows for one thread at a time
_PURITY = ["whole", "rest", "denominator"]


class Unions(NamedTuple):
    """K-grams that differ at one position."""

    first: np.ndarray  # the alphabetically first of them
    positions: np.ndarray  # from the last letter
    letters: np.ndarray  # a bit for each letter at that position
    scores: np.ndarray


def class_counts(scores: np.ndarray) -> np.ndarray:
    return scores[:, len(_PURITY) :]


def gini(scores: np.ndarray, n: int) -> np.ndarray:
    """The Gini index as a float, to show and to rank. No join depends on it."""
    return 1 - (scores[:, 0] + scores[:, 1] / scores[:, 2]) / n


def _lists(counts: np.ndarray) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(counts.ravel(), counts.shape[1])


def _scored(counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    counted = pa.table({"present": _lists(counts), "absent": _lists(totals - counts)})
    return np.column_stack(
        [*(part.to_numpy() for part in query("msg/gini", counted=counted).columns), counts]
    )


def _taken(**scores: np.ndarray) -> np.ndarray:
    purities = {
        name: pa.StructArray.from_arrays(rows.T[: len(_PURITY)], _PURITY) for name, rows in scores.items()
    }
    return query("msg/join", candidates=pa.table(purities))["taken"].to_numpy()


def _in_batches(task: Callable[[slice], Any], size: int) -> list[Any]:
    with locally():
        return list(run(task, [slice(start, start + _BATCH) for start in range(0, max(size, 1), _BATCH)]))


class Joins:
    """The joins among some k-grams, or among any patterns that have rows in the index.

    `kgrams` has `kgram` (its number in the index), and `family`, `length` and `code` as in `pairs.sql`.
    """

    def __init__(
        self, index: Index, kgrams: pl.DataFrame, counts: np.ndarray, separation: str, bits: int, letters: int
    ) -> None:
        if len(kgrams) > MOST_KGRAMS:
            raise FeatstoreError(
                f"{len(kgrams):,} k-grams are past MSG's limit of {MOST_KGRAMS:,}. {_REMEDY}"
            )
        self.index, self.bits, self.letters = index, bits, letters
        self.scores = np.vstack(_in_batches(lambda rows: _scored(counts[rows], index.totals), len(counts)))
        sizes = index.totals if separation == "fraction" else np.ones_like(index.totals)
        counted = pa.table({"counts": _lists(counts)})
        self.categories = query("msg/separate", {"sizes": sizes.tolist()}, counted=counted)[0].to_numpy()
        self._kgrams = kgrams.with_row_index("number").with_columns(category=self.categories).to_arrow()
        self._indexed, self._codes = kgrams["kgram"].to_numpy(), kgrams["code"].to_numpy()

    def unions(self) -> tuple[Unions, np.ndarray]:
        """The joined pairs, extended, and the numbers of all k-grams that took part."""
        pairs = self._pairs()
        first, second = pairs["first"].to_numpy(), pairs["second"].to_numpy()
        candidates = np.arange(len(pairs), dtype=np.uint32)
        overlaps = self.index.overlaps(candidates, self._indexed[first], self._indexed[second])
        counts = class_counts(self.scores)
        taken, scores = self._join(self.scores, first, second, counts[first] + counts[second] - overlaps)

        joined = pairs.filter(taken).with_row_index("pair")
        first, second, positions = first[taken], second[taken], joined["position"].to_numpy()
        letters = self._letter(first, positions) | self._letter(second, positions)
        unions = Unions(first, positions, letters, scores)
        members = pl.concat([joined.select("pair", member=side) for side in ("first", "second")])
        for offers in self._turns(joined):
            members = members.vstack(self._extend(unions, members, offers))
        return unions, members["member"].to_numpy()

    def _pairs(self) -> pl.DataFrame:
        """Many k-grams go a position at a time, so that too many pairs are refused early."""
        longest = self._kgrams["length"].to_numpy().max(initial=1)
        step = longest if len(self._kgrams) < _BATCH else 1

        def at(position: int) -> pa.Table:
            positions = list(range(position, position + step))
            parameters = {"bits": self.bits, "positions": positions, "most": MOST_PAIRS + 1}
            return query("msg/pairs", parameters, kgrams=self._kgrams)

        found = []
        with locally():
            for pairs in run(at, range(0, longest, step), "Pairing k-grams"):
                found.append(pairs)
                if sum(map(len, found)) > MOST_PAIRS:
                    raise FeatstoreError(
                        f"These {len(self._kgrams):,} k-grams form more than {MOST_PAIRS:,} candidate pairs, "
                        f"which is the limit. {_REMEDY}"
                    )
        return pl.DataFrame(pa.concat_tables(found)).rechunk()

    def _turns(self, joined: pl.DataFrame) -> list[pl.DataFrame]:
        """The (pair, newcomer) offers of each round: every pair's first newcomer, then its second..."""
        parameters = {"bits": self.bits, "letters": self.letters}
        offers = pl.DataFrame(query("msg/extend", parameters, kgrams=self._kgrams, joined=joined.to_arrow()))
        row = pl.int_range(pl.len())
        turn = row - (row * pl.col("pair").is_first_distinct()).cum_max()
        return (
            offers.sort(pl.col("pair").cast(pl.Int64) * self.letters + pl.col("letter"))
            .with_columns(turn=turn)
            .partition_by("turn")
        )

    def _extend(self, unions: Unions, members: pl.DataFrame, offers: pl.DataFrame) -> pl.DataFrame:
        """Grow the unions that take their newcomer, in place. Returns their new (pair, member) rows."""
        pairs, newcomers = offers["pair"].to_numpy(), offers["newcomer"].to_numpy()
        first, positions = unions.first[pairs], unions.positions[pairs]
        first = np.where(self._codes[newcomers] < self._codes[first], newcomers, first)
        letters = unions.letters[pairs] | self._letter(newcomers, positions)

        # Several pairs reach the same wider union, as AC + G and AG + C do. It is counted once.
        wider = pl.DataFrame({"first": first, "position": positions, "letters": letters}).with_row_index(
            "row"
        )
        same = wider.select(pl.col("row").first().over("first", "position", "letters")).to_series().to_numpy()
        once = np.flatnonzero(same == np.arange(len(same)))
        listed = offers[once].with_row_index("candidate").join(members, on="pair", maintain_order="left")
        kgrams = (self._indexed[listed[column].to_numpy()] for column in ("member", "newcomer"))
        counts = np.empty_like(class_counts(self.scores), shape=(len(pairs), len(self.index.totals)))
        counts[once] = class_counts(unions.scores)[pairs[once]] + class_counts(self.scores)[newcomers[once]]
        counts[once] -= self.index.overlaps(listed["candidate"].to_numpy(), *kgrams)

        taken, scores = self._join(unions.scores, pairs, newcomers, counts[same])
        grown = pairs[taken]
        unions.first[grown], unions.letters[grown], unions.scores[grown] = (
            first[taken],
            letters[taken],
            scores,
        )
        return offers.filter(taken).select("pair", member="newcomer")

    def _join(
        self, scores: np.ndarray, current: np.ndarray, newcomers: np.ndarray, counts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Whether each `current` row of `scores` takes its newcomer, given the class counts of both together.

        Also returns the new scores of those that do.
        """

        def judge(rows: slice) -> tuple[np.ndarray, np.ndarray]:
            wider = _scored(counts[rows], self.index.totals)
            taken = _taken(
                wider=wider,
                current=scores.take(current[rows], 0),
                newcomer=self.scores.take(newcomers[rows], 0),
            )
            return taken, wider.compress(taken, 0)

        taken, wider = zip(*_in_batches(judge, len(counts)), strict=True)
        return np.concatenate(taken), np.vstack(wider)

    def _letter(self, kgrams: np.ndarray, positions: np.ndarray) -> np.ndarray:
        return 1 << (self._codes[kgrams] >> self.bits * positions.astype(np.int64) & ((1 << self.bits) - 1))
