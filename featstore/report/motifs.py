"""Figures of sequence features: their logos, and where they match."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter
from scipy.special import xlogy

from featstore.core import alphabets
from featstore.core.sequences import Sequences
from featstore.generate.sites import Coded
from featstore.report.study import NothingToShow, Study
from featstore.report.style import COLOURS, INK, WIDE, StyledFigure, class_legend, colour, figure, short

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


def ranked_motifs(study: Study, most: int) -> Iterator[tuple[dict, np.ndarray]]:
    """Each motif among the best `most` features: its row of the marker table, and its probabilities."""
    generator, ranked = study.fitted.generator, study.ranked.head(most)
    if not hasattr(generator, "motifs"):
        return
    if len(study.ranked) > most and hasattr(generator, "keep"):
        names = pl.Series(np.asarray(generator.get_feature_names_out(), str))
        generator = generator.keep(np.flatnonzero(names.is_in(ranked["feature"].implode())))
    motifs = generator.motifs()
    for row in ranked.iter_rows(named=True):
        if (matrix := motifs.pop(row["feature"].removesuffix("@place"), None)) is not None:
            yield {**row, "feature": row["feature"].removesuffix("@place")}, matrix


def on_both_strands(study: Study, row: dict) -> bool:
    """A pattern's name says so. A weight matrix, which has a threshold, does by default."""
    matrix = row["threshold"] is not None and getattr(study.fitted.generator, "both_strands_", True)
    return study.dataset.details["alphabet"] == "dna" and bool(matrix or "|" in row["feature"])


def _bits(matrix: np.ndarray) -> np.ndarray:
    return matrix * (np.log2(matrix.shape[1]) + xlogy(matrix, matrix).sum(axis=1, keepdims=True) / np.log(2))


def _logo(ax: Axes, heights: np.ndarray, letters: str) -> None:
    import logomaker  # With pandas, it takes half a second that a matrix's report can save.
    import pandas as pd

    residues = {letter: shade for group, shade in _RESIDUES.items() for letter in group}
    shades = {letter: (_BASES if letters == "ACGT" else residues).get(letter, INK) for letter in letters}
    table = pd.DataFrame(np.where(heights > 0.01, heights, 0), range(1, len(heights) + 1), list(letters))
    logomaker.Logo(table, shades, "DejaVu Sans", ax=ax, vpad=0.03, baseline_width=0)
    ax.set_ylabel("bits", fontsize=9)


def _sites(sequences: Coded, weights: np.ndarray, threshold: float) -> np.ndarray:
    """Where windows score at least `threshold`, among the sequences laid end to end."""
    windows = max(0, len(sequences.codes) - len(weights) + 1)
    padded = np.pad(weights, [(0, 0), (0, 1)], constant_values=-np.inf).astype(np.float32)
    scores = sum(column[sequences.codes[at : at + windows]] for at, column in enumerate(padded))
    starts = np.flatnonzero(scores >= threshold)
    return starts[starts + len(weights) <= sequences.stops[sequences.stops.searchsorted(starts, "right")]]


def _places(ax: Axes, study: Study, sequences: Coded, starts: np.ndarray) -> None:
    rows, lengths = sequences.stops.searchsorted(starts, "right"), sequences.stops - sequences.starts
    places = starts - sequences.starts[rows]
    if np.ptp(lengths):
        places, edges = places / lengths[rows], np.linspace(0, 1, 21)
        ax.xaxis.set_major_formatter(PercentFormatter(1))
    else:
        step = -(-lengths[0] // (_BINS if len(lengths) > 500 else _BINS // 2))
        places, edges = places + 1, np.arange(0, lengths[0] + step, step) + 0.5
    for at, name in enumerate(study.classes):
        own = study.drawn.y == name
        share = np.histogram(places[own[rows]], edges)[0] / max(own.sum(), 1)
        ax.stairs(share, edges, color=colour(at), linewidth=1.3, baseline=None)
        ax.stairs(share, edges, color=colour(at), alpha=0.3 / len(study.classes), fill=True)
    ax.set(xlim=edges[[0, -1]], ylim=(0, None))
    ax.yaxis.set_major_locator(MaxNLocator(2, steps=[1, 2, 5]))
    ax.yaxis.set_major_formatter(PercentFormatter(1))


@figure
def logos(study: Study) -> StyledFigure:
    """The best motifs' logos, each beside the places where it starts in each class."""
    sequences, letters, background = coded(study)
    found = list(ranked_motifs(study, len(study.top)))
    shown = list(islice((motif for motif in found if len(motif[1]) > 2), _LOGOS)) or found[:_LOGOS]
    if not shown:
        raise NothingToShow("None of these features is a motif.")
    fig = StyledFigure(WIDE, 0.7 + 0.05 * len(study.classes) + 1.1 * len(shown))
    axes = fig.subplots(len(shown), 2, squeeze=False, sharex="col", width_ratios=[2, 3])
    for (left, right), (row, matrix) in zip(axes, shown, strict=True):
        _logo(left, _bits(matrix), letters)
        top = np.log2(len(letters))
        left.set(title=short(row["feature"], 40), xticks=[], ylim=(0, top), yticks=[0, int(top)])
        left.spines["bottom"].set_visible(False)
        with np.errstate(divide="ignore"):
            weights = np.log2(matrix / background)
        strands = [weights, weights[::-1, ::-1]][: 1 + on_both_strands(study, row)]
        threshold = -1e30 if row["threshold"] is None else row["threshold"]
        _places(
            right, study, sequences, np.unique(np.hstack([_sites(sequences, w, threshold) for w in strands]))
        )
        if row["enriched"] is not None:
            right.set_title(f"enriched in {short(row['enriched'])}", fontweight="normal", fontsize=9)
    axes[0, 0].set_xlim(0.5, max(8, *(len(matrix) for _, matrix in shown)) + 0.5)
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
        _logo(ax, own, letters)
        ax.set(title=short(name), ylim=(0, tallest * 1.02))
        ax.yaxis.set_major_locator(MaxNLocator(2, steps=[1, 2, 5]))
    axes[-1].set_xlabel("Position")
    return fig
