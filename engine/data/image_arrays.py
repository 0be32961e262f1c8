"""Writing RGB pictures of one size, one at a time, as a NumPy file."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from engine.spec.sizes import Size, sides_of


def write_images(path: Path, pictures: Iterable[np.ndarray], count: int, size: Size) -> None:
    """Write a (count, height, width, 3) uint8 array.

    Unlike a memory map, a plain file keeps no pages, and a full disk is an error and not a crash.
    """
    header = {"descr": "|u1", "fortran_order": False, "shape": (count, *sides_of(size), 3)}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for picture in pictures:
            file.write(picture.tobytes())
