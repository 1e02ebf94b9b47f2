"""The look that all figures share."""

import io
import warnings
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from featstore.report.study import Study
from featstore.store.item import Item

# Okabe and Ito's colours, then Paul Tol's muted ones. Both sets were made for colour-blind readers.
COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"),
    *("#332288", "#882255", "#999933", "#444444"),
)
INK, GREY, FAINT = "#1c2733", "#66727f", "#e3e7eb"
WIDE, HALF = 10.0, 4.9  # inches
_SETTINGS: Any = {
    "text.parse_math": False,  # `$a_b$` is a user's label.
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "featstore",
    "pdf.fonttype": 42,
    "font.family": "sans-serif",
    "font.sans-serif": ["Arial", "Liberation Sans", "Helvetica", "DejaVu Sans"],
    "font.size": 10,
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.axisbelow": True,
    "axes.formatter.use_mathtext": False,
    "grid.color": FAINT,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "legend.handlelength": 1.2,
    "savefig.dpi": 200,
    **dict.fromkeys(["xtick.labelsize", "ytick.labelsize"], 9),
    **dict.fromkeys(["xtick.color", "ytick.color"], GREY),
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"], INK),
}


class StyledFigure(Figure):
    """Keeps its look whenever it is saved, and shows in a notebook without `pyplot`."""

    def __init__(self, width: float, height: float) -> None:
        super().__init__(figsize=(width, height), layout="constrained")

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with mpl.rc_context(_SETTINGS):
            super().savefig(*args, **kwargs)

    def _repr_svg_(self) -> str:
        text = io.StringIO()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser draws the text.
            self.savefig(text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
        return "<svg" + text.getvalue().partition("<svg")[2]


def figure(draw: Callable[[Study], StyledFigure]) -> Callable[[Item | Study], StyledFigure]:
    """Let a drawing function take any stored item."""

    @wraps(draw)
    def drawn(study: Item | Study) -> StyledFigure:
        study = study if isinstance(study, Study) else Study(study)
        with study.item.store.working(), mpl.rc_context(_SETTINGS):
            return draw(study)

    return drawn


def short(text: str, most: int = 30) -> str:
    """A name that fits a figure. Both ends stay, since long names often differ only at one."""
    text = " ".join(text.split()) or "no label"
    return text if len(text) <= most else f"{text[: most * 2 // 3]}…{text[most * 2 // 3 + 1 - most :]}"


def percent(share: float, _position: float) -> str:
    return f"{share * 100:g}%"


def colour(at: int) -> str:
    return COLOURS[at % len(COLOURS)]


def class_legend(fig: Figure, classes: Sequence[str]) -> None:
    """Above the plots, in as many columns as fit."""
    names = [short(name) for name in classes]
    columns = max(1, int(fig.get_figwidth() / (0.5 + 0.062 * max(map(len, names)))))
    handles = [Patch(color=colour(at)) for at in range(len(names))]
    fig.legend(handles, names, loc="outside upper left", ncols=columns)


def boxes(ax: Axes, values: np.ndarray, labels: np.ndarray, classes: Sequence[str], upright: bool) -> None:
    """A box for each class, with every sample as a dot where they are few."""
    rng = np.random.default_rng(0)
    across, along = (0, 1) if upright else (1, 0)
    lines, dots, shades = [], [np.empty((0, 2))], []
    for at, name in enumerate(classes):
        own = values[(labels == name) & ~np.isnan(values)]
        if not len(own):
            continue
        low, first, median, third, high = np.percentile(own, [5, 25, 50, 75, 95])
        left, right = at - 0.33, at + 0.33
        box = np.array([(left, first), (right, first), (right, third), (left, third)])[:, [across, along]]
        ax.fill(*box.T, facecolor=(colour(at), 0.3), edgecolor=colour(at), linewidth=0.8)
        for ends in ([(at, low), (at, first)], [(at, third), (at, high)], [(left, median), (right, median)]):
            lines.append((np.array(ends)[:, [across, along]], colour(at), 0.8 if ends[0][0] == at else 2))
        if len(values) <= 150:
            dots.append(np.column_stack([at + rng.uniform(-0.22, 0.22, len(own)), own])[:, [across, along]])
            shades += [colour(at)] * len(own)
    if lines:
        segments, colours, widths = zip(*lines, strict=True)
        ax.add_collection(LineCollection(segments, colors=colours, linewidths=widths))
    x, y = np.vstack(dots).T
    ax.scatter(x, y, s=9, color=shades or None, linewidths=0, zorder=3)
    ax.autoscale_view()
