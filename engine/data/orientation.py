"""The eight ways in which a stored picture may have to be turned or mirrored to stand upright."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Orientation(NamedTuple):
    """An orientation says whether to transpose a picture, and then which axes to reverse."""

    transpose: bool = False
    reverse_rows: bool = False
    reverse_columns: bool = False

    @classmethod
    def of_exif(cls, tag: object) -> "Orientation":
        if not isinstance(tag, int):
            return cls()
        return cls(tag in (5, 6, 7, 8), tag in (3, 4, 7, 8), tag in (2, 3, 6, 7))

    @classmethod
    def of_display_matrix(cls, matrix: Sequence[int]) -> "Orientation":
        """Read a matrix (a, b, _, c, d, ...) that shows (x, y) at (ax + cy, bx + dy)."""
        a, b, _, c, d = matrix[:5]
        if abs(b) > abs(a):
            return cls(True, b < 0, c < 0)
        return cls(False, d < 0, a < 0)

    def upright(self, pixels: np.ndarray) -> np.ndarray:
        if self.transpose:
            pixels = pixels.swapaxes(0, 1)
        return pixels[:: -1 if self.reverse_rows else 1, :: -1 if self.reverse_columns else 1]
