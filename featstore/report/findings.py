"""The few features that a result opens with."""

from contextlib import suppress

import polars as pl

from featstore.report.motifs import holders, ranked_motifs
from featstore.report.study import NothingToShow, Study
from featstore.store.item import Item, counted

_SHOWN = ("feature", "note", "enriched", "class_counts", "gini", "log2_fold_change", "q_value")
_MOST = 8


def heaviest(row: dict, classes: list[str]) -> list[tuple[str, str]]:
    """A block's heaviest patterns, each with the class that it speaks for."""
    others = [name for name in classes if name != row.get("category")]
    weighed = zip(row.get("kgrams") or [], row.get("weights") or [], strict=False)
    return [
        (pattern, row["category"] if weight > 0 else others[0])
        for pattern, weight in weighed
        if weight > 0 or (weight < 0 and len(others) == 1)
    ]


def _motifs(study: Study) -> pl.DataFrame:
    """Weight matrices, with how many sequences of their class and of the rest have a match."""
    motifs, sizes = list(ranked_motifs(study, len(study.top))), counted(study.fitted_on.y)
    rows = []
    for motif, counts in zip(motifs, holders(study, motifs), strict=True):
        inside, own = counts.get(motif.enriched or "", 0), sizes.get(motif.enriched or "", 0)
        outside, rest = sum(counts.values()) - inside, sum(sizes.values()) - own
        rows.append((motif.name, motif.enriched, f"{inside / max(own, 1):.0%}", f"{outside / rest:.0%}"))
    return pl.DataFrame(rows, ["motif", "enriched", "in_that_class", "in_the_rest"], orient="row")


def _patterns(study: Study) -> pl.DataFrame:
    """The heaviest patterns of the best blocks, which take turns."""
    classes = list(counted(study.fitted_on.y))
    rows = [
        (turn, pattern, label, row["feature"])
        for row in study.top.filter(kind="block").head(len(classes)).iter_rows(named=True)
        for turn, (pattern, label) in enumerate(heaviest(row, classes))
    ]
    table = pl.DataFrame(rows, ["turn", "pattern", "enriched", "part_of"], orient="row")
    return table.sort("turn", maintain_order=True).drop("turn").unique("pattern", maintain_order=True)


def leading(study: Item | Study) -> pl.DataFrame:
    """The few features that best tell the classes apart, named in the first column.

    Where the best columns are scores of whole blocks, which name nothing, these are the weight matrices, or
    else the patterns that weigh most in the blocks.
    """
    study = study if isinstance(study, Study) else Study(study)
    with study.item.store.working(), suppress(NothingToShow):
        if study.has_blocks:
            return (motifs if len(motifs := _motifs(study)) else _patterns(study)).head(_MOST)
        top = study.top.head(_MOST)
        return top.select(name for name in _SHOWN if name in top and top[name].is_not_null().any())
    return pl.DataFrame(schema={"feature": pl.String})
