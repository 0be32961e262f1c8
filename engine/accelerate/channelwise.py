"""Means and affine maps of each channel of each image, for maps that `takes_images` accepts.

PyTorch broadcasts over few channels one pixel at a time, and gives a mean's gradient
channels-first, which is slow to add to the others.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from engine.accelerate.vector import channel_kernels
from engine.accelerate.vector.maps import channels_last, empty_maps
from engine.accelerate.vector.rows import MOST_ROWS, period_for


def moments(maps: Tensor) -> tuple[Tensor, Tensor]:
    """Return the mean and the mean square, in fp32, each as (image, channel)."""
    return _Moments.apply(maps)


def means(maps: Tensor) -> Tensor:
    """Compute `maps.mean((2, 3), keepdim=True)`."""
    return moments(maps)[0].to(maps.dtype)[..., None, None]


def affine(maps: Tensor, scale: Tensor, shift: Tensor | None = None) -> Tensor:
    """Compute `maps * scale + shift`, for terms that broadcast to (image, channel)."""
    scale = scale.float().expand(maps.shape[:2])
    shift = torch.zeros_like(scale) if shift is None else shift.float().expand_as(scale)
    return _Affine.apply(maps, scale, shift)


class _Moments(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, maps: Tensor) -> tuple[Tensor, Tensor]:
        ctx.save_for_backward(maps)
        ctx.set_materialize_grads(False)
        ctx.shape, ctx.pixels = maps.shape, maps.shape[2] * maps.shape[3]
        sums, squares = _add_up(maps, maps)
        return sums / ctx.pixels, squares / ctx.pixels

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, for_mean: Tensor, for_square: Tensor | None) -> Tensor:
        if for_square is None:  # As after PyTorch's own mean, the maps may have changed in place.
            maps, for_square = empty_maps(ctx.shape).zero_(), torch.zeros_like(for_mean)
        else:
            [maps] = ctx.saved_tensors
        return _transform(maps, for_square * (2 / ctx.pixels), for_mean / ctx.pixels)


class _Affine(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, maps: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        ctx.save_for_backward(maps, scale)
        return _transform(maps, scale, shift)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        maps, scale = ctx.saved_tensors
        gradient = channels_last(gradient)
        for_shift, for_scale = _add_up(gradient, maps)
        return _transform(gradient, scale, torch.zeros_like(scale)), for_scale, for_shift


def _add_up(maps: Tensor, others: Tensor) -> tuple[Tensor, Tensor]:
    sums, products = maps.new_empty(2, *maps.shape[:2], dtype=torch.float32)
    channel_kernels.add_up(**_sizes(maps), maps=maps, others=others, sums=sums, products=products)
    return sums, products


def _transform(maps: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    output = torch.empty_like(maps)
    channel_kernels.transform(
        **_sizes(maps),
        maps=maps,
        scales=scale.contiguous(),
        shifts=shift.contiguous(),
        output=output,
    )
    return output


def _sizes(maps: Tensor) -> dict[str, Any]:
    images, channels = maps.shape[:2]
    period = period_for(channels)
    return {
        "images": images,
        "size": maps.numel() // images,
        "channels": channels,
        "period": period,
        "memory": maps.new_empty(MOST_ROWS, period, dtype=torch.float32),
    }
