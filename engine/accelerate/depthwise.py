"""Depthwise 3D convolutions whose gradients come from kernels that oneDNN has tuned.

Its own backward pass takes tens of times as long as the forward one. But the input's gradient is a
forward convolution with the mirrored kernel, and each time slice of the weight's gradient is a 2D
problem with frames for a batch.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.grad import conv2d_weight

from engine.accelerate.geometry import Geometry


def suits(geometry: Geometry) -> bool:
    """Whether the kernel is centred and visits every frame."""
    is_centred = all(taps == 2 * pad + 1 for _, taps, _, pad in geometry.axes)
    return len(geometry.size) == 3 and geometry.stride[0] == 1 and is_centred


def convolve(clips: Tensor, weight: Tensor, bias: Tensor | None, geometry: Geometry) -> Tensor:
    clips = clips.contiguous(memory_format=torch.channels_last_3d)
    return _Depthwise.apply(clips, weight, bias, geometry)


class _Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, clips: Tensor, weight: Tensor, bias: Tensor | None, geometry: Geometry
    ) -> Tensor:
        ctx.save_for_backward(clips, weight)
        ctx.geometry = geometry
        return functional.conv3d(
            clips, weight, bias, geometry.stride, geometry.padding, groups=len(weight)
        )

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        clips, weight = ctx.saved_tensors
        gradient = gradient.contiguous(memory_format=torch.channels_last_3d)
        for_input, for_weight, for_bias, _ = ctx.needs_input_grad
        return (
            _input_gradient(gradient, weight, ctx.geometry) if for_input else None,
            _weight_gradient(gradient, clips, ctx.geometry) if for_weight else None,
            gradient.sum((0, 2, 3, 4)) if for_bias else None,
            None,
        )


def _input_gradient(gradient: Tensor, weight: Tensor, geometry: Geometry) -> Tensor:
    _, down, across = geometry.stride
    if down * across > 1:
        spread = gradient.new_zeros(len(gradient), *geometry.size, len(weight)).movedim(-1, 1)
        spread[..., ::down, ::across] = gradient
        gradient = spread
    mirrored = weight.flip(2, 3, 4)
    return functional.conv3d(gradient, mirrored, padding=geometry.padding, groups=len(weight))


def _weight_gradient(gradient: Tensor, clips: Tensor, geometry: Geometry) -> Tensor:
    channels = clips.shape[1]
    reach = geometry.padding[0]
    frames = _reel(clips, reach)
    gradients = _reel(gradient, reach)[reach : len(frames) - reach]
    slices = [
        conv2d_weight(
            frames[shift : shift + len(gradients)],
            (channels, 1, *geometry.kernel[1:]),
            gradients,
            geometry.stride[1:],
            geometry.padding[1:],
            groups=channels,
        )
        for shift in range(geometry.kernel[0])
    ]
    return torch.stack(slices, dim=2)


def _reel(clips: Tensor, gap: int) -> Tensor:
    """All the clips' frames as one batch, with `gap` blank frames between and around the clips."""
    blank = clips.new_zeros(gap, *clips.shape[3:], clips.shape[1])
    parts = [blank]
    for clip in clips.movedim(1, -1):
        parts += [clip, blank]
    return torch.cat(parts).movedim(-1, 1)
