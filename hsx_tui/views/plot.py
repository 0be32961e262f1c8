"""A chart: a title, two axes with round ticks, and a canvas between them."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from rich.console import Console, ConsoleOptions, RenderResult
from rich.segment import Segment
from rich.style import Style
from rich.text import Text

from engine.results.ticks import log_ticks
from hsx_tui.views.canvas import Canvas, Values
from hsx_tui.views.scale import Scale, fit_scale

MARGIN = 7
"""The number of columns left of the canvas."""
LINES_AROUND = 3
BEYOND_PERFECT = 101
"""Errors count from here, so that a score of 100 has a place on a log scale."""
SCORE_TICKS = (
    (0, 30, 50, 70, 80, 85, 90, 93, 95, 97, 98, 99, 100),
    (0, 50, 80, 90, 95, 98, 99, 100),
    (0, 70, 90, 97, 100),
    (0, 90, 100),
)
"""Each divides the errors into nearly equal ratios."""
LEAST_LOG_RATIO = 3
"""A narrower range has too few round values at equal ratios, and looks linear anyway."""
TINY = 1e-30
DIM = Style(dim=True)


def short(value: float) -> str:
    """Format a tick's value so that it fits the margin."""
    labels = (
        f"{value:.{digits}g}".replace("e+0", "e").replace("e-0", "e-") for digits in (6, 3, 1)
    )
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
        log = log and max(values, default=0) >= LEAST_LOG_RATIO * min(values, default=0) > TINY
        scaled = [math.log10(value) for value in values] if log else values
        low, high = min(scaled, default=0.0), max(scaled, default=1.0)
        spare = (high - low) * room
        if math.isclose(low, high, rel_tol=1e-6, abs_tol=TINY):
            spare = abs(low) * 0.05 if abs(low) > TINY else 1.0
        low, high = low - spare, high + spare
        return cls(10**low, 10**high, True, label) if log else cls(low, high, False, label)

    def over(self, cells: int, gap: int) -> Scale:
        """Lay the axis over cells, with ticks `gap` or more apart if there is room for two."""
        for least in range(gap, 0, -1):
            choices = self.tick_choices(cells)
            if scale := fit_scale(self.low, self.high, choices, self.transform, cells, least):
                return scale
        return Scale([self.low, self.high], self.transform, cells, gap=max(cells - 1, 0.4))

    def transform(self, values: Values) -> Values:
        return np.log(np.maximum(values, TINY / 10)) if self.log else values

    def tick_choices(self, most: int) -> Iterator[Sequence[float]]:
        """Yield ever sparser lists of round values that span the axis."""
        if self.log:
            yield from log_ticks(self.low, self.high)
            return
        length = self.high - self.low
        for power in range(math.floor(math.log10(length / most)), math.ceil(math.log10(length))):
            for factor in (1, 2, 5):
                step = factor * 10.0**power
                multiples = range(math.floor(self.low / step), math.ceil(self.high / step) + 1)
                if len(multiples) <= most + 2:
                    yield [float(f"{multiple * factor}e{power}") for multiple in multiples]


class ScoreAxis(Axis):
    """An axis of percentages on a log scale of the error, which spreads out the best ones."""

    def transform(self, values: Values) -> Values:
        return -np.log(np.maximum(BEYOND_PERFECT - values, TINY))

    def tick_choices(self, most: int) -> Iterator[Sequence[float]]:
        return iter(SCORE_TICKS)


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
    """A chart of exactly the given size, unless that is too small to draw on.

    Each axis grows a little, so that its ticks lie a whole number of cells apart.
    """

    def __init__(self, title: Text, x: Axis, y: Axis, width: int, height: int) -> None:
        self.title, self.is_log = title, y.log
        self.canvas = canvas = Canvas(max(2, width - MARGIN - 1), max(1, height - LINES_AROUND))
        self._x_label, self._y_label = x.label, y.label
        self.x = x.over(canvas.width, gap=max(5, canvas.width // 12))
        widest = max(len(x.label(tick)) for tick in self.x.marks)
        if self.x.gap < 1.5 * widest + 1:  # A label at either end is moved in by half its width.
            self.x = x.over(canvas.width, gap=math.ceil(1.5 * widest + 1))
        self.y = y.over(canvas.height, gap=max(2, canvas.height // 12))
        self.x_ticks = self.x.ticks

    def line(self, x: ArrayLike, y: ArrayLike, style: str) -> None:
        if np.size(x):
            self.canvas.line(self.x.share(x), self.y.share(y), style)

    def shade(self, x: ArrayLike, low: ArrayLike, high: ArrayLike, colour: str) -> None:
        if np.size(x):
            self.canvas.shade(self.x.share(x), self.y.share(low), self.y.share(high), colour)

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
        labels = {canvas.row(_within(self.y, tick)): self._y_label(tick) for tick in self.y.ticks}
        for number, row in enumerate(canvas.rows()):
            edge = f"{labels[number]}┤" if number in labels else "│"
            yield from (Segment(edge.rjust(MARGIN), DIM), *row, Segment.line())
        ticks = [(canvas.column(_within(self.x, x)), self._x_label(x)) for x in self.x_ticks]
        line, words = ruler(ticks, canvas.width)
        yield from (Segment("└".rjust(MARGIN) + line, DIM), Segment.line())
        yield from (Segment(" " * MARGIN + words, DIM), Segment.line())


def _within(scale: Scale, tick: float) -> float:
    return float(np.clip(scale.share(tick), 0, 1))
