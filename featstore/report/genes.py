"""Figures of a matrix's chosen genes. They describe the samples that chose the genes, and prove nothing."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.ticker import MaxNLocator
from scipy.cluster import hierarchy

from featstore.prepare import ZScaler
from featstore.report.study import NothingToShow, Study
from featstore.report.style import GREY, WIDE, StyledFigure, boxes, class_legend, colour, figure, short

_HEAT_GENES, _HEAT_SAMPLES, _BOXED_GENES, _MOST_DOTS = 40, 400, 12, 1_500
_MARKERS = "o^sDvP"


def _values(study: Study, most: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Samples of the shown classes x listed genes, and their labels."""
    if not study.dataset.is_matrix:
        raise NothingToShow(f"{study.dataset.name} holds sequences, and this figure is for a matrix.")
    rows = np.flatnonzero(np.isin(study.drawn.y, study.classes))
    rows = np.sort(np.random.default_rng(0).permutation(rows)[:most])
    return study.values[rows], study.drawn.y[rows]


def _standardised(values: np.ndarray) -> np.ndarray:
    if min(values.shape) < 2:
        raise NothingToShow("This figure needs two genes and two samples.")
    return np.nan_to_num(ZScaler().fit_transform(values))


def _tree(ax: Axes, points: np.ndarray, upright: bool) -> list[int]:
    """Draw Ward's clustering with a leaf at each whole number, and return the leaves in order."""
    tree = hierarchy.dendrogram(hierarchy.linkage(points, "ward"), no_plot=True)
    coordinates = (np.array(tree["icoord"]) - 5) / 10, np.array(tree["dcoord"])
    lines = np.dstack(coordinates if upright else coordinates[::-1])
    ax.add_collection(LineCollection(list(lines), colors=GREY, linewidths=0.6))
    span, height = len(points) - 0.5, lines[..., int(upright)].max() * 1.03 or 1
    ax.set(xlim=(-0.5, span), ylim=(0, height)) if upright else ax.set(xlim=(height, 0), ylim=(span, -0.5))
    ax.set_axis_off()
    return tree["leaves"]


@figure
def heat_map(study: Study) -> StyledFigure:
    """The best genes' z-scores, with genes and samples clustered."""
    values, labels = _values(study, _HEAT_SAMPLES)
    z = _standardised(values[:, :_HEAT_GENES])
    height = 0.8 + 0.14 * z.shape[1]
    fig = StyledFigure(WIDE, height + 1.2 + 0.05 * len(study.classes))
    axes = fig.subplot_mosaic(
        [[".", "samples"], [".", "classes"], ["genes", "heat"]],
        width_ratios=[1, 14],
        height_ratios=[0.6, 0.16, height],
    )
    fig.get_layout_engine().set(h_pad=0.03, w_pad=0.015, hspace=0, wspace=0)  # type: ignore[union-attr,call-arg]
    samples, genes = _tree(axes["samples"], z, True), _tree(axes["genes"], z.T, False)
    shades = to_rgba_array([colour(study.classes.index(label)) for label in labels[samples]])
    axes["classes"].imshow(shades[None], aspect="auto", interpolation="none")
    axes["classes"].set(xticks=[], yticks=[0], yticklabels=["Class"], frame_on=False)
    axes["classes"].tick_params(length=0, labelleft=False, labelright=True)
    heat = axes["heat"]
    image = heat.imshow(
        z[samples].T[genes], "RdBu_r", vmin=-2.5, vmax=2.5, aspect="auto", interpolation="none"
    )
    heat.set_yticks(range(len(genes)), [short(study.top["name"][gene], 24) for gene in genes], fontsize=8)
    heat.tick_params(length=0, labelleft=False, labelright=True)
    heat.set(xticks=[], xlabel=f"{len(samples):,} samples", frame_on=False)
    bar = fig.colorbar(image, ax=heat, label="z-score", ticks=[-2, 0, 2], shrink=0.35, aspect=14, pad=0.015)
    bar.ax.set_frame_on(False)
    class_legend(fig, study.classes)
    return fig


@figure
def gene_boxes(study: Study) -> StyledFigure:
    """Each of the best genes in each class."""
    values, labels = _values(study)
    names, classes = study.top["name"][:_BOXED_GENES], study.classes
    columns = 6 if len(classes) <= 3 else 4
    rows = -(-len(names) // columns)
    fig = StyledFigure(WIDE, 0.4 + 0.05 * len(classes) + 1.7 * rows)
    for at, name in enumerate(names):
        ax = fig.add_subplot(rows, columns, at + 1)
        boxes(ax, values[:, at], labels, classes, upright=True)
        ax.set_title(short(name, 96 // columns), fontsize=10 if len(name) < 72 // columns else 8)
        ax.set(xticks=[], xlim=(-0.6, len(classes) - 0.4))
        ax.yaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5]))
    fig.supylabel("Prepared value" if study.fitted.prepare else "Value", fontsize=10)
    class_legend(fig, classes)
    return fig


@figure
def pca(study: Study) -> StyledFigure:
    """The samples on the first two principal components of the listed genes."""
    values, labels = _values(study, _MOST_DOTS)
    left, spread, _ = np.linalg.svd(_standardised(values), full_matrices=False)
    points, explained = left[:, :2] * spread[:2], spread**2 / ((spread**2).sum() or 1)
    fig = StyledFigure(WIDE * 0.85, 4.0)
    ax = fig.subplots()
    size = float(np.clip(3000 / len(points), 12, 45))
    dots = []
    for at, name in enumerate(study.classes):
        x, y = points[labels == name].T
        dots.append(ax.scatter(x, y, size, colour(at), marker=_MARKERS[at % len(_MARKERS)], alpha=0.8, lw=0))
    ax.set(xlabel=f"PC 1 ({explained[0]:.0%} of the variance)", ylabel=f"PC 2 ({explained[1]:.0%})")
    ax.legend(
        dots,
        map(short, study.classes),
        loc="upper left",
        bbox_to_anchor=(1, 1),
        markerscale=(45 / size) ** 0.5,
    )
    return fig
