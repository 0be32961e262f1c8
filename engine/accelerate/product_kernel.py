"""A matrix product of fp32 operands for one thread, compiled by Numba.

MKL has under half of an AMD CPU's speed, and oneDNN generates code for each new shape, which for
videos means at every step. This product needs no set-up, and reads operands of any strides.
"""

from __future__ import annotations

import numpy as np
from numba import njit, types

from engine.accelerate.compiling import Floats, compiled
from engine.accelerate.product_tiles import (
    COLUMNS,
    FLOAT_BYTES,
    HAS_BF16,
    LANES,
    ROWS,
    add_paired_tile,
    add_tile,
    copy_row,
    pair_up,
)

# How many terms of each sum one pass adds. Rows of the left operand are best read whole, but
# its columns only as far as the first-level cache holds them.
DEPTH_ALONG_ROWS = 2048
DEPTH_ALONG_COLUMNS = 64
LINE = 16
"""The floats in a cache line."""

_MATRIX = types.Array(types.float32, 2, "A", readonly=True)


@njit(inline="always")
def _address(array: Floats) -> np.intp:
    return np.intp(array.ctypes.data)


@compiled
def allocate(size: int) -> Floats:
    """Return unset floats that start on a cache line, so that no vector straddles two."""
    spare = np.empty(size + LINE, np.float32)
    start = -(_address(spare) // FLOAT_BYTES) % LINE
    return spare[start : start + size]


@compiled
def _pack(block: Floats, panels: Floats) -> None:
    """Copy `block` into `panels`, (panel, row, COLUMNS), with zeros after its last column."""
    depth, columns = block.shape
    whole = columns // COLUMNS if block.strides[1] == FLOAT_BYTES else 0
    for row in range(depth):
        for panel in range(whole):
            copy_row(
                _address(block) + row * block.strides[0] + panel * COLUMNS * FLOAT_BYTES,
                _address(panels) + panel * panels.strides[0] + row * panels.strides[1],
            )
    for panel in range(whole, len(panels)):
        part = block[:, panel * COLUMNS : (panel + 1) * COLUMNS]
        target = panels[panel]
        # A transposed block is read a cache line at a time, since its columns evict each other.
        for first in range(0, depth, LINE):
            source, rows = part[first : first + LINE], target[first : first + LINE]
            for column in range(part.shape[1]):
                for row in range(len(source)):
                    rows[row, column] = source[row, column]
        for row in range(depth):
            spare = target[row][part.shape[1] :]
            for column in range(len(spare)):
                spare[column] = 0


@compiled
def _panels(depth: int, columns: int) -> Floats:
    count = -(-columns // COLUMNS)
    return allocate(count * depth * COLUMNS).reshape(count, depth, COLUMNS)


@njit(inline="always")
def _fold(source: np.intp, size: int, target: np.intp) -> None:
    """Pair each float of a run's first half with its like in the second. It may work in place."""
    half = size // 2 * FLOAT_BYTES
    for at in range(0, half, LANES * FLOAT_BYTES):
        pair_up(source + at, source + half + at, target + at)


@compiled
def _prepare(block: Floats, panels: Floats, paired: bool) -> None:
    _pack(block, panels)
    for panel in range(len(panels) if paired else 0):
        start = _address(panels) + panel * panels.strides[0]
        _fold(start, len(block) * COLUMNS, start)


@compiled
def _add_rows(
    left: np.intp,
    strides: tuple[int, ...],
    depth: int,
    panels: Floats,
    total: Floats,
    paired: bool,
    spare: Floats,
) -> None:
    """Add to `total` the product of the matrix at the address `left` and the `panels`."""
    rows, columns = total.shape
    edge, folded = _address(spare), _address(spare) + ROWS * COLUMNS * FLOAT_BYTES
    terms = depth // 2 if paired else depth
    for column in range(0, columns, COLUMNS):
        panel = _address(panels) + column // COLUMNS * panels.strides[0]
        is_edge = column + COLUMNS > columns
        for row in range(0, rows, ROWS):
            start, steps, count = left + row * strides[0], strides, min(ROWS, rows - row)
            if paired and strides[1] == FLOAT_BYTES:
                for down in range(count):
                    _fold(start + down * strides[0], depth, folded + down * terms * FLOAT_BYTES)
                start, steps = folded, (terms * FLOAT_BYTES, FLOAT_BYTES)
            tile = _address(total) + row * total.strides[0] + column * FLOAT_BYTES
            tile_stride = total.strides[0]
            if is_edge:
                tile, tile_stride = edge, COLUMNS * FLOAT_BYTES
                for at in range(ROWS * COLUMNS):
                    spare[at] = 0
            if paired:
                add_paired_tile(start, steps, (count, terms), panel, tile, tile_stride)
            else:
                add_tile(start, steps, (count, terms), panel, tile, tile_stride)
            for down in range(count if is_edge else 0):
                for across in range(columns - column):
                    total[row + down, column + across] += spare[down * COLUMNS + across]


# One signature for all layouts, so that it is compiled once.
@njit(types.void(_MATRIX, _MATRIX, types.float32[:, ::1], types.boolean), cache=True)
def add_product(left: Floats, right: Floats, total: Floats, bf16: bool) -> None:
    """Add `left @ right` to `total`. It checks no shapes.

    With `bf16` it may round the operands, for twice the speed. The sums are fp32 either way.
    """
    rows, columns = total.shape
    along_rows = left.strides[1] == FLOAT_BYTES
    step = min(len(right), DEPTH_ALONG_ROWS if along_rows else DEPTH_ALONG_COLUMNS)
    panels, left_panels = _panels(step, columns), _panels(step, 0 if along_rows else rows)
    spare = allocate(ROWS * (COLUMNS + step))
    first = 0
    while rows and first < len(right):
        depth = min(step, len(right) - first)
        paired = HAS_BF16 and bf16 and depth >= 2 * LANES
        if paired:
            depth -= depth % (2 * LANES)  # The rest is a pass of its own, in fp32.
        _prepare(right[first : first + depth], panels, paired)
        if paired and not along_rows:
            _prepare(left.T[first : first + depth], left_panels, paired)
            strides = left_panels.strides[2], left_panels.strides[1]
            for panel in range(len(left_panels)):
                start = _address(left_panels) + panel * left_panels.strides[0]
                part = total[panel * COLUMNS : (panel + 1) * COLUMNS]
                _add_rows(start, strides, depth, panels, part, paired, spare)
        else:
            start = _address(left) + first * left.strides[1]
            _add_rows(start, left.strides, depth, panels, total, paired, spare)
        first += depth
