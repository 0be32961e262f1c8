"""The three passes of a depthwise 2D convolution with a centred kernel."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from math import lcm
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from engine.accelerate.geometry import Geometry, Sizes
from engine.accelerate.vector import depthwise_kernels
from engine.accelerate.vector.packing import pack, places, round_up, unpack
from engine.accelerate.vector.values import LANES


@dataclass(frozen=True)
class _Plan:
    constants: tuple[int, int, int]
    indices: Tensor
    staged_size: int
    arguments: dict[str, Any]
    """Those of the kernels' arguments that follow from the shapes."""


def forward(
    maps: Tensor, weight: Tensor, bias: Tensor | None, geometry: Geometry, output: Tensor
) -> None:
    _run(_plan(geometry, weight.shape, weight.stride(), False), maps, weight, bias, output)


def input_gradient(gradient: Tensor, weight: Tensor, geometry: Geometry, for_maps: Tensor) -> None:
    _run(_plan(geometry, weight.shape, weight.stride(), True), gradient, weight, None, for_maps)


def weight_gradients(
    gradient: Tensor, maps: Tensor, weight: Tensor, geometry: Geometry, has_bias: bool
) -> tuple[Tensor, Tensor | None]:
    plan = _plan(geometry, weight.shape, weight.stride(), False)
    totals = weight.new_zeros(plan.indices.shape)
    depthwise_kernels.add_weight_gradient(
        *plan.constants,
        **plan.arguments,
        maps=maps,
        images=len(maps),
        staged=weight.new_zeros(plan.staged_size),
        gradient=gradient,
        totals=totals,
    )
    for_bias = totals[-1].view(-1, len(weight)).sum(0) if has_bias else None
    return unpack(totals, plan.indices, weight), for_bias


def _run(plan: _Plan, maps: Tensor, weight: Tensor, bias: Tensor | None, output: Tensor) -> None:
    weights = pack(weight, plan.indices, paired=False)
    if bias is not None:
        weights[-1].view(-1, len(bias)).copy_(bias)
    depthwise_kernels.convolve(
        *plan.constants,
        **plan.arguments,
        maps=maps,
        images=len(maps),
        staged=weight.new_zeros(plan.staged_size),
        weights=weights,
        output=output,
    )


@lru_cache(maxsize=256)
def _plan(geometry: Geometry, shape: Sizes, strides: Sizes, backward: bool) -> _Plan:
    """Backward, the mirrored kernel passes over the gradient, which a stride spreads out."""
    channels, _, taps, breadth = shape
    weights = places(shape, strides)[:, 0]
    size, output, stride = geometry.size, geometry.output, geometry.stride
    spread: Sizes = (1, 1)
    if backward:
        size, output, stride, spread = output, size, (1, 1), geometry.stride
        weights = weights.flip(1, 2)
    period = lcm(channels, LANES)
    indices = weights.permute(2, 1, 0).flatten(0, 1).repeat(1, period // channels)

    # A line's pixels are sorted by their phase of the stride, so that each tap reads one run.
    phase = -(-(geometry.size[1] + breadth - 1) // stride[1])
    line = round_up(stride[1] * phase * channels, LANES) | LANES  # Odd, to use every cache set.

    def offsets(pixels: Tensor) -> Tensor:
        return (pixels % stride[1] * phase + pixels // stride[1]) * channels

    run_pixels = size[1] if geometry.stride[1] == 1 else 1
    downs = geometry.padding[0] + spread[0] * torch.arange(size[0])
    acrosses = geometry.padding[1] + spread[1] * torch.arange(0, size[1], run_pixels)
    runs = (downs[:, None] * line + offsets(acrosses)).ravel()
    rows = 8 if output[0] > 4 else 4
    arguments = {
        "runs": runs,
        "run_count": len(runs),
        "run_size": run_pixels * channels,
        "line": line,
        "shifts": offsets(torch.arange(breadth)),
        "shift_count": breadth,
        "period": period,
        "height": output[0],
        "output_line": output[1] * channels,
    }
    staged_size = (round_up(output[0], rows) * stride[0] + taps) * line + LANES
    indices = functional.pad(indices, (0, 0, 0, 1), value=-1).contiguous()
    return _Plan((taps, stride[0], rows), indices, staged_size, arguments)
