"""An axis laid over a line of cells, with the same number of cells from each tick to the next."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from hsx_tui.views.canvas import Values

Transform = Callable[[Values], Values]
"""An increasing function, such as the logarithm, in which the axis is linear between two ticks."""
WIDEST_GAP = 3
"""Ticks stand at most this many times the least gap apart."""
SLACK = 1e-6
"""A share of a cell, so that rounding errors put neither end of the range off the chart."""
TWO_TICKS_WORTH = 0.75
"""Two ticks tell less than three, so their axis counts as filling only this share as much."""


@dataclass(frozen=True)
class Scale:
    """The `marks` lie at the centres of cells `first`, `first + gap`, and so on, in view or not."""

    marks: Sequence[float]
    transform: Transform
    cells: int
    first: float = 0
    gap: float = 1

    def steps(self, values: ArrayLike) -> Values:
        """Place values in gaps from the first mark. The outermost gaps go on without end."""
        at, marks = (self.transform(np.asarray(x, dtype=float)) for x in (values, self.marks))
        below = np.minimum(at - marks[0], 0) / (marks[1] - marks[0])
        above = np.maximum(at - marks[-1], 0) / (marks[-1] - marks[-2])
        return np.asarray(np.interp(at, marks, np.arange(len(marks))) + below + above)

    def share(self, values: ArrayLike) -> Values:
        """Scale values to 0 at the outer edge of the first cell, and 1 at that of the last."""
        return (self.first + 0.5 + self.gap * self.steps(values)) / self.cells

    @property
    def ticks(self) -> list[float]:
        places = (self.first + number * self.gap for number in range(len(self.marks)))
        return [x for x, place in zip(self.marks, places, strict=True) if 0 <= place < self.cells]


def fit_scale(
    low: float,
    high: float,
    choices: Iterable[Sequence[float]],
    transform: Transform,
    cells: int,
    least_gap: int,
) -> Scale | None:
    """Choose the marks and the gap with which the range fills most cells, if any give two ticks."""
    best, best_worth = None, 0.0
    for values in choices:
        start = int(np.searchsorted(values, low, side="right")) - 1
        marks = values[max(0, start) : int(np.searchsorted(values, high)) + 1]
        if not 2 <= len(marks) <= cells + 2 or not np.isfinite(marks[-1] - marks[0]):
            continue
        bottom, top = Scale(marks, transform, cells).steps([low, high])
        for gap in range(least_gap, WIDEST_GAP * least_gap + 1):
            scale = Scale(marks, transform, cells, -math.floor(bottom * gap + 0.5 - SLACK), gap)
            count = len(scale.ticks)
            worth = (top - bottom) * gap * (1 if count > 2 else TWO_TICKS_WORTH)
            fits = scale.first + 0.5 + top * gap <= cells - SLACK
            if fits and count > 1 and worth > best_worth + SLACK:
                best, best_worth = scale, worth
    return best
