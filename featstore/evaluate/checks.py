"""What could explain a score other than the biology: a batch, a sequence's length, or repeated subjects."""

import re

import numpy as np
import polars as pl
import pyarrow as pa
from scipy.special import chdtrc

from featstore.core.alphabets import DNA
from featstore.core.blocks import Block
from featstore.core.execute import run
from featstore.core.sequences import Sequences
from featstore.evaluate.sketch import alphabet_of

_NO_ANNOTATIONS = ("id", "label", "sequence")
_SUBJECT = re.compile(
    r"patient|subject|donor|individual|participant|animal|mouse|cell.?line|family|pair", re.I
)
_FEWEST_STEMS = 5
_STRONG, _UNLIKELY = 0.3, 0.01


def _traits(block: Block[pa.LargeStringArray]) -> pl.DataFrame:
    text = pl.col("sequence")
    strong, weak = text.str.count_matches("[CGcg]"), text.str.count_matches("[ATUatu]")
    frame = pl.DataFrame({"sequence": block.read()})
    return frame.select(length=text.str.len_bytes(), gc_content=(strong / (strong + weak)).fill_nan(None))


def sequence_traits(X: Sequences) -> pl.DataFrame:
    """Each sequence's `length` and, for nucleotides, `gc_content`."""
    traits = pl.concat(run(_traits, X.blocks))
    return traits if alphabet_of(X) == DNA else traits.drop("gc_content")


def _annotations(samples: pl.DataFrame) -> list[pl.Series]:
    """Text that is all numbers counts as numbers."""
    columns = []
    for column in samples.drop(_NO_ANNOTATIONS, strict=False):
        if column.dtype.is_nested() or column.dtype == pl.Binary:
            continue
        column = column if column.dtype.is_numeric() else column.cast(pl.String)
        numbers = column.cast(pl.Float64, strict=False)
        columns.append(numbers.fill_nan(None) if numbers.null_count() == column.null_count() else column)
    return columns


def _looks_like_subjects(column: pl.Series) -> bool:
    sizes = column.drop_nulls().value_counts(name=column.name + " count")[:, 1].to_numpy()
    if len(sizes) < 3 or sizes.max() < 2:
        return False
    if _SUBJECT.search(column.name):
        return True
    if column.dtype.is_numeric():  # Ages and doses repeat too, but not each equally often.
        named = re.search(r"(^|[_. ])id$", column.name, re.I)
        return bool(named or (len(sizes) >= 5 and sizes.min() == sizes.max() <= 5))
    return bool(sizes[sizes > 1].sum() >= len(column) / 10 and (len(sizes) >= 10 or sizes.mean() <= 4))


def repeated_subjects(samples: pl.DataFrame) -> list[str]:
    """The annotations that seem to name subjects, some of which gave several samples."""

    def renames_the_label(column: pl.Series) -> bool:
        pairs = pl.DataFrame({"value": column, "label": samples["label"]}).drop_nulls().unique()
        return pairs["label"].is_unique().all()

    found = filter(_looks_like_subjects, _annotations(samples))
    return [column.name for column in found if not renames_the_label(column)]


def with_id_stems(samples: pl.DataFrame) -> pl.DataFrame:
    """Ids such as `m309_1` and `m309_2` hide a subject. Its column is named by the SQL that gives it."""
    numbered = "[_.-][0-9]{1,2}$"
    stems = samples["id"].cast(pl.String).str.replace(numbered, "")
    column = stems.alias(f"regexp_replace(id, '{numbered}', '')")
    return samples.with_columns(column) if _FEWEST_STEMS <= stems.n_unique() < len(stems) else samples


def _by_rank(values: pl.Series, classes: np.ndarray) -> tuple[float, float]:
    """The largest |2 AUC - 1| of one class against the rest, and Kruskal and Wallis's p-value."""
    ranks, sizes = values.rank().to_numpy(), np.bincount(classes)
    excess = np.bincount(classes, ranks - ranks.mean())
    strength = np.abs(2 * excess / (sizes * (len(ranks) - sizes))).max()
    return strength, chdtrc(len(sizes) - 1, (excess**2 / sizes).sum() / ranks.var(ddof=1))


def _by_level(values: pl.Series, classes: np.ndarray) -> tuple[float, float]:
    """The largest total variation distance of one class from the rest, and chi-squared's p-value."""
    levels = values.rank("dense").to_numpy() - 1
    table = np.zeros((levels.max() + 1, classes.max() + 1))
    np.add.at(table, (levels, classes), 1)
    sizes, n = table.sum(axis=0), len(classes)
    rest = table.sum(axis=1, keepdims=True) - table
    expected = np.outer(table.sum(axis=1), sizes) / n
    freedom = (len(table) - 1) * (len(sizes) - 1)
    strength = np.abs(table / sizes - rest / (n - sizes)).sum(axis=0).max() / 2
    return strength, chdtrc(freedom, ((table - expected) ** 2 / expected).sum())


def confounders(samples: pl.DataFrame) -> pl.DataFrame:
    """The annotations that track `label`, strongest first: `annotation`, `strength` and `p_value`.

    Strength runs from 0, alike in all classes, to 1, where the annotation alone tells a class from the rest.
    Add the columns of `sequence_traits` to the samples to have them checked too.
    """
    found = []
    for column in _annotations(samples):
        known = column.is_not_null() & samples["label"].is_not_null()
        values, classes = column.filter(known), samples["label"].filter(known).rank("dense").to_numpy() - 1
        levels, numeric = values.n_unique(), column.dtype.is_numeric()
        if levels < 2 or not classes.any() or (not numeric and levels > len(values) / 2):
            continue
        tests = [_by_rank(values, classes)] if numeric else []
        if not numeric or levels <= min(20, len(values) / 2):  # Batches are often numbered.
            tests.append(_by_level(values, classes))
        strength, p_value = min(tests, key=lambda test: (test[1], -test[0]))
        # In a tiny study even a batch that equals the label is not significant.
        if (strength >= _STRONG and p_value < _UNLIKELY) or (strength > 0.999 and p_value < 0.05):
            found.append((column.name, strength, p_value))
    schema = {"annotation": pl.String, "strength": pl.Float64, "p_value": pl.Float64}
    return pl.DataFrame(found, schema, orient="row").sort("strength", descending=True, maintain_order=True)
