"""Figures of sequence features: their logos, and where they match."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy.special import xlogy

from featstore.core import alphabets
from featstore.core.blocks import Block
from featstore.core.execute import run
from featstore.core.sequences import Sequences
from featstore.generate import WeightMatrices
from featstore.generate.discovery import scan
from featstore.generate.sites import Coded
from featstore.recipes.features import blocks
from featstore.report.study import NothingToShow, Study, by_class
from featstore.report.style import (
    COLOURS,
    GREY,
    INK,
    WIDE,
    StyledFigure,
    class_legend,
    colour,
    figure,
    percent,
    short,
)

_LOGOS, _BINS = 6, 60
_MOST_ALIGNED, _MOST_ALIGNED_CLASSES = 120, 4
_BLUE, _RED, _GREEN, _PINK, _ORANGE = COLOURS[:5]
_BASES = {"A": _GREEN, "C": _BLUE, "G": _ORANGE, "T": _RED}
_RESIDUES = {"GSTYC": _GREEN, "KRH": _BLUE, "DE": _RED, "NQ": _PINK}


def coded(study: Study) -> tuple[Coded, str, np.ndarray]:
    """The drawn sequences, their alphabet's letters, and how frequent each is."""
    if not isinstance(study.drawn.X, Sequences):
        raise NothingToShow(f"{study.dataset.name} holds a matrix, and motifs come from sequences.")
    alphabet = alphabets.named(study.dataset.details["alphabet"])
    sequences = Coded.of(study.drawn.X.to_arrow(), alphabet)
    counts = np.bincount(sequences.codes, minlength=sequences.size)[: sequences.size] + 1
    return sequences, alphabet.letters, counts / counts.sum()


@dataclass(frozen=True)
class Motif:
    name: str
    matrix: np.ndarray  # width x letters probabilities
    threshold: float  # the log odds from which a window matches
    both_strands: bool
    enriched: str | None
    background: np.ndarray | None  # that a weight matrix is scored against; None for a pattern
    counts: list[int]  # of the training sequences in each class that have a pattern, if they are known


def _matrix_rules(generator: Any) -> Iterator[tuple[str, tuple[float, bool, np.ndarray]]]:
    """Each weight matrix's threshold, strands and background, also within a union or a profile."""
    if isinstance(generator, WeightMatrices):
        for name, threshold in zip(generator.names_, generator.thresholds_, strict=True):
            yield name, (threshold, generator.both_strands_, generator.background_)
    elif generator is not None:
        for part in getattr(generator, "parts_", [getattr(generator, "matrices_", None)]):
            yield from _matrix_rules(part)


def ranked_motifs(study: Study, most: int) -> Iterator[Motif]:
    """The motifs among the best `most` features, best first."""
    generator, ranked = study.fitted.generator, study.ranked.head(most)
    if not hasattr(generator, "motifs"):
        return
    if len(study.ranked) > most and hasattr(generator, "keep"):
        names = pl.Series(np.asarray(generator.get_feature_names_out(), str))
        generator = generator.keep(np.flatnonzero(names.is_in(ranked["feature"].implode())))
    matrices, rules = generator.motifs(), dict(_matrix_rules(generator))
    for row in ranked.iter_rows(named=True):
        name = row["feature"].removesuffix("@place")
        if name in matrices:
            # A pattern matches wherever its log odds are finite, and its name shows its strands.
            threshold, both_strands, background = rules.get(name, (-1e30, "|" in name, None))
            counts = by_class(row.get("class_counts"))
            yield Motif(
                name, matrices.pop(name), threshold, both_strands, row["enriched"], background, counts
            )


def _matched(motifs: list[Motif], alphabet: str, block: Block) -> np.ndarray:
    """Motifs x sequences: whether each has a match."""
    sequences = Coded.of(block.read(), alphabets.named(alphabet))
    found = np.zeros((len(motifs), len(block)), bool)
    for has, motif in zip(found, motifs, strict=True):
        if motif.background is None:
            starts = _starts(sequences, motif, np.ones(sequences.size))
            has[sequences.stops.searchsorted(starts, "right")] = True
        else:
            scores = scan(sequences, [motif.matrix], motif.background, motif.both_strands).scores
            has[:] = scores[:, 0] > max(motif.threshold - 1e-3, 0)
    return found


def holders(study: Study, motifs: list[Motif]) -> list[dict[str, int]]:
    """For each motif, how many training sequences of each class have a match."""
    X, y = study.fitted_on.X, study.fitted_on.y
    uncounted, classes = [motif for motif in motifs if not motif.counts], np.unique(y).tolist()
    work = partial(_matched, uncounted, study.dataset.details["alphabet"])
    found = iter(np.hstack(list(run(work, blocks(X)))) if uncounted else ())
    return [
        dict(zip(classes, motif.counts, strict=True)) if motif.counts else Counter(y[next(found)].tolist())
        for motif in motifs
    ]


def _bits(matrix: np.ndarray) -> np.ndarray:
    return matrix * (np.log2(matrix.shape[1]) + xlogy(matrix, matrix).sum(axis=1, keepdims=True) / np.log(2))


def _logo(ax: Axes, heights: np.ndarray, letters: str) -> None:
    import logomaker  # With pandas, it takes half a second that a matrix's report can save.
    import pandas as pd

    residues = {letter: shade for group, shade in _RESIDUES.items() for letter in group}
    shades = {letter: (_BASES if letters == "ACGT" else residues).get(letter, INK) for letter in letters}
    table = pd.DataFrame(np.where(heights > 0.01, heights, 0), range(1, len(heights) + 1), list(letters))
    logomaker.Logo(table, shades, "DejaVu Sans", ax=ax, vpad=0.03, baseline_width=0)


