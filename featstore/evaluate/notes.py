"""What must be read beside a score."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import polars as pl

from featstore.core.errors import some
from featstore.core.folds import class_counts
from featstore.core.sequences import Sequences
from featstore.evaluate.checks import confounders, repeated_subjects, sequence_traits, with_id_stems
from featstore.evaluate.fitting import Outcome
from featstore.evaluate.protocol import Protocol
from featstore.recipes import Recipe
from featstore.recipes.models import RAREST

_FEW = 10  # independent samples of a class
_TRAITS = {"length": "Sequence length", "gc_content": "GC content"}


def _on_size(protocol: Protocol) -> Iterator[str]:
    classes = protocol.task.classes[np.unique(protocol.truth)]
    counts = class_counts(protocol.truth, protocol.test_groups)[1]
    sizes, independent = counts.sum(axis=0), np.count_nonzero(counts, axis=0)
    few = classes[sizes < _FEW]
    if len(classes) - len(few) < 2:
        yield (
            f"With only {' + '.join(map(str, sizes))} samples this score means little: one sample moves "
            f"balanced accuracy by up to {100 / len(sizes) / sizes.min():.0f} points. Treat the features "
            "as leads to confirm."
        )
    elif few.size:
        yield f"Class {some(few)} has under {_FEW} samples, so its part in the score is uncertain."
    elif independent.min() < _FEW // 2:
        yield f"A class lies in only {independent.min()} groups, so this score means little for new groups."
    if sizes.max() > RAREST * sizes.min():
        yield (
            f"The classes are unbalanced: the largest holds {sizes.max() / sizes.sum():.1%} of the samples. "
            "Read balanced accuracy, MCC and average precision, not accuracy."
        )


def _on_annotations(protocol: Protocol, samples: pl.DataFrame) -> Iterator[str]:
    task, given = protocol.task, samples.columns
    samples = samples if isinstance(task.X, Sequences) else with_id_stems(samples)
    subjects = repeated_subjects(samples)
    groups = pl.Series(np.arange(len(samples)) if task.groups is None else task.groups)

    def stays_on_one_side(name: str) -> bool:
        if task.held_out is not None:
            both = [frame[name].cast(pl.String) for frame in (samples, protocol.tested) if name in frame]
            return len(both) < 2 or not both[1].is_in(both[0].implode()).any()
        pairs = pl.DataFrame({"value": samples[name], "group": groups}).drop_nulls().unique()
        return pairs["value"].is_unique().all()

    for name in subjects:
        if not stays_on_one_side(name):
            subject, option = (repr(name), name) if name in given else ("The start of the ids", f'"{name}"')
            advice = f"use --groups {option}" if task.held_out is None else "split the data by it"
            yield (
                f"{subject} looks like repeated subjects, and some are both trained and tested on. "
                f"If so the score is too high: {advice}."
            )
    if tracking := confounders(samples[[name for name in given if name not in subjects]]).rows():
        (name, strength, _), *others = tracking
        more = f", and so does each of {some(one for one, *_ in others)}" if others else ""
        yield (
            f"{name!r} tracks the label (strength {strength:.2f} of 1){more}. A model can learn a batch "
            "in place of the classes."
        )
    if isinstance(task.X, Sequences):
        for name, strength, _ in confounders(sequence_traits(task.X).with_columns(samples["label"])).rows():
            yield f"{_TRAITS[name]} tracks the label (strength {strength:.2f} of 1) and may raise the score."


def on_data(protocol: Protocol, samples: pl.DataFrame) -> list[str]:
    return [*_on_size(protocol), *protocol.notes, *_on_annotations(protocol, samples)]


def on_results(recipes: list[Recipe], rows: list[list[Outcome]], tuned: bool) -> list[str]:
    notes = []
    if len(rows) > 1:
        notes.append(
            f"The best of {len(rows)} rows is itself optimistic, since these same scores chose it. "
            "With --tune the choice is made inside each fold, which gives an honest score."
        )
    if tuned:
        wins = Counter(outcome.recipe for outcome in rows[0]).most_common()
        chosen = "; ".join(f"{recipes[at]} in {count}" for at, count in wins)
        notes.append(f"Of {len(rows[0])} folds, inner cross-validation chose {chosen}.")
    for own in rows:
        if empty := [outcome for outcome in own if not outcome.width]:
            notes.append(
                f"{recipes[empty[0].recipe]} kept no feature in {len(empty)} of {len(own)} folds, since none "
                "was tied to the labels, and there gave the largest class."
            )
    return notes
