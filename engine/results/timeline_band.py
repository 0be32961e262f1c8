"""The band beneath a predicted video: the current phase's name above a strip of all segments."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from rich.color import Color

from engine.base.text import one_line
from engine.results.phases import phase_colour, phase_mark
from engine.results.predictions import PredictedSegment

FONT = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")
SMALLEST_LINE, LINES_IN_A_SIDE = 20, 24
LONGEST_NAME = 200


class TimelineBand:
    """It is two lines high. The strip is the second, and spans the width in proportion to time."""

    def __init__(
        self,
        segments: Sequence[PredictedSegment],
        times: NDArray[np.float64],
        phases: Sequence[str],
        sides: tuple[int, int],
    ) -> None:
        """`times` are the frames' and then the end. `sides` are the height and width above it."""
        self.line = max(SMALLEST_LINE, min(sides) // LINES_IN_A_SIDE // 2 * 2)
        self._phases, self._width = phases, sides[1]
        self._start, self._end = times[0], times[-1]
        self._font = ImageFont.truetype(FONT, round(0.7 * self.line))
        self._strip = Image.new("RGB", (self._width, 2 * self.line))
        for segment in segments:
            span = (
                self.column(times[segment.start_frame]),
                self.column(times[segment.end_frame + 1]),
            )
            self._draw_block(self._strip, segment.phase, *span, top=self.line)

    def column(self, seconds: float) -> int:
        return round(self._width * (seconds - self._start) / (self._end - self._start))

    def during(self, phase: str) -> Image.Image:
        """Draw it without the cursor. The phase's letter serves where the font lacks a script."""
        band, line = self._strip.copy(), self.line
        self._draw_block(band, phase, 0, line, top=0)
        name, left = one_line(phase)[:LONGEST_NAME], 1.3 * line
        while len(name) > 1 and left + self._font.getlength(name) > self._width:
            name = f"{name[:-2]}…"
        ImageDraw.Draw(band).text((left, line / 2), name, "white", self._font, "lm")
        return band

    def _draw_block(self, band: Image.Image, phase: str, left: int, right: int, top: int) -> None:
        """Fill a line's height with the phase's colour, and its letter if that fits."""
        number, draw = self._phases.index(phase), ImageDraw.Draw(band)
        colour = Color.parse(phase_colour(number)).get_truecolor()
        draw.rectangle((left, top + 2, max(left, right - 1), top + self.line - 1), colour)
        if right - left >= 0.8 * self.line:
            middle = (left + right) / 2, top + self.line / 2 + 1
            draw.text(middle, phase_mark(number), "black", self._font, "mm")
