"""Replacements for 2D pooling layers that run on the vector kernels where those apply."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from engine.accelerate.channelwise import means
from engine.accelerate.vector import pooling_kernels
from engine.accelerate.vector.maps import channels_last, empty_maps, takes_images


class RoutedMaxPool(nn.MaxPool2d):
    def forward(self, input: Tensor) -> Any:
        if _halves(self, input) and _is_square(self.dilation, 1) and not self.return_indices:
            return _Halving.apply(input, True)
        return super().forward(input)


class RoutedAvgPool(nn.AvgPool2d):
    def forward(self, input: Tensor) -> Tensor:
        if _halves(self, input) and self.divisor_override is None:
            return _Halving.apply(input, False)
        return super().forward(input)


class RoutedGlobalPool(nn.AdaptiveAvgPool2d):
    def forward(self, input: Tensor) -> Tensor:
        if takes_images(input) and _is_square(self.output_size, 1):
            return means(input)
        return super().forward(input)


def _is_square(sides: object, side: int) -> bool:
    return sides in (side, (side, side))


def _halves(layer: nn.MaxPool2d | nn.AvgPool2d, maps: Tensor) -> bool:
    settings = (layer.kernel_size, 2), (layer.stride, 2), (layer.padding, 0)
    is_even = takes_images(maps) and maps.shape[2] % 2 == maps.shape[3] % 2 == 0
    return is_even and all(_is_square(*setting) for setting in settings)


class _Halving(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, maps: Tensor, is_max: bool) -> Tensor:
        images, channels, height, width = maps.shape
        ctx.save_for_backward(maps)
        ctx.is_max = is_max
        ctx.sizes = {"count": maps.numel(), "line": width * channels, "channels": channels}
        output = empty_maps((images, channels, height // 2, width // 2))
        pooling_kernels.pool(is_max, **ctx.sizes, maps=maps, output=output)
        return output

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        [maps] = ctx.saved_tensors
        for_maps = torch.empty_like(maps)
        pooling_kernels.differentiate(
            ctx.is_max, **ctx.sizes, gradient=channels_last(gradient), maps=maps, for_maps=for_maps
        )
        return for_maps, None
