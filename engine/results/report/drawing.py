"""The style that all figures share, and turning a figure into files."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from engine.base.text import one_line
from engine.results.report.page import SavedFigure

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


def label(name: str) -> str:
    text = one_line(name)
    return text if len(text) <= LONGEST_LABEL else text[: LONGEST_LABEL - 1] + "…"


def add_legend(figure: Figure, handles: Sequence[Artist], names: Sequence[str]) -> None:
    labels = [label(name) for name in names]
    columns = max(1, min(len(labels), 110 // (max(map(len, labels), default=0) + 8)))
    figure.legend(handles, labels, loc="outside lower center", ncols=columns)


def save_figure(figure: Figure, name: str, caption: str) -> SavedFigure:
    svg, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return SavedFigure(name, caption, svg.getvalue(), pdf.getvalue())
