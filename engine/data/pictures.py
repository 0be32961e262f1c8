"""What a sample of a set's images or frames looks like, and the input's size that follows."""

import math
from dataclasses import dataclass
from fractions import Fraction
from statistics import median_low

from engine.spec.sizes import LARGEST_SIDE, SMALLEST_SIDE, Fit, Size, sides_of, size_of, size_text

LARGEST_AUTOMATIC_SQUARE = 224
"""An automatic size has at most the area of a square of this side."""
SAME_SHAPE = 1.03
"""Aspect ratios within this factor are one shape, since sides are rounded to whole pixels."""
FITTED = {"stretch": "stretched", "pad": "padded with black", "crop": "cropped to the centre"}


@dataclass(frozen=True)
class Pictures:
    sides: list[tuple[int, int]]
    """This holds the upright height and width of each sampled image, or of each video."""
    is_grey: bool
    is_video: bool = False

    @property
    def usual_sides(self) -> tuple[int, int]:
        """The median aspect ratio at the median short side."""
        short = median_low(map(min, self.sides))
        return self._upright(short, round(short * self._elongation))

    @property
    def automatic_size(self) -> Size:
        """The usual sides, scaled down to the largest automatic area."""
        ratio, area = self._elongation, LARGEST_AUTOMATIC_SQUARE**2
        short = min(*self.usual_sides, math.isqrt(int(area / ratio)), int(LARGEST_SIDE / ratio))
        short = max(short, SMALLEST_SIDE)
        return size_of(self._upright(short, min(round(short * ratio), area // short, LARGEST_SIDE)))

    @property
    def square_size(self) -> int:
        """The automatic size for networks that take only squares."""
        return max(SMALLEST_SIDE, min(*self.usual_sides, LARGEST_AUTOMATIC_SQUARE))

    def count_other_shapes(self, size: Size) -> int:
        """Count the pictures that must be stretched, padded or cropped to have this size."""
        height, width = sides_of(size)
        factors = (rows * width / (columns * height) for rows, columns in self.sides)
        return sum(not 1 / SAME_SHAPE <= factor <= SAME_SHAPE for factor in factors)

    def describe(self, size: Size, fit: Fit) -> str:
        """Say in one sentence what is done to a picture."""
        usually = "usually " * (len(set(self.sides)) > 1)
        start = (
            f"{'Frames' if self.is_video else 'Images'} are {'grey, ' * self.is_grey}{usually}"
            f"{size_text(list(self.usual_sides))}"
        )
        if len(set(self.usual_sides)) > 1 or not isinstance(size, int):
            start += " (height × width)"
        if set(self.sides) == {sides_of(size)}:
            return f"{start}, and are used as they are."
        others = self.count_other_shapes(size)
        if others == len(self.sides):
            return f"{start}, and are scaled and {FITTED[fit]} to fit {size_text(size)}."
        scaled = f"{start}, and are scaled{' whole' * (fit != 'crop')} to {size_text(size)}"
        if not others:
            return f"{scaled}."
        sample = f"{len(self.sides):,} {'videos' if self.is_video else 'sampled images'}"
        verbs = "has another shape and is" if others == 1 else "have another shape and are"
        return f"{scaled}; {others:,} of {sample} {verbs} {FITTED[fit]}."

    @property
    def _ratio(self) -> Fraction:
        return median_low(Fraction(width, height) for height, width in self.sides)

    @property
    def _elongation(self) -> Fraction:
        return max(self._ratio, 1 / self._ratio)

    def _upright(self, short: int, long: int) -> tuple[int, int]:
        return (short, long) if self._ratio >= 1 else (long, short)
