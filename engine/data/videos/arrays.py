"""A matrix in a NumPy file: its header, and its values a block at a time. Nothing is unpickled."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from io import BufferedReader
from pathlib import Path
from tokenize import TokenError

import numpy as np
from numpy.typing import NDArray

from engine.base.errors import BadInput

BLOCK_VALUES = 2**22
SAVE_AGAIN = "save it again with numpy.save"


@dataclass(frozen=True)
class StoredMatrix:
    path: Path
    shape: tuple[int, int]
    """This leaves out any further axes of length 1."""
    dtype: np.dtype
    fortran_order: bool
    offset: int

    @property
    def shape_text(self) -> str:
        return f"{self.shape[0]:,} × {self.shape[1]:,}"

    def blocks(self, axis: int) -> Iterator[NDArray[np.float32]]:
        """Yield the values as (frames, width) arrays, where the width is that of `axis`.

        A memory map would keep the pages of the whole file.
        """
        width, frames = self.shape[axis], self.shape[1 - axis]
        step, size = max(1, BLOCK_VALUES // width), self.dtype.itemsize
        with self.path.open("rb") as file:
            for start in range(0, frames, step):
                count = min(step, frames - start)
                if self.fortran_order == (axis == 0):  # The values of a frame lie together.
                    block = self._read(file, start * width * size, (count, width))
                elif count == frames:
                    block = self._read(file, 0, (width, count)).T
                else:
                    places = range(start * size, width * frames * size, frames * size)
                    block = np.array([self._read(file, at, (count,)) for at in places]).T
                yield self._finite(block, start)

    def _read(self, file: BufferedReader, place: int, shape: tuple[int, ...]) -> np.ndarray:
        values = np.empty(shape, self.dtype)
        file.seek(self.offset + place)
        if file.readinto(values.view(np.uint8).data) < values.nbytes:
            raise BadInput(f"{self.path}: changed while it was read; try again")
        return values

    def _finite(self, block: np.ndarray, start: int) -> NDArray[np.float32]:
        with np.errstate(over="ignore", invalid="ignore"):
            values = np.ascontiguousarray(block, np.float32)
        if (is_finite := np.isfinite(values)).all():
            return values
        frame, feature = np.unravel_index(is_finite.argmin(), values.shape)
        value = block[frame, feature]
        what = "NaN" if np.isnan(value) else "infinite" if np.isinf(value) else "beyond float32"
        raise BadInput(
            f"{self.path}: feature {feature} of frame {start + frame} is {what} (counting from 0); "
            "extract the features again, or replace such values"
        )


def read_matrix(path: Path) -> StoredMatrix:
    """Read the header only, and refuse a file that cannot hold a video's features."""
    try:
        with path.open("rb") as file:
            shape, fortran_order, dtype = _read_header(path, file)
            offset, size = file.tell(), path.stat().st_size
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}; check that path") from None
    if dtype.hasobject:
        raise BadInput(
            f"{path}: holds pickled Python objects, such as a dict, which hsx never loads; save "
            "the array of features alone"
        )
    if dtype.kind not in "fiub":
        raise BadInput(f"{path}: holds values of type {dtype}; save real numbers, such as float32")
    if min(shape, default=0) < 1:
        raise BadInput(f"{path}: has no frames, as its shape is {shape}; extract them again")
    sides = [side for side in shape if side > 1] if len(shape) > 2 else list(shape)
    if len(sides) > 2:
        raise BadInput(
            f"{path}: has the shape {shape}, but features have two axes, one of them the frames; "
            "average or flatten the others"
        )
    if size < (needed := offset + math.prod(shape) * dtype.itemsize):
        raise BadInput(f"{path}: is cut short at {size:,} of {needed:,} bytes; copy it again")
    if size > needed:
        raise BadInput(
            f"{path}: has {size - needed:,} bytes after its array, as when several are saved to "
            f"one file; join them and {SAVE_AGAIN}"
        )
    rows, columns, *_ = *sides, 1, 1
    return StoredMatrix(path, (rows, columns), dtype, fortran_order, offset)


def _read_header(path: Path, file: BufferedReader) -> tuple[tuple[int, ...], bool, np.dtype]:
    start = file.peek()
    if not start:
        raise BadInput(f"{path}: is empty; copy it again")
    if start.startswith(b"version https://git-lfs"):
        raise BadInput(f"{path}: is only a pointer of Git LFS; fetch the file with `git lfs pull`")
    if start.startswith((b"PK", b"\x80")):
        raise BadInput(f"{path}: was written by numpy.savez, torch.save or pickle; {SAVE_AGAIN}")
    try:
        if np.lib.format.read_magic(file) == (1, 0):
            return np.lib.format.read_array_header_1_0(file)
        return np.lib.format.read_array_header_2_0(file)
    except (ValueError, TypeError, SyntaxError, TokenError):
        raise BadInput(f"{path}: is damaged, or no NumPy array; {SAVE_AGAIN}") from None
