"""The tables of offsets that turn a 2D convolution, or its input's gradient, into products."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from math import lcm
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from engine.accelerate.geometry import Geometry, Sizes
from engine.accelerate.vector.dense_kernels import TILE_ROWS
from engine.accelerate.vector.packing import places, round_up
from engine.accelerate.vector.values import LANES

WINDOWS_IN_A_CHUNK = 192
SPANS = (1, 2, 4)
"""How many neighbouring outputs may share a window, so that few filters still fill the lanes."""
TERMS_TO_STORE = 6
"""Storing a sum costs about as much as this many of its terms."""


@dataclass(frozen=True)
class _Axis:
    """Windows along one axis. The one at each of `starts` gives the outputs from `targets` on."""

    starts: Tensor
    targets: Tensor
    taps: Tensor
    """The kernel's tap for each place in a window and each of its outputs, or -1."""


@dataclass(frozen=True)
class Product:
    width: int
    """The vectors in a row of a tile."""
    span: int
    indices: Tensor
    """The weight for each value of a window and each column of the result."""
    staged_size: int
    taps: Tensor
    """The offsets of a window's values, and then, to fill a tile, `staged_size`."""
    arguments: dict[str, Any]
    """Those of the kernels' arguments that follow from the shapes."""


@lru_cache(maxsize=128)
def plan(
    geometry: Geometry, shape: Sizes, strides: Sizes, groups: int, *, backward: bool
) -> list[Product]:
    """Plan for weights of `shape` and `strides`. Backward, each phase of a stride is a product."""
    weights = _ungrouped(places(shape, strides), groups)
    weights = weights.transpose(0, 1) if backward else weights
    size, output = geometry.size, geometry.output
    if backward:
        size, output = output, size
    filters, channels = weights.shape[:2]
    downs = _axes(geometry, 0, 1, backward)

    def cost(axes: list[_Axis]) -> int:
        return sum(
            (len(down.taps) * len(across.taps) * channels // 2 + TERMS_TO_STORE)
            * len(across.starts)
            * round_up(across.taps.shape[1] * filters, LANES)
            for down in downs
            for across in axes
        )

    choices = [_axes(geometry, 1, span, backward) for span in SPANS if output[1] % span == 0]
    acrosses = min(choices, key=cost)
    return [_product(weights, down, across, size, output) for down in downs for across in acrosses]


def _ungrouped(weights: Tensor, groups: int) -> Tensor:
    filters, channels, *kernel = weights.shape
    dense = weights.new_full((groups, filters // groups, groups, channels, *kernel), -1)
    for group, part in enumerate(weights.chunk(groups)):
        dense[group, :, group] = part
    return dense.view(filters, -1, *kernel)


def _axes(geometry: Geometry, axis: int, span: int, backward: bool) -> list[_Axis]:
    size, kernel, stride, pad = geometry.axes[axis]
    count = size if backward else geometry.output[axis]
    period = lcm(span, stride) if backward else span
    advance = period // stride if backward else period * stride
    axes = []
    for first in range(0, min(period, count), span):
        reads = {}
        for output in range(span):
            for tap in range(kernel):
                if not backward:
                    reads[output * stride + tap - pad, output] = tap
                elif (first + output + pad - tap) % stride == 0:
                    reads[(first + output + pad - tap) // stride, output] = tap
        read = [place for place, _ in reads]
        window = range(min(read, default=0), max(read, default=-1) + 1)
        taps = [[reads.get((place, output), -1) for output in range(span)] for place in window]
        targets = torch.arange(first, count, period)
        starts = window.start + advance * torch.arange(len(targets))
        axes.append(_Axis(starts, targets, torch.tensor(taps).long().view(-1, span)))
    return axes


def _product(weights: Tensor, down: _Axis, across: _Axis, size: Sizes, output: Sizes) -> Product:
    filters, channels = weights.shape[:2]
    span = across.taps.shape[1]
    vectors = round_up(span * filters, LANES) // LANES
    tiles = -(-vectors // max(TILE_ROWS))
    width = -(-vectors // tiles)
    columns = tiles * width * LANES

    # By (line of the window, pixel, channel) and (output, filter). Tap -1 picks the added -1.
    by_tap = functional.pad(weights, (0, 1, 0, 1), value=-1).permute(2, 3, 1, 0)
    indices = by_tap[down.taps[:, 0]][:, across.taps].transpose(2, 3).flatten(3).flatten(1, 2)
    run = round_up(indices.shape[1], 2)
    spare = (0, columns - span * filters, 0, run - indices.shape[1])
    indices = functional.pad(indices, spare, value=-1).flatten(0, 1).contiguous()

    (top, height), (left, breadth) = _padded(down, size[0]), _padded(across, size[1])
    line, window_count = breadth * channels, len(down.starts) * len(across.starts)
    chunk = -(-WINDOWS_IN_A_CHUNK // window_count)
    images = torch.arange(chunk)[:, None, None]

    def offsets(rows: Tensor, pixels: Tensor) -> Tensor:
        return ((images * height + top + rows[:, None]) * line + (left + pixels) * channels).ravel()

    targets = (images * output[0] + down.targets[:, None]) * output[1] + across.targets
    taps = (torch.arange(len(down.taps))[:, None] * line + torch.arange(run)).ravel()
    staged_size = chunk * height * line + 1  # A run of odd length reads one value more.
    arguments = {
        "chunk": chunk,
        "lines": offsets(torch.arange(size[0]), torch.tensor(0)),
        "height": size[0],
        "line_size": size[1] * channels,
        "windows": offsets(down.starts, across.starts),
        "targets": targets.ravel() * filters,
        "window_count": window_count,
        "terms": taps[::2].contiguous(),
        "term_count": len(taps) // 2,
        "columns": columns,
        "filters": span * filters,
        "output_size": output[0] * output[1] * filters,
    }
    taps = functional.pad(taps, (0, TILE_ROWS[width]), value=staged_size)
    return Product(width, span, indices, staged_size, taps, arguments)


def _padded(axis: _Axis, size: int) -> tuple[int, int]:
    """Return the padding before an axis, and the size that holds all its windows."""
    before = max(0, -int(axis.starts[0]))
    return before, before + max(size, int(axis.starts[-1]) + max(1, len(axis.taps)))