def _sites(sequences: Coded, weights: np.ndarray, threshold: float) -> np.ndarray:
    """Where windows score at least `threshold`, among the sequences laid end to end."""
    windows = max(0, len(sequences.codes) - len(weights) + 1)
    padded = np.pad(weights, [(0, 0), (0, 1)], constant_values=-np.inf).astype(np.float32)
    scores = sum(column[sequences.codes[at : at + windows]] for at, column in enumerate(padded))
    starts = np.flatnonzero(scores >= threshold)
    return starts[starts + len(weights) <= sequences.stops[sequences.stops.searchsorted(starts, "right")]]


def _starts(sequences: Coded, motif: Motif, background: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        weights = np.log2(motif.matrix / background)
    strands = [weights, weights[::-1, ::-1]][: 1 + motif.both_strands]
    return np.unique(np.hstack([_sites(sequences, own, motif.threshold) for own in strands]))


def _places(ax: Axes, study: Study, sequences: Coded, starts: np.ndarray) -> None:
    rows, lengths = sequences.stops.searchsorted(starts, "right"), sequences.stops - sequences.starts
    places = starts - sequences.starts[rows]
    if np.ptp(lengths):
        places, edges = places / lengths[rows], np.linspace(0, 1, 21)
        ax.xaxis.set_major_formatter(percent)
    else:
        step = -(-lengths[0] // (_BINS if len(lengths) > 500 else _BINS // 2))
        places, edges = places + 1, np.arange(0, lengths[0] + step, step) + 0.5
    holds = np.zeros((len(lengths), len(edges) - 1), bool)
    holds[rows, edges.searchsorted(places, "right") - 1] = True
    for at, name in enumerate(study.classes):
        own = holds[study.drawn.y == name]
        share = own.sum(axis=0) / max(len(own), 1)
        ax.stairs(share, edges, color=colour(at), linewidth=1.3, baseline=None)
        ax.stairs(share, edges, color=colour(at), alpha=0.3 / len(study.classes), fill=True)
    ax.set(xlim=edges[[0, -1]], ylim=(0, None))
    ax.yaxis.set_major_locator(MaxNLocator(2, steps=[1, 2, 5]))
    ax.yaxis.set_major_formatter(percent)


@figure
def logos(study: Study) -> StyledFigure:
    """The best motifs' logos, each beside the places where it starts in each class."""
    sequences, letters, background = coded(study)
    found = [motif for motif in ranked_motifs(study, len(study.top)) if len(motif.matrix) > 1]
    shown = ([motif for motif in found if len(motif.matrix) > 2] or found)[:_LOGOS]
    if not shown:
        raise NothingToShow("None of these features is a motif of several letters.")
    fig = StyledFigure(WIDE, 0.7 + 0.05 * len(study.classes) + 1.1 * len(shown))
    axes = fig.subplots(len(shown), 2, squeeze=False, sharex="col", width_ratios=[2, 3])
    top = np.log2(len(letters))
    for (left, right), motif in zip(axes, shown, strict=True):
        _logo(left, _bits(motif.matrix), letters)
        left.set(title=short(motif.name, 38), xticks=[], ylabel="bits", ylim=(0, top), yticks=[0, int(top)])
        left.spines["bottom"].set_visible(False)
        _places(right, study, sequences, _starts(sequences, motif, background))
        if motif.enriched is not None:
            right.set_title(f"higher in {short(motif.enriched)}", fontweight="normal", fontsize=9)
    axes[0, 0].set_xlim(0.5, max(8, *(len(motif.matrix) for motif in shown)) + 0.5)
    axes[-1, 1].set_xlabel("Start of the match in the sequence")
    class_legend(fig, study.classes)
    return fig


@figure
def class_logos(study: Study) -> StyledFigure:
    """Each class's own logo, for short sequences of one length in which some positions are conserved."""
    sequences, letters, _ = coded(study)
    lengths, classes = sequences.stops - sequences.starts, study.classes
    if np.ptp(lengths) or not 0 < lengths[0] <= _MOST_ALIGNED or len(classes) > _MOST_ALIGNED_CLASSES:
        raise NothingToShow(
            f"Class logos need up to {_MOST_ALIGNED_CLASSES} classes of sequences that all have one length, "
            f"of up to {_MOST_ALIGNED}."
        )
    grid, heights = sequences.codes.reshape(len(lengths), -1), []
    for name in classes:
        counts = (grid[study.drawn.y == name, :, None] == np.arange(len(letters))).sum(axis=0) + 1
        heights.append(_bits(counts / counts.sum(axis=1, keepdims=True)))
    tallest = max(one.sum(axis=1).max() for one in heights)
    if tallest < 0.4:
        raise NothingToShow("No position is conserved in any class.")
    fig = StyledFigure(WIDE, 0.5 + 1.1 * len(classes))
    axes = fig.subplots(len(classes), squeeze=False, sharex=True)[:, 0]
    for ax, name, own in zip(axes, classes, heights, strict=True):
        if own.sum(axis=1).max() > tallest / 20:
            _logo(ax, own, letters)
        else:
            ax.text(0.5, 0.4, "No position is conserved", transform=ax.transAxes, ha="center", color=GREY)
        ax.set(title=short(name), ylabel="bits", xlim=(0.5, lengths[0] + 0.5), ylim=(0, tallest * 1.02))
        ax.yaxis.set_major_locator(MaxNLocator(2, steps=[1, 2, 5]))
    axes[-1].set_xlabel("Position")
    return fig
