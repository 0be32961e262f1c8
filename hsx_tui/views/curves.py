"""Curves over epochs: from trials to arrays, and from arrays to a chart."""

import string
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from rich.text import Text

from engine.phases.smoothing import moving_average
from engine.records.run import Trial
from hsx_tui.views.canvas import Values
from hsx_tui.views.plot import Axis, Plot, score_axis

Quantity = Literal["loss", "val_loss", "val_accuracy"]

COLOURS = ("cyan", "magenta", "yellow", "green", "bright_red", "blue", "bright_magenta", "red")
RUNAWAY = 10
"""A loss this many times its first value leaves the chart, rather than flatten all others."""


@dataclass(frozen=True, eq=False)
class Curve:
    """A value that was not a finite number is NaN."""

    at: Values
    values: Values

    def finite(self) -> "Curve":
        kept = np.isfinite(self.values)
        return self if kept.all() else Curve(self.at[kept], self.values[kept])

    def smoothed(self, share: float) -> "Curve":
        """A centred moving average over this share of the points.

        It narrows toward the start, where a lopsided window would flatten the first steep fall.
        """
        curve = self.finite()
        reach = round(share * len(curve.at) / 2)
        if not reach:
            return curve
        values = moving_average(curve.values[:, None], 2 * reach + 1, causal=False)[:, 0]
        widths = np.arange(1, 2 * reach, 2)
        values[:reach] = np.cumsum(curve.values[: 2 * reach])[::2] / widths
        return Curve(curve.at, values.astype(float))

    def value_at(self, epoch: float | None) -> float | None:
        """The last value up to `epoch`, or the last of all. None where the curve has ended."""
        count = len(self.at) if epoch is None else np.searchsorted(self.at, epoch + 1e-9)
        if not count or (epoch is not None and epoch >= np.floor(self.at[-1]) + 1):
            return None
        return float(self.values[count - 1])


EMPTY = Curve(np.empty(0), np.empty(0))


class CurveCache:
    """Keeps each trial's losses as arrays, and converts only the points that are new."""

    def __init__(self) -> None:
        self._losses: dict[int, tuple[Trial, Curve]] = {}

    def forget(self, trial: Trial) -> None:
        """For a trial that starts again, and so takes back its last points."""
        self._losses.pop(id(trial), None)

    def curve(self, trial: Trial, metric: Quantity) -> Curve:
        if metric != "loss":
            at = [epoch.number for epoch in trial.epochs]
            return _curve(at, [getattr(epoch, metric) for epoch in trial.epochs])
        known = self._losses.get(id(trial), (trial, EMPTY))[1]
        done, count = len(known.at), min(len(trial.loss_at), len(trial.losses))
        if count > done:
            new = _curve(trial.loss_at[done:count], trial.losses[done:count])
            known = Curve(np.append(known.at, new.at), np.append(known.values, new.values))
            self._losses[id(trial)] = trial, known
        return known


def _curve(at: Sequence[float], values: Sequence[float | None]) -> Curve:
    return Curve(np.array(at, dtype=float), np.array(values, dtype=float))


def mean_curve(curves: Sequence[Curve]) -> Curve:
    """At each point, over the seeds that have reached it. Seeds report at the same places."""
    if len(curves) < 2:
        return curves[0] if curves else EMPTY
    at = max((curve.at for curve in curves), key=len)
    sums, counts = np.zeros(len(at)), np.zeros(len(at))
    for curve in curves:
        finite = np.isfinite(curve.values)
        sums[: len(finite)] += np.where(finite, curve.values, 0)
        counts[: len(finite)] += finite
    return Curve(at, np.divide(sums, counts, out=np.full(len(at), np.nan), where=counts > 0))


def series_letter(number: int) -> str:
    return string.ascii_uppercase[number % 26]


def series_colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


@dataclass(frozen=True)
class Series:
    """Curves of one colour, without NaN. The letter tells them where colour cannot."""

    letter: str
    colour: str
    curves: Sequence[Curve]


def curves_plot(
    title: Text, series: Sequence[Series], x: Axis, size: tuple[int, int], *, log: bool, loss: bool
) -> Plot:
    """Later series lie on top. The upright axis fits what lies within `x`."""
    curves = [curve for each in series for curve in each.curves if len(curve.at)]
    ends = [end for curve in curves for end in _extremes(curve, x, log=log)]
    if loss and not log and ends:
        ceiling = RUNAWAY * max(abs(float(curve.values[0])) for curve in curves)
        ends = [min(end, max(ceiling, min(ends))) for end in ends]
    y = score_axis(ends) if log and not loss else Axis.around(ends, log=log)
    plot = Plot(title, x, y, *size)
    for each in series:
        for curve in each.curves:
            plot.line(curve.at, curve.values, each.colour)
            if len(curve.at) == 1:
                plot.mark(curve.at[0], curve.values[0], "•", each.colour)
    # Each letter has its own place along the axis, so that curves which coincide keep theirs.
    for place, each in enumerate(sorted(series, key=lambda each: each.letter), start=1):
        longest = max(each.curves, key=lambda curve: len(curve.at), default=EMPTY)
        if each.letter and len(longest.at):
            first, last = max(x.low, longest.at[0]), min(x.high, longest.at[-1])
            at = first + (last - first) * place / (len(series) + 1)
            value = float(np.interp(at, longest.at, longest.values))
            if first <= last:
                plot.mark(at, value, each.letter, f"bold {each.colour}")
    return plot


def _extremes(curve: Curve, x: Axis, *, log: bool) -> list[float]:
    first, last = np.searchsorted(curve.at, [x.low, x.high + 1e-9])
    crossed = [edge for edge in (x.low, x.high) if curve.at[0] < edge < curve.at[-1]]
    values = np.append(curve.values[first:last], np.interp(crossed, curve.at, curve.values))
    values = values[values > 0] if log else values
    return [float(values.min()), float(values.max())] if len(values) else []
