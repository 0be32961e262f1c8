"""Depthwise convolutions whose gradients come from the kernels that oneDNN has tuned.

Its own backward pass takes tens of times as long as the forward one in 3D, with a stride, with a
kernel over three wide, or on a map smaller than the kernel. But the input's gradient is a forward
convolution with the mirrored kernel, and the weight's splits into the one case that is quick.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.grad import conv2d_weight

from engine.accelerate.geometry import Geometry, StockForward
from engine.accelerate.vector.maps import channels_last

WIDEST_QUICK_KERNEL = 3
LARGE_CLIP = 2**19
"""From this many elements on, a call for each clip costs less than copying all into one batch."""


def suits(geometry: Geometry) -> bool:
    """Return whether the kernel is centred and, over clips, visits every frame."""
    is_centred = all(taps == 2 * pad + 1 for _, taps, _, pad in geometry.axes)
    return is_centred and geometry.stride[:-2] in [(), (1,)]


def convolve(maps: Tensor, weight: Tensor, bias: Tensor | None, geometry: Geometry) -> Tensor:
    if geometry.kernel[1:] == geometry.stride[1:] == (1, 1):
        frames, height, width = geometry.size  # only time is convolved, so pixels can be a row
        flat = Geometry((frames, height * width), geometry.kernel[:2], (1, 1), geometry.padding[:2])
        # Reshaped with channels last, or a batch of one would get strides that read as first.
        rows = maps.movedim(1, -1).flatten(2, 3).movedim(-1, 1)
        result = convolve(rows, weight.flatten(3), bias, flat)
        return result.movedim(1, -1).unflatten(2, (height, width)).movedim(-1, 1)
    return _Depthwise.apply(channels_last(maps), weight, bias, geometry)


class _Depthwise(StockForward):
    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        maps, weight = ctx.saved_tensors
        gradient = channels_last(gradient)
        for_input, for_weight, for_bias, _ = ctx.needs_input_grad
        weight_gradient = _weight_gradient_2d if maps.ndim == 4 else _weight_gradient_3d
        return (
            _input_gradient(gradient, weight, ctx.geometry) if for_input else None,
            weight_gradient(gradient, maps, ctx.geometry) if for_weight else None,
            gradient.sum((0, *range(2, maps.ndim))) if for_bias else None,
            None,
        )


def _input_gradient(gradient: Tensor, weight: Tensor, geometry: Geometry) -> Tensor:
    down, across = geometry.stride[-2:]
    if down * across > 1:
        spread = gradient.new_zeros(len(gradient), *geometry.size, len(weight)).movedim(-1, 1)
        spread[..., ::down, ::across] = gradient
        gradient = spread
    mirrored = weight.flip(list(range(2, weight.ndim)))
    unstrided = replace(geometry, stride=(1,) * len(geometry.stride))
    return unstrided.stock(gradient, mirrored, None, groups=len(weight))


def _weight_gradient_2d(gradient: Tensor, maps: Tensor, geometry: Geometry) -> Tensor:
    channels = maps.shape[1]
    height, width = geometry.kernel[-2:]
    stride, padding = geometry.stride[-2:], geometry.padding[-2:]
    if width <= WIDEST_QUICK_KERNEL and maps.shape[2] >= height:
        shape = (channels, 1, height, width)
        return conv2d_weight(maps, shape, gradient, stride, padding, groups=channels)

    # The kernel in strips, each against its own cut of maps that carry their padding.
    spare = -width % WIDEST_QUICK_KERNEL
    padded = functional.pad(maps, (padding[1], padding[1] + spare, padding[0], padding[0]))
    shape = (channels, 1, height, WIDEST_QUICK_KERNEL)
    span = maps.shape[3] + WIDEST_QUICK_KERNEL - 1
    strips = [
        conv2d_weight(
            channels_last(padded[..., left : left + span]),
            shape,
            gradient,
            stride,
            groups=channels,
        )
        for left in range(0, width, WIDEST_QUICK_KERNEL)
    ]
    return torch.cat(strips, dim=3)[..., :width]


def _weight_gradient_3d(gradient: Tensor, clips: Tensor, geometry: Geometry) -> Tensor:
    """Treat each time slice of the kernel as a 2D problem, with the frames as its batch."""
    reach = geometry.padding[0]
    if clips[0].numel() >= LARGE_CLIP and geometry.size[0] > reach:
        batches = zip(gradient.transpose(1, 2), clips.transpose(1, 2), strict=True)
    else:
        batches = zip([_frame_batch(gradient, reach)], [_frame_batch(clips, reach)], strict=True)
    parts = []
    for gradients, frames in batches:
        spans = replace(geometry, size=(len(frames), *geometry.size[1:])).spans(0)
        slices = [_weight_gradient_2d(gradients[to], frames[of], geometry) for to, of in spans]
        parts.append(torch.stack(slices, dim=2))
    return torch.stack(parts).sum(0)


def _frame_batch(clips: Tensor, gap: int) -> Tensor:
    """Stack all the clips' frames as one batch, with `gap` blank frames around each clip."""
    blank = clips.new_zeros(gap, *clips.shape[3:], clips.shape[1])
    parts = [blank]
    for clip in clips.movedim(1, -1):
        parts += [clip, blank]
    return torch.cat(parts).movedim(-1, 1)
