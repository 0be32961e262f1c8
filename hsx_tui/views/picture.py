"""A picture in the terminal. A half block makes two square pixels of each cell."""

from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from rich.color import Color
from rich.segment import Segment
from rich.style import Style

Lines = list[list[Segment]]
"""Rich's `SegmentLines` renders these. A `Text` with a style for each cell is far slower."""

SHADES = " ░▒▓█"
_FIRST_FIXED_COLOUR = 16
"""The colours before it are the user's own, so they may be anything."""


def picture_lines(
    pixels: NDArray[np.uint8], columns: int, lines: int, colours: str | None
) -> Lines:
    """Draw an (H, W) or (H, W, 3) picture as large as fits, at its own aspect ratio.

    `colours` is Rich's name for the terminal's colour system, or None if it has none.
    """
    height, width = pixels.shape[:2]
    scale = min(columns / width, 2 * lines / height)
    columns, lines = max(1, round(width * scale)), max(1, round(height * scale / 2))
    image = Image.fromarray(pixels).convert("RGB")
    if colours not in ("256", "truecolor"):
        return _shaded(image.resize((columns, lines), Image.Resampling.BOX))
    image = image.resize((columns, 2 * lines), Image.Resampling.BICUBIC)
    values = np.asarray(image)
    # Rich puts greys on the grey ramp, but rounds dull colours channel by channel to garish ones.
    if colours == "256" and (values != values[..., :1]).any():
        nearest = image.quantize(palette=_palette(), dither=Image.Dither.NONE)
        values = np.asarray(nearest.convert("RGB"))
    packed = (values.astype(np.int32) @ [1 << 16, 1 << 8, 1]).tolist()
    return [
        list(map(_cell, upper, lower))
        for upper, lower in zip(packed[::2], packed[1::2], strict=True)
    ]


@lru_cache(maxsize=1 << 14)
def _cell(upper: int, lower: int) -> Segment:
    colours = (Color.from_rgb(*value.to_bytes(3)) for value in (upper, lower))
    return Segment("▀", Style.from_color(*colours))


@cache
def _palette() -> Image.Image:
    colours = (Color.from_ansi(n).get_truecolor() for n in range(_FIRST_FIXED_COLOUR, 256))
    palette = Image.new("P", (1, 1))
    palette.putpalette([value for colour in colours for value in colour])
    return palette


def _shaded(image: Image.Image) -> Lines:
    """Five shades are so few that they are stretched over the picture's own range."""
    levels = np.asarray(ImageOps.autocontrast(image.convert("L")), dtype=int) * len(SHADES) // 256
    style = Style(color="bright_white", bgcolor="black")
    return [[Segment("".join(SHADES[level] for level in row), style)] for row in levels]
