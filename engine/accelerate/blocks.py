"""Replacements for the parts of the search's blocks that are slow on few channels."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from engine.accelerate.channelwise import affine, means, moments
from engine.accelerate.convolution import convolve
from engine.accelerate.geometry import Geometry
from engine.accelerate.vector import pixel_kernels
from engine.accelerate.vector.maps import are_terms, channels_last, takes_images
from engine.models import wiring


class RoutedHardExcitation(wiring.HardSqueezeExcitation):
    def forward(self, x: Tensor) -> Tensor:
        return affine(x, self.gate(means(x)).flatten(1)) if takes_images(x) else super().forward(x)


class RoutedExcitation(wiring.SqueezeExcitation):
    def forward(self, x: Tensor) -> Tensor:
        if not takes_images(x):
            return super().forward(x)
        return affine(x, self.scores(means(x)).sigmoid().flatten(1))


class RoutedReconstruction(wiring.ChannelReconstruction):
    def weigh(self, x: Tensor) -> Tensor:
        return affine(x, means(x).sigmoid().flatten(1)) if takes_images(x) else super().weigh(x)


class RoutedLayerScale(wiring.LayerScale):
    def forward(self, x: Tensor) -> Tensor:
        return affine(x, self.weight) if takes_images(x) else super().forward(x)


class RoutedGraphAverage(wiring.GraphAverage):
    """Sums the neighbours by a depthwise convolution. The degrees undo a mean's divisor anyway."""

    def forward(self, x: Tensor) -> Tensor:
        if not (takes_images(x) and torch.is_autocast_enabled("cpu")):
            return super().forward(x)
        channels, side = x.shape[1], 2 * self.radius + 1
        ones = x.new_ones(channels, 1, side, side, dtype=torch.float32)
        geometry = Geometry(tuple(x.shape[2:]), (side, side), (1, 1), (self.radius, self.radius))
        scale = convolve(torch.ones_like(x[:1]), ones, None, geometry, channels).rsqrt()
        return convolve(x * scale, ones, None, geometry, channels) * scale


class RoutedGroupNorm(nn.GroupNorm):
    def forward(self, input: Tensor) -> Tensor:
        if not (takes_images(input) and are_terms(input.shape[1], self.weight, self.bias)):
            return super().forward(input)
        grouped = (self.num_groups, -1)
        mean, square = (x.unflatten(1, grouped).mean(2, keepdim=True) for x in moments(input))
        precision = ((square - mean * mean).clamp(min=0) + self.eps).rsqrt()
        scale = self.weight.view(grouped) * precision
        return affine(input, scale.flatten(1), (self.bias.view(grouped) - mean * scale).flatten(1))


class RoutedLayerNorm(wiring.LayerNorm2d):
    def forward(self, x: Tensor) -> Tensor:
        is_narrow = takes_images(x) and x.shape[1] <= pixel_kernels.MOST_CHANNELS
        if not (is_narrow and are_terms(x.shape[1], self.weight, self.bias)):
            return super().forward(x)
        return _LayerNorm.apply(x, self.weight, self.bias, self.eps)


class _LayerNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, maps: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
        ctx.save_for_backward(maps, weight)
        ctx.shared = {"count": maps.numel(), "eps": eps}
        output = torch.empty_like(maps)
        pixel_kernels.normalise(
            len(weight), **ctx.shared, maps=maps, weight=weight, bias=bias, output=output
        )
        return output

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        maps, weight = ctx.saved_tensors
        for_maps = torch.empty_like(maps)
        for_weight, for_bias = torch.empty_like(weight), torch.empty_like(weight)
        pixel_kernels.differentiate(
            len(weight),
            **ctx.shared,
            gradient=channels_last(gradient),
            maps=maps,
            weight=weight,
            for_maps=for_maps,
            for_weight=for_weight,
            for_bias=for_bias,
        )
        return for_maps, for_weight, for_bias, None
