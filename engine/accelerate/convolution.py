"""Replacements for `nn.Conv2d` and `nn.Conv3d` that pick the quickest kernel for each input."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, cast

import torch
from torch import Tensor, nn

from engine.accelerate import depthwise, direct, gpu_depthwise, matrix, tapwise
from engine.accelerate.geometry import Geometry, Sizes
from engine.base.errors import BadInput

_geometry = lru_cache(maxsize=1024)(Geometry)
"""Geometries are cached, so that their properties are not computed again at every step."""


class RoutedConv(nn.modules.conv._ConvNd):
    """A rewritten convolution. A stock one becomes this by changing class, so hooks survive."""

    trimmed_for: Sizes | None = None
    """The size of input for which `weight` holds only the live taps."""
    first_weight: Tensor
    idle_scale: nn.Parameter

    def geometry(self, size: Sizes) -> Geometry:
        return _geometry(tuple(size), self.kernel_size, self.stride, cast(Sizes, self.padding))

    def trim(self, size: Sizes) -> None:
        """Take the taps that only meet padding, on input of this size, out of the optimiser.

        They get no gradient, so all that moves them is weight decay, which scales them alike. One
        parameter that starts at 1 and gets no gradient either goes through that same scaling.
        """
        weight, trains = self.weight.detach(), self.weight.requires_grad
        live = weight[:, :, *self.geometry(size).live_taps]
        self.register_buffer("first_weight", weight, persistent=False)
        self.weight = nn.Parameter(live.clone(), trains)
        self.idle_scale = nn.Parameter(weight.new_ones(()), trains)
        self.trimmed_for = size

    def stock_weight(self) -> Tensor:
        if self.trimmed_for is None:
            return self.weight
        weight = self.first_weight * self.idle_scale.detach()
        weight[:, :, *self.geometry(self.trimmed_for).live_taps] = self.weight
        return weight

    def forward(self, input: Tensor) -> Tensor:
        geometry = self.geometry(input.shape[2:])
        if geometry.size == self.trimmed_for:
            weight = _WithZeroGradient.apply(self.weight, self.idle_scale)
            return convolve(input, weight, self.bias, geometry.trimmed, self.groups)
        if self.trimmed_for is not None and self.training and torch.is_grad_enabled():
            raise BadInput(
                f"a convolution set up for {self.trimmed_for} maps got {geometry.size} in "
                "training; a network whose map sizes vary needs train.rewrites = false"
            )
        return convolve(input, self.stock_weight(), self.bias, geometry, self.groups)


class RoutedConv2d(RoutedConv, nn.Conv2d):
    pass


class RoutedConv3d(RoutedConv, nn.Conv3d):
    pass


class GuardedConv2d(nn.Conv2d):
    """A plain convolution, but for the one shape that `Geometry.stock` has to pad by hand."""

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        sizes = tuple(input.shape[-2:]), tuple(weight.shape[2:]), self.stride, self.padding
        return _geometry(*sizes).stock(input, weight, bias, self.groups)


class _WithZeroGradient(torch.autograd.Function):
    """Gives `scale` a gradient of zero, since optimisers skip a parameter that has none."""

    @staticmethod
    def forward(ctx: Any, weight: Tensor, scale: Tensor) -> Tensor:
        ctx.zero = torch.zeros_like(scale)
        return weight.view_as(weight)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        return gradient, ctx.zero


def convolve(
    maps: Tensor, weight: Tensor, bias: Tensor | None, geometry: Geometry, groups: int
) -> Tensor:
    result = _by_quickest_route(maps, weight, bias, geometry, groups)
    # The routes answer channels-last, which PyTorch does only if an operand is laid out so.
    if maps.stride(1) > 1 and weight.is_contiguous():
        return result.contiguous()
    if result.ndim == 5:  # For a single fp32 clip PyTorch has a kernel that ignores the layout.
        return result.contiguous(memory_format=torch.channels_last_3d)
    return result


def _by_quickest_route(
    maps: Tensor, weight: Tensor, bias: Tensor | None, geometry: Geometry, groups: int
) -> Tensor:
    if maps.is_cpu or maps.is_cuda:
        maps = _autocast(maps)
        if torch.is_autocast_enabled("cpu") and direct.suits(maps, weight, bias, geometry, groups):
            return direct.convolve(maps, weight, bias, geometry)
        weight = _autocast(weight)
    if groups == len(weight) == maps.shape[1] and depthwise.suits(geometry):
        if maps.is_cpu:
            return depthwise.convolve(maps, weight, bias, geometry)
        if maps.is_cuda and gpu_depthwise.suits(maps, weight, bias):
            return gpu_depthwise.convolve(maps, weight, geometry)
    if groups == 1 and maps.is_cpu:
        for route in (matrix, tapwise):
            if route.suits(maps, weight, geometry):
                return route.convolve(maps, weight, bias, geometry)
    return geometry.stock(maps, weight, bias, groups)


def _autocast(operand: Tensor) -> Tensor:
    """Cast as autocast does for a stock convolution, since some backward passes run outside it."""
    device = operand.device.type
    if torch.is_autocast_enabled(device) and operand.dtype != torch.float64:
        return operand.to(torch.get_autocast_dtype(device))
    return operand
