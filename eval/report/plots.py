"""Plots in one style. Titles and labels are drawn as they are, never as mathematics."""

import io
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from lfpcodec.eval.report.document import Plot

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#882255", "#999933")
"""Chosen to differ for colour-blind readers too."""
MARKERS = "osD^vP*X"
PANELS_A_PLOT = 12

_STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "grid.color": "#e4e4e4",
    "lines.linewidth": 1.3,
    "lines.markersize": 3.5,
    "legend.frameon": False,
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "lfpcodec",
    "pdf.fonttype": 42,
}
_TITLE_LENGTH = 34
_NOTE_OFFSETS = ((5, -3), (-10, -3))
"""In points. Notes take turns on each side, since neighbours are often close."""


@dataclass(frozen=True)
class Line:
    """A gap in `y` is None. `style` holds matplotlib's properties, and `notes` a word beside each point."""

    label: str
    x: Sequence[float]
    y: Sequence[float | None]
    style: Mapping[str, Any]
    notes: Sequence[str] = ()


@contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # whatever shows an SVG file brings its own fonts
        yield


def render(figure: Figure, kind: str) -> bytes:
    """An svg or pdf file, with no date in it."""
    file = io.BytesIO()
    with _styled():
        figure.savefig(file, format=kind, metadata={"Date" if kind == "svg" else "CreationDate": None})
    return file.getvalue()


def line_plots(
    name: str, caption: str, panels: Mapping[str, Sequence[Line]], x: str, y: str, *, log: str = "", whole: bool = False
) -> list[Plot]:
    """Panels under one legend, in as many plots as it takes. `log` holds x or y, and `whole` says that x counts."""
    drawn = {title: [line for line in lines if any(v is not None for v in line.y)] for title, lines in panels.items()}
    titles = [title for title, lines in drawn.items() if lines]
    plots = []
    for page, first in enumerate(range(0, len(titles), PANELS_A_PLOT), 1):
        chosen = {title: drawn[title] for title in titles[first : first + PANELS_A_PLOT]}
        with _styled():
            plots.append(Plot(name if page == 1 else f"{name}-{page}", caption, _grid(chosen, x, y, log, whole)))
    return plots


def _grid(panels: Mapping[str, Sequence[Line]], x: str, y: str, log: str, whole: bool) -> Figure:
    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    rows = -(-len(panels) // columns)
    width, height = {1: (6.6, 3.8), 2: (4.9, 3.2), 3: (3.7, 2.7)}[columns]
    figure, handles = Figure((width * columns, height * rows + 0.5), layout="constrained"), {}
    for number, (title, lines) in enumerate(panels.items()):
        axes = figure.add_subplot(rows, columns, number + 1)
        for line in lines:
            values = np.array(line.y, float)
            lone = {"marker": "o"} if np.isfinite(values).sum() == 1 else {}
            (handles[line.label],) = axes.plot(line.x, values, **{**lone, **line.style})
            for note, across, up, offset in zip(line.notes, line.x, values, cycle(_NOTE_OFFSETS)):
                axes.annotate(
                    note, (across, up), offset, textcoords="offset points", fontsize=8, color=line.style["color"]
                )
        axes.set_title("\n".join(textwrap.wrap(title, _TITLE_LENGTH, max_lines=2, placeholder="...")))
        axes.set(xlabel=x if number + columns >= len(panels) else "", ylabel="" if number % columns else y)
        if whole:
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
        for side in log:
            _make_logarithmic(axes, side)
    _add_legend(figure, handles)
    return figure


def _make_logarithmic(axes: Axes, side: str) -> None:
    axes.set(**{f"{side}scale": "log"})
    axis = axes.xaxis if side == "x" else axes.yaxis
    decades = np.ptp(np.log10(axis.get_view_interval()))
    steps = (1,) if decades > 3 else (1, 3) if decades > 2 else (1, 2, 5) if decades > 1 else (1, 2, 3, 5, 7)
    axis.set_major_locator(LogLocator(subs=steps) if decades > 0.55 else MaxNLocator(5, steps=[1, 2, 5, 10]))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))


def _add_legend(figure: Figure, handles: Mapping[str, Any]) -> None:
    inches, width = [0.65 + 0.07 * len(label) for label in handles], figure.get_figwidth()
    columns = len(inches) if sum(inches) < width else max(1, int(width / max(inches)))
    figure.legend(list(handles.values()), list(handles), loc="outside upper center", ncols=columns)


def share_plot(name: str, caption: str, bars: Mapping[str, Mapping[str, float]], x: str) -> Plot:
    """A bar for each label, divided into the same parts."""
    with _styled():
        figure = Figure((7.5, 1.1 + 0.3 * len(bars)), layout="constrained")
        axes, starts, handles = figure.add_subplot(), np.zeros(len(bars)), {}
        for part, colour in zip(next(iter(bars.values())), cycle(COLOURS)):
            shares = [parts[part] for parts in bars.values()]
            handles[part] = axes.barh(range(len(bars)), shares, left=starts, color=colour)
            starts = starts + shares
        axes.set_yticks(range(len(bars)), list(bars))
        axes.set(xlabel=x, xlim=(0, 100))
        axes.invert_yaxis()
        axes.grid(axis="y", visible=False)
        _add_legend(figure, handles)
    return Plot(name, caption, figure)
