"""A grid of cells to draw on. Lines are made of braille dots, two by four to a cell."""

import numpy as np
from numpy.typing import NDArray
from rich.segment import Segment
from rich.style import Style

Values = NDArray[np.float64]

BRAILLE = 0x2800
DOT_BITS = np.array([[1, 8], [2, 16], [4, 32], [64, 128]], dtype=np.uint8)


class Canvas:
    """A grid whose coordinates run from 0 to 1, starting at the bottom left."""

    def __init__(self, width: int, height: int) -> None:
        self.width, self.height = width, height
        self._dots = np.zeros((height, width), dtype=np.uint8)
        self._shade = np.zeros((height, width), dtype=np.uint8)
        self._letters = np.zeros((height, width), dtype=np.uint32)
        self._style_at = np.zeros((height, width), dtype=np.intp)
        self._styles = {"": 0}
        self._shade_colour = ""

    def column(self, x: float) -> int:
        return min(int(x * self.width), self.width - 1)

    def row(self, y: float) -> int:
        return min(int((1 - y) * self.height), self.height - 1)

    def line(self, x: Values, y: Values, style: str) -> None:
        """Draw a line over ascending `x`. Each dot column spans its values, so spikes show."""
        columns, rows = 2 * self.width, 4 * self.height
        edges = np.linspace(-1e-9, 1 + 1e-9, columns + 1)
        crossings = np.interp(edges, x, y)
        low = np.minimum(crossings[:-1], crossings[1:])
        high = np.maximum(crossings[:-1], crossings[1:])

        starts = np.searchsorted(x, edges)
        held = np.flatnonzero(np.diff(starts))
        if len(held):
            inside = y[: starts[-1]]
            low[held] = np.minimum(low[held], np.minimum.reduceat(inside, starts[held]))
            high[held] = np.maximum(high[held], np.maximum.reduceat(inside, starts[held]))

        reached = (edges[1:] > x[0]) & (edges[:-1] <= x[-1]) & (high > -1e-9) & (low < 1 + 1e-9)
        top, bottom = (np.clip((1 - end) * rows, 0, rows - 1).astype(int) for end in (high, low))
        levels = np.arange(rows)[:, None]
        lit = (levels >= top) & (levels <= bottom) & reached  # (rows, columns)
        dots = _cells(lit)
        # A cell has one colour, so it shows only the dots of the last style to touch it.
        touched, number = dots > 0, self._number(style)
        self._dots[touched & (self._style_at != number)] = 0
        self._shade[touched & (style != self._shade_colour)] = 0
        self._dots |= dots
        self._style_at[touched] = number

    def shade(self, x: Values, low: Values, high: Values, colour: str) -> None:
        """Dimly light one dot in four between two lines. A later line of this colour keeps them."""
        columns, rows = np.arange(2 * self.width), np.arange(4 * self.height)[:, None]
        across, up = (columns + 0.5) / len(columns), 1 - (rows + 0.5) / len(rows)
        reached = np.abs(across - np.clip(across, x[0], x[-1])) <= 1 / len(columns)
        inside = reached & (np.interp(across, x, low) <= up) & (up <= np.interp(across, x, high))
        dots = _cells(inside & (rows % 2 == 0) & (columns % 2 == rows // 2 % 2))
        self._shade, self._shade_colour = dots, colour
        self._dots[dots > 0] = 0
        self._style_at[dots > 0] = self._number(f"dim {colour}")

    def mark(self, x: float, y: float, letters: str, style: str) -> None:
        if 0 <= x <= 1 and 0 <= y <= 1:
            first = max(0, min(self.column(x), self.width - len(letters)))
            for column, letter in zip(range(first, self.width), letters, strict=False):
                self._letters[self.row(y), column] = ord(letter)
                self._style_at[self.row(y), column] = self._number(style)

    def rule(self, x: float, style: str) -> None:
        """Draw a vertical line behind what is already drawn."""
        if 0 <= x <= 1:
            column = self.column(x)
            free = (self._dots[:, column] == 0) & (self._letters[:, column] == 0)
            self._letters[free, column] = ord("│")
            self._style_at[free, column] = self._number(style)

    def rows(self) -> list[list[Segment]]:
        dots = self._dots | self._shade
        codes = np.where(dots > 0, dots.astype(np.uint32) + BRAILLE, ord(" "))
        codes = np.where(self._letters > 0, self._letters, codes).astype("<u4")
        styles = [Style.parse(name) if name else None for name in self._styles]
        rows = []
        for line, numbers in zip(codes, self._style_at, strict=True):
            text = line.tobytes().decode("utf-32-le")
            starts = [0, *(np.flatnonzero(np.diff(numbers)) + 1).tolist()]
            runs = zip(starts, [*starts[1:], self.width], numbers[starts].tolist(), strict=True)
            rows.append([Segment(text[start:stop], styles[n]) for start, stop, n in runs])
        return rows

    def _number(self, style: str) -> int:
        return self._styles.setdefault(style, len(self._styles))


def _cells(lit: NDArray[np.bool_]) -> NDArray[np.uint8]:
    """Pack dots, four rows by two columns, into each cell's bits."""
    dots = np.zeros((lit.shape[0] // 4, lit.shape[1] // 2), dtype=np.uint8)
    for (down, across), bit in np.ndenumerate(DOT_BITS):
        dots |= lit[down::4, across::2] * bit
    return dots
