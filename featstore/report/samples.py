"""Figures of the samples themselves."""

import numpy as np
from matplotlib.ticker import MaxNLocator

from featstore.report.study import NothingToShow, Study
from featstore.report.style import HALF, StyledFigure, boxes, colour, figure, percent, short

TRAITS = {
    "length": "Sequence length",
    "gc_content": "GC content",
    "mean_value": "Mean value of a sample",
    "missing": "Missing values",
}


def _height(study: Study) -> float:
    return 0.9 + 0.3 * max(len(study.classes), 3)


@figure
def class_sizes(study: Study) -> StyledFigure:
    """The number of samples in each class."""
    fig = StyledFigure(HALF, _height(study))
    ax = fig.subplots()
    sizes = [np.count_nonzero(study.dataset.labels == name) for name in study.classes]
    places = range(len(sizes))
    bars = ax.barh(places, sizes, 0.66, color=[colour(at) for at in places])
    ax.bar_label(bars, [f"{size:,}" for size in sizes], padding=3, fontsize=9)
    ax.set_yticks(places, map(short, study.classes))
    ax.set(xlabel="Samples", xlim=(0, max(sizes) * 1.18), ylim=(len(sizes) - 0.4, -0.6))
    ax.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    return fig


@figure
def sample_traits(study: Study) -> StyledFigure:
    """Length and GC content, or overall level and missing values, in each class."""
    varying = [trait for trait in study.traits if trait.drop_nulls().n_unique() > 1]
    if not varying:
        raise NothingToShow("These samples are all alike in length and composition.")
    fig = StyledFigure(HALF, _height(study))
    axes = fig.subplots(1, len(varying), squeeze=False, sharey=True)[0]
    for ax, trait in zip(axes, varying, strict=True):
        boxes(ax, trait.to_numpy().astype(float), study.dataset.labels, study.classes, upright=False)
        ax.set(xlabel=TRAITS[trait.name], ylim=(len(study.classes) - 0.4, -0.6))
        ax.xaxis.set_major_locator(
            MaxNLocator(5 - len(varying), steps=[1, 2, 5], integer=trait.name == "length")
        )
        if trait.name in ("gc_content", "missing"):
            ax.xaxis.set_major_formatter(percent)
    axes[0].set_yticks(range(len(study.classes)), [short(name, 30 // len(varying)) for name in study.classes])
    return fig
