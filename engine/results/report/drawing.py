"""The style that all figures share, and turning a figure into files."""

import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from engine.base.text import one_line
from engine.results.report.page import SavedFigure
from engine.results.ticks import log_ticks

WIDTH = 8.0
"""A figure's width, in inches."""
COLOURS = ("#1d2329", "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#8b6f47")
DASHES = ("-", "--", ":", "-.")
GREY = "#9aa3ab"
LONGEST_LABEL = 48

_STYLE: Any = {
    "text.parse_math": False,  # A name with dollar signs is a name.
    "svg.fonttype": "none",
    "svg.hashsalt": "hsx",
    "pdf.fonttype": 42,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e6e9ec",
    "legend.frameon": False,
}


@contextmanager
def styled() -> Iterator[None]:
    # The bundled font lacks some scripts and warns; the browser draws them from its own fonts.
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):
        yield


def new_figure(height: float) -> Figure:
    return Figure(figsize=(WIDTH, height), layout="constrained")


def line_style(number: int) -> dict[str, Any]:
    """The style of one line, which differs from the others in more than colour."""
    dash = DASHES[(number + number // len(COLOURS)) % len(DASHES)]
    return {"color": COLOURS[number % len(COLOURS)], "linestyle": dash, "linewidth": 1.3}


def set_log_y(axes: Axes, low: float, high: float, most_ticks: int) -> None:
    """Give the axes a log scale over this range, with three or more round labels on any range."""
    within = ([tick for tick in ticks if low <= tick <= high] for ticks in log_ticks(low, high))
    ticks = next((ticks for ticks in within if len(ticks) <= most_ticks), [])
    if len(ticks) < 3:  # So narrow a range is nearly linear.
        linear = MaxNLocator(most_ticks, steps=[1, 2, 5, 10], min_n_ticks=3)
        ticks = [tick for tick in linear.tick_values(low, high) if low <= tick <= high]
    axes.set_yscale("log")
    # Matplotlib's own labels on a log axis are formulas, and formulas are switched off.
    axes.set_yticks(ticks, [f"{tick:.10g}" for tick in ticks])
    axes.set_yticks([], minor=True)
    axes.set_ylim(low, high)


def label(name: str, longest: int = LONGEST_LABEL) -> str:
    text = one_line(name)
    return text if len(text) <= longest else text[: longest - 1] + "…"


def wrapped_label(name: str, width: int) -> str:
    """Break a name between its parts, or failing that at punctuation, but never within a word."""
    lines = [""]
    for part in re.split(r"(?<=[ +])|(?=@)", label(name)):
        pieces = re.split(r"(?<=[:=_/,(-])|(?<=\.)(?!\d)", part) if len(part) > width else [part]
        for piece in pieces:
            if lines[-1] and len((lines[-1] + piece).rstrip()) > width:
                lines.append("")
            lines[-1] += piece
    trimmed = (line.strip() for line in lines)
    return "\n".join(x if len(x) <= width else x[: width - 1] + "…" for x in trimmed)


def add_legend(figure: Figure, handles: Sequence[Artist], names: Sequence[str]) -> None:
    labels = [label(name) for name in names]
    columns = max(1, min(len(labels), 110 // (max(map(len, labels), default=0) + 8)))
    figure.legend(handles, labels, loc="outside lower center", ncols=columns)


def save_figure(figure: Figure, name: str, caption: str) -> SavedFigure:
    svg, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return SavedFigure(name, caption, svg.getvalue(), pdf.getvalue())
