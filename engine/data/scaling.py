"""Bringing an upright picture to the input's size, by stretching, padding or cropping it."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from engine.spec.sizes import Fit, Size, sides_of


def fitted(
    image: Image.Image,
    size: Size,
    fit: Fit,
    resampling: Image.Resampling = Image.Resampling.BICUBIC,
) -> NDArray[np.uint8]:
    """Return an RGB image as (height, width, 3). Padding is black, and a crop keeps the centre."""
    height, width = sides_of(size)
    if image.size == (width, height):
        return np.asarray(image)
    if fit == "crop":
        return np.asarray(ImageOps.fit(image, (width, height), resampling))
    rows, columns = scaled_sides(image.height, image.width, size, fit)
    canvas = Image.new("RGB", (width, height))
    corner = (width - columns) // 2, (height - rows) // 2
    canvas.paste(image.resize((columns, rows), resampling), corner)
    return np.asarray(canvas)


def scaled_sides(height: int, width: int, size: Size, fit: Fit) -> tuple[int, int]:
    """Return the sides that a whole picture has once it is scaled, before any padding or crop."""
    rows, columns = sides_of(size)
    if fit == "stretch":
        return rows, columns
    scale = (min if fit == "pad" else max)(rows / height, columns / width)
    return max(1, round(height * scale)), max(1, round(width * scale))
