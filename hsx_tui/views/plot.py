"""A chart: a title, two axes with round ticks, and a canvas between them."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from rich.console import Console, ConsoleOptions, RenderResult
from rich.segment import Segment
from rich.style import Style
from rich.text import Text

from hsx_tui.views.axes import round_ticks
from hsx_tui.views.canvas import Canvas, Values

MARGIN = 7
"""The number of columns left of the canvas."""
LINES_AROUND = 3
BEYOND_PERFECT = 101
"""Errors count from here, so that a score of 100 has a place on a log scale."""
SCORE_TICKS = (0.0, 20.0, 50.0, 70.0, 80.0, 90.0, 95.0, 98.0, 99.0, 100.0)
DIM = Style(dim=True)


def short(value: float) -> str:
    """Format a tick's value so that it fits the margin."""
    labels = (f"{value:.{digits}g}".replace("e+0", "e").replace("e-0", "e-") for digits in (6, 1))
    return next((label for label in labels if len(label) < MARGIN), f"{value:.0e}")


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    log: bool = False
    label: Callable[[float], str] = short

    @classmethod
    def around(
        cls,
        values: Sequence[float],
        *,
        log: bool = False,
        room: float = 0.0,
        label: Callable[[float], str] = short,
    ) -> Self:
        """Make an axis that covers `values`, with the share `room` to spare at each end."""
        log = log and min(values, default=1) > 0
        scaled = [math.log10(value) for value in values] if log else values
        low, high = min(scaled, default=0.0), max(scaled, default=1.0)
        spare = (high - low) * room
        if math.isclose(low, high, rel_tol=1e-6):
            spare = 0.3 if log else abs(low) * 0.05 or 1.0
        low, high = low - spare, high + spare
        return cls(10**low, 10**high, True, label) if log else cls(low, high, False, label)

    def share(self, values: ArrayLike) -> Values:
        """Scale values to 0 at the low end and 1 at the high one."""
        given = np.asarray(values, dtype=float)
        if self.log:
            return np.log(np.maximum(given, 1e-30) / self.low) / math.log(self.high / self.low)
        return (given - self.low) / (self.high - self.low)

    def ticks(self, most: int) -> list[float]:
        if self.log and self.high / self.low > 5:
            decades = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
            for factors in ((1, 2, 5), (1, 3), (1,)):
                every = (float(f"{factor}e{decade}") for decade in decades for factor in factors)
                ticks = [tick for tick in every if self.low <= tick <= self.high]
                if len(ticks) <= most:
                    return ticks
            return ticks[:: math.ceil(len(ticks) / most)]
        return round_ticks(self.low, self.high, most)


class ScoreAxis(Axis):
    """An axis of percentages on a log scale of the error, which spreads out the best ones."""

    def share(self, values: ArrayLike) -> Values:
        errors = Axis(BEYOND_PERFECT - self.low, BEYOND_PERFECT - self.high, log=True)
        return errors.share(BEYOND_PERFECT - np.asarray(values, dtype=float))

    def ticks(self, most: int) -> list[float]:
        ticks = [tick for tick in SCORE_TICKS if self.low <= tick <= self.high]
        if len(ticks) < 3:
            return super().ticks(most)
        return ticks[:: -math.ceil(len(ticks) / most)]


def score_axis(scores: Sequence[float]) -> Axis:
    """Make a linear axis, or a `ScoreAxis` if the best scores would crowd together."""
    if scores and 100 - min(scores) > 4 * (BEYOND_PERFECT - max(scores)) > 0:
        return ScoreAxis(min(scores), max(scores))
    return Axis.around(scores)


def ruler(ticks: Iterable[tuple[int, str]], width: int) -> tuple[str, str]:
    """Draw a line with ticks at these columns, and the labels that fit beneath it."""
    line, labels = ["─"] * width, ""
    for column, label in ticks:
        start = max(0, min(column - len(label) // 2, width - len(label)))
        if start > len(labels) or not labels:
            line[column] = "┬"
            labels = labels.ljust(start) + label
    return "".join(line), labels


class Plot:
    """A chart of exactly the given size, unless that is too small to draw on."""

    def __init__(self, title: Text, x: Axis, y: Axis, width: int, height: int) -> None:
        self.title, self.x, self.y = title, x, y
        self.canvas = Canvas(max(2, width - MARGIN - 1), max(1, height - LINES_AROUND))
        self.x_ticks = x.ticks(most=max(3, self.canvas.width // 6))

    def line(self, x: ArrayLike, y: ArrayLike, style: str) -> None:
        if np.size(x):
            self.canvas.line(self.x.share(x), self.y.share(y), style)

    def mark(self, x: float, y: float, letters: str, style: str) -> None:
        self.canvas.mark(float(self.x.share(x)), float(self.y.share(y)), letters, style)

    def rule(self, x: float) -> None:
        self.canvas.rule(float(self.x.share(x)), "dim")

    def cell(self, x: float, y: float) -> tuple[int, int]:
        """Return the column and line of a point, counted from the whole plot's top left."""
        column = self.canvas.column(float(self.x.share(x)))
        return MARGIN + column, 1 + self.canvas.row(float(self.y.share(y)))

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        canvas = self.canvas
        yield Text.assemble(" ", self.title, no_wrap=True, overflow="ellipsis")
        y_ticks = self.y.ticks(most=max(3, 1 + canvas.height // 2))
        labels = {canvas.row(_within(self.y, tick)): self.y.label(tick) for tick in y_ticks}
        for number, row in enumerate(canvas.rows()):
            edge = f"{labels[number]}┤" if number in labels else "│"
            yield from (Segment(edge.rjust(MARGIN), DIM), *row, Segment.line())
        ticks = [(canvas.column(_within(self.x, x)), self.x.label(x)) for x in self.x_ticks]
        line, words = ruler(ticks, canvas.width)
        yield from (Segment("└".rjust(MARGIN) + line, DIM), Segment.line())
        yield from (Segment(" " * MARGIN + words, DIM), Segment.line())


def _within(axis: Axis, tick: float) -> float:
    return float(np.clip(axis.share(tick), 0, 1))
