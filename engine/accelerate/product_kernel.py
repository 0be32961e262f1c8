"""An fp32 matrix product for one thread, compiled by Numba.

MKL has under half of an AMD CPU's speed, and oneDNN generates code for each new shape, which for
videos means at every step. This product needs no set-up, and reads operands of any strides.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import extending, njit, types
from numba.core import cgutils

from engine.accelerate.compiling import Floats, compiled

# A tile of the result stays in the vector registers: 24 of 32, or with AVX2 12 of 16.
ROWS = 6
COLUMNS = 64 if binding.get_host_cpu_features().get("avx512f") else 16
# How many terms of each sum one pass adds. Rows of the left operand are best read whole, but
# its columns only as far as the first-level cache holds them.
DEPTH_ALONG_ROWS = 2048
DEPTH_ALONG_COLUMNS = 64
FLOAT_BYTES = 4
LINE = 16
"""The floats in a cache line."""

_intrinsic: Any = extending.intrinsic  # Its stubs count the context among a caller's arguments.
_VECTOR = ir.VectorType(ir.FloatType(), COLUMNS)
_MATRIX = types.Array(types.float32, 2, "A", readonly=True)


def _pointer(builder: Any, kind: Any, address: Any, index: Any = None, stride: Any = None) -> Any:
    if index is not None:
        address = builder.add(address, builder.mul(index, stride))
    return builder.inttoptr(address, kind.as_pointer())


@_intrinsic
def _copy_row(context: Any, source: Any, target: Any) -> Any:
    """Copy `COLUMNS` floats from one address to another."""

    def generate(context: Any, builder: Any, signature: Any, addresses: Any) -> None:
        source, target = (_pointer(builder, _VECTOR, address) for address in addresses)
        builder.store(builder.load(source, align=FLOAT_BYTES), target, align=FLOAT_BYTES)

    return types.void(types.intp, types.intp), generate


@_intrinsic
def _add_tile(
    context: Any, left: Any, strides: Any, panel: Any, shape: Any, total: Any, total_stride: Any
) -> Any:
    """Add to the tile at `total` the product of `left`, of `shape`, and a contiguous `panel`.

    It is written in LLVM's vectors, since loops do not get their sums kept in registers.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        left, strides, panel, shape, total, total_stride = arguments
        row_stride, term_stride = cgutils.unpack_tuple(builder, strides)
        count, depth = cgutils.unpack_tuple(builder, shape)
        number, lane = count.type, ir.IntType(32)
        # A short tile repeats its first row in place of those that it lacks.
        rows = [
            builder.select(builder.icmp_signed("<", number(row), count), number(row), number(0))
            for row in range(ROWS)
        ]
        starts = [builder.add(left, builder.mul(row, row_stride)) for row in rows]
        places = [_pointer(builder, _VECTOR, total, row, total_stride) for row in rows]
        sums = [cgutils.alloca_once_value(builder, _VECTOR(None)) for _ in rows]
        first_lane = ir.VectorType(lane, COLUMNS)(None)
        with cgutils.for_range(builder, depth) as loop:
            place = _pointer(builder, _VECTOR, panel, loop.index, number(COLUMNS * FLOAT_BYTES))
            right = builder.load(place, align=FLOAT_BYTES)
            for start, running in zip(starts, sums, strict=True):
                factor = builder.load(
                    _pointer(builder, ir.FloatType(), start, loop.index, term_stride)
                )
                factors = builder.insert_element(_VECTOR(None), factor, lane(0))
                factors = builder.shuffle_vector(factors, factors, first_lane)
                term = builder.fmul(factors, right, flags=["contract"])
                builder.store(
                    builder.fadd(builder.load(running), term, flags=["contract"]), running
                )
        # All loads come first, so that a repeated row is added only once.
        results = [
            builder.fadd(builder.load(place, align=FLOAT_BYTES), builder.load(running))
            for place, running in zip(places, sums, strict=True)
        ]
        for place, result in zip(places, results, strict=True):
            builder.store(result, place, align=FLOAT_BYTES)

    address, pair = types.intp, types.UniTuple(types.intp, 2)
    return types.void(address, pair, address, pair, address, types.intp), generate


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
            _copy_row(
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


# One signature for all layouts, so that it is compiled once.
@njit(types.void(_MATRIX, _MATRIX, types.float32[:, ::1]), cache=True, error_model="numpy")
def add_product(left: Floats, right: Floats, total: Floats) -> None:
    """Add `left @ right` to `total`. It checks no shapes."""
    rows, columns = total.shape
    if not rows:
        return
    along_rows = left.strides[1] == FLOAT_BYTES
    step = max(1, min(len(right), DEPTH_ALONG_ROWS if along_rows else DEPTH_ALONG_COLUMNS))
    count = -(-columns // COLUMNS)
    panels = allocate(count * step * COLUMNS).reshape(count, step, COLUMNS)
    edge = allocate(ROWS * COLUMNS).reshape(ROWS, COLUMNS)
    for first in range(0, len(right), step):
        depth = min(step, len(right) - first)
        _pack(right[first : first + depth], panels)
        for column in range(0, columns, COLUMNS):
            panel = _address(panels) + column // COLUMNS * panels.strides[0]
            for row in range(0, rows, ROWS):
                start = _address(left) + row * left.strides[0] + first * left.strides[1]
                shape = min(ROWS, rows - row), depth
                if column + COLUMNS <= columns:
                    tile = _address(total) + row * total.strides[0] + column * FLOAT_BYTES
                    _add_tile(start, left.strides, panel, shape, tile, total.strides[0])
                    continue
                edge.fill(0)
                _add_tile(start, left.strides, panel, shape, _address(edge), edge.strides[0])
                for down in range(shape[0]):
                    for across in range(columns - column):
                        total[row + down, column + across] += edge[down, across]
