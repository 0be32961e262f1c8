"""A chart of curves over epochs."""

import string
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from rich.text import Text

from engine.results.curves import EMPTY, Band, Curve
from hsx_tui.views.plot import Axis, Plot, score_axis

COLOURS = ("cyan", "magenta", "yellow", "green", "bright_red", "blue", "bright_magenta", "red")
REFERENCE_COLOUR = ""
"""The text's own colour, which no other series has."""
BACKGROUND_COLOUR = "bright_black"
RUNAWAY = 10
"""A loss this many times its first value leaves the chart, rather than flatten all others."""


def series_letter(number: int) -> str:
    return string.ascii_uppercase[number % 26]


def series_colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


@dataclass(frozen=True)
class Series:
    """Curves of one colour, without NaN. The letter identifies them where there is no colour."""

    letter: str
    colour: str
    curves: Sequence[Curve]
    band: Band | None = None
    """A chart has room for the band of one series."""
    diverged: Sequence[Curve] = ()
    """Those of the curves that a loss axis follows only if the chart has no others."""


def curves_plot(
    title: Text, series: Sequence[Series], x: Axis, size: tuple[int, int], *, log: bool, loss: bool
) -> Plot:
    """Plot the series, later ones on top. The y axis fits the values that lie within `x`."""
    curves = [curve for each in series for curve in each.curves if len(curve.at)]
    if loss:
        lost = {curve for each in series for curve in each.diverged}
        curves = [curve for curve in curves if curve not in lost] or curves
    bands = [each.band for each in series if each.band and len(each.band.at)]
    edges = [edge for band in bands for edge in band.edges(log=log, loss=loss)]
    ends = [end for curve in [*curves, *edges] for end in _extremes(curve, x, log=log)]
    if loss and not log and ends:
        ceiling = RUNAWAY * max(abs(float(curve.values[0])) for curve in curves)
        ends = [min(end, max(ceiling, min(ends))) for end in ends]
    y = score_axis(ends) if log and not loss else Axis.around(ends, log=log)
    plot = Plot(title, x, y, *size)
    grey = [each for each in series if each.colour == BACKGROUND_COLOUR]
    _draw_lines(plot, grey)
    for each in series:
        if each.band:
            plot.shade(each.band.at, each.band.low, each.band.high, each.colour)
    _draw_lines(plot, [each for each in series if each.colour != BACKGROUND_COLOUR])
    _draw_letters(plot, [each for each in series if each.letter], x)
    return plot


def _draw_lines(plot: Plot, series: Sequence[Series]) -> None:
    for each in series:
        for curve in each.curves:
            plot.line(curve.at, curve.values, each.colour)
            if len(curve.at) == 1:
                plot.mark(curve.at[0], curve.values[0], "•", each.colour)


def _draw_letters(plot: Plot, series: Sequence[Series], x: Axis) -> None:
    """Give each letter its own place along the axis, so that curves which coincide keep theirs."""
    for place, each in enumerate(sorted(series, key=lambda each: each.letter), start=1):
        longest = max(each.curves, key=lambda curve: len(curve.at), default=EMPTY)
        if len(longest.at):
            first, last = max(x.low, longest.at[0]), min(x.high, longest.at[-1])
            at = first + (last - first) * place / (len(series) + 1)
            value = float(np.interp(at, longest.at, longest.values))
            if first <= last:
                plot.mark(at, value, each.letter, f"bold {each.colour}")


def _extremes(curve: Curve, x: Axis, *, log: bool) -> list[float]:
    first, last = np.searchsorted(curve.at, [x.low, x.high + 1e-9])
    crossed = [edge for edge in (x.low, x.high) if curve.at[0] < edge < curve.at[-1]]
    values = np.append(curve.values[first:last], np.interp(crossed, curve.at, curve.values))
    values = values[values > 0] if log else values
    return [float(values.min()), float(values.max())] if len(values) else []
