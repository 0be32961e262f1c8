"""A 2D convolution over mid-sized maps whose weight gradient is one matrix product per tap.

oneDNN skips the padding on its other two passes but not on this one, and on a 4x4 map three
products in ten are with padding.
"""

from __future__ import annotations

from math import prod
from typing import Any

import torch
from torch import Tensor

from engine.accelerate.geometry import Geometry, StockForward

MOST_INPUT_PIXELS = 64
SMALLEST_TAP = 64 * 128
"""With fewer weights in a tap than this, the calls cost more than they save."""


def suits(maps: Tensor, weight: Tensor, geometry: Geometry) -> bool:
    return (
        maps.dtype == torch.bfloat16
        and maps.ndim == 4
        and not geometry.is_pointwise
        and prod(geometry.size) <= MOST_INPUT_PIXELS
        and prod(weight.shape[:2]) >= SMALLEST_TAP
    )


def convolve(maps: Tensor, weight: Tensor, bias: Tensor | None, geometry: Geometry) -> Tensor:
    return _Tapwise.apply(maps, weight, bias, geometry)


class _Tapwise(StockForward):
    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        maps, weight = ctx.saved_tensors
        for_input, for_weight, for_bias, _ = ctx.needs_input_grad
        return (
            _input_gradient(gradient, maps, weight, ctx.geometry) if for_input else None,
            _weight_gradient(gradient, maps, ctx.geometry) if for_weight else None,
            gradient.sum((0, 2, 3)) if for_bias else None,
            None,
        )


def _input_gradient(gradient: Tensor, maps: Tensor, weight: Tensor, geometry: Geometry) -> Tensor:
    """Call ATen directly, since `torch.nn.grad.conv2d_input` would lose the layout of `maps`."""
    settings = (geometry.stride, geometry.padding, (1, 1), False, (0, 0), 1, (True, False, False))
    return torch.ops.aten.convolution_backward(gradient, maps, weight, None, *settings)[0]


def _weight_gradient(gradient: Tensor, maps: Tensor, geometry: Geometry) -> Tensor:
    # As row, column, batch, channel: once columns are cut, any run of rows is one matrix.
    gradient, maps = gradient.permute(2, 3, 0, 1), maps.permute(2, 3, 0, 1)
    down, across = geometry.spans(0), geometry.spans(1)
    columns = [
        (gradient[:, written].contiguous(), maps[:, read].contiguous()) for written, read in across
    ]
    taps = [
        outputs[written].flatten(0, 2).T @ inputs[read].flatten(0, 2)
        for written, read in down
        for outputs, inputs in columns
    ]
    return torch.stack(taps, dim=1).unflatten(1, geometry.kernel).movedim(-1, 1)
