"""MSG's steps from separation to extension, each a query in `sql/msg/`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from featstore.core.errors import FeatstoreError
from featstore.core.queries import query
from featstore.generate.index import Index

MOST_PAIRS = 10_000_000
_PURITY = pl.col("purity").struct


def _frame(name: str, parameters: dict[str, Any] | None = None, /, **tables: pl.DataFrame) -> pl.DataFrame:
    arrow = {alias: table.to_arrow() for alias, table in tables.items()}
    return pl.DataFrame(query(f"msg/{name}", parameters, **arrow))


def _scored(counts: np.ndarray, totals: np.ndarray) -> pl.DataFrame:
    counted = pl.DataFrame({"present": counts, "absent": totals.astype(counts.dtype) - counts})
    return counted.select(counts="present", purity=_frame("gini", counted=counted).to_struct())


def gini(totals: np.ndarray) -> pl.Expr:
    """The Gini index as a float, to show and to rank. No join depends on it."""
    return 1 - (_PURITY["whole"] + _PURITY["rest"] / _PURITY["denominator"]) / int(totals.sum())


@dataclass(frozen=True)
class Joins:
    """The joins among some k-grams, or among any patterns that have rows in the index."""

    index: Index
    kgrams: pl.DataFrame  # kgram (in the index), family, length, code, number, counts, purity, category
    bits: int  # for each letter of a code
    letters: int  # in the alphabet

    @classmethod
    def among(
        cls, index: Index, kgrams: pl.DataFrame, counts: np.ndarray, separation: str, bits: int, letters: int
    ) -> "Joins":
        scored = _scored(counts, index.totals)
        sizes = index.totals if separation == "fraction" else np.ones_like(index.totals)
        categories = _frame("separate", {"sizes": sizes.tolist()}, counted=scored.select("counts"))
        return cls(index, kgrams.with_row_index("number").hstack(scored).hstack(categories), bits, letters)

    def pairs(self) -> pl.DataFrame:
        """The candidate pairs, a position at a time, so that too many are refused before they fill memory."""
        kgrams, found, room = self._codes(), [], MOST_PAIRS
        for position in range(kgrams["length"].to_numpy().max(initial=1)):
            parameters = {"bits": self.bits, "position": position, "most": room + 1}
            found.append(_frame("pairs", parameters, kgrams=kgrams))
            room -= len(found[-1])
            if room < 0:
                raise FeatstoreError(
                    f"These {len(kgrams):,} k-grams form more than {MOST_PAIRS:,} candidate pairs, which is "
                    "the limit. Raise min_count to drop the rare ones, or lower k."
                )
        return pl.concat(found)

    def unions(self) -> tuple[pl.DataFrame, np.ndarray]:
        """The joined pairs, extended, and the numbers of all k-grams that took part.

        A union has its `first` k-gram, the `position` and its `letters` (a bit each), `counts` and `purity`.
        """
        pairs = self.pairs()
        first, second = pairs["first"], pairs["second"]
        alone = pl.DataFrame({"candidate": np.arange(len(pairs), dtype=np.uint32), "member": first})
        taken, scores = self._offer(self.kgrams["counts", "purity"][first], alone, second)
        joined = pairs.filter(taken).with_row_index("pair")
        members = pl.concat([joined.select("pair", member=side) for side in ("first", "second")])

        parameters = {"bits": self.bits, "letters": self.letters}
        turns = _frame("extend", parameters, kgrams=self._codes(), joined=joined)
        latest = np.arange(len(joined))  # each pair's row in `scores`
        for offers in turns.sort("turn", "pair").partition_by("turn"):
            growing = offers["pair"].to_numpy()
            listed = members.join(offers.with_row_index("candidate"), on="pair")
            taken, wider = self._offer(scores[latest[growing]], listed, offers["newcomer"])
            latest[growing[taken.to_numpy()]] = len(scores) + np.arange(len(wider))
            scores = scores.vstack(wider)
            members = members.vstack(offers.filter(taken).select("pair", member="newcomer"))

        pair, member = members["pair"].to_numpy(), members["member"].to_numpy()
        shifts = self.bits * joined["position"].to_numpy().astype(np.int64)[pair]
        letter = self.kgrams["code"].to_numpy()[member] >> shifts & ((1 << self.bits) - 1)
        letters = np.zeros(len(joined), np.int64)
        np.add.at(letters, pair, 1 << letter)
        unions = joined.select("first", "position", letters=letters).hstack(scores[latest])
        return unions, member

    def _codes(self) -> pl.DataFrame:
        return self.kgrams["number", "family", "length", "category", "code"]

    def _offer(
        self, current: pl.DataFrame, members: pl.DataFrame, newcomers: pl.Series
    ) -> tuple[pl.Series, pl.DataFrame]:
        """Offer each union one k-gram. Returns whether it is taken, and the scores of the unions that grew."""
        offered = self.kgrams["kgram", "counts", "purity"][newcomers]
        offers = members.select(
            "candidate",
            member=self.kgrams["kgram"].gather(members["member"]),
            newcomer=offered["kgram"].gather(members["candidate"]),
        )
        overlap = self.index.count("msg/overlap", len(current), offers=offers.to_arrow())
        counts = current["counts"].to_numpy() - overlap + offered["counts"].to_numpy()
        wider = _scored(counts, self.index.totals)
        purities = {"wider": wider["purity"], "current": current["purity"], "newcomer": offered["purity"]}
        taken = _frame("join", candidates=pl.DataFrame(purities))["taken"]
        return taken, wider.filter(taken)
