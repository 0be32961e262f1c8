"""2D convolutions on hsx's own vector kernels: depthwise ones, and dense ones with few weights.

They read the fp32 weights as they lie, so nothing is cast or reordered by PyTorch.
"""

from __future__ import annotations

from math import prod
from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from engine.accelerate import matrix
from engine.accelerate.depthwise import suits as is_centred
from engine.accelerate.geometry import Geometry
from engine.accelerate.vector import dense, depthwise
from engine.accelerate.vector.maps import are_terms, channels_last, empty_maps, takes

MOST_WEIGHTS = 2**17
"""Counted as if there were no groups. With more, oneDNN is as quick."""
FEWEST_FOR_MATRIX = 2**15
"""With so many weights, a matrix product is quicker on the small maps that it suits."""
MOST_GROUPS = 4
LARGEST_IMAGE = 2**18
"""In values. A larger one, or its gradient, would not stay in the second-level cache."""
LARGEST_DEPTHWISE_KERNEL = 11


def suits(
    maps: Tensor, weight: Tensor, bias: Tensor | None, geometry: Geometry, groups: int
) -> bool:
    """Return whether the kernels are quicker, and safe: they check no bounds."""
    if not (maps.ndim == 4 and takes(maps) and _is_dense_fp32(weight)):
        return False
    filters, channels = len(weight), maps.shape[1]
    if bias is not None and not are_terms(filters, bias):
        return False
    if weight.shape[1:] != (channels / groups, *geometry.kernel) or min(geometry.output) < 1:
        return False
    if max(channels * prod(geometry.size), filters * prod(geometry.output)) > LARGEST_IMAGE:
        return False
    if _kernels(maps, weight) is depthwise:
        return is_centred(geometry) and max(geometry.kernel) <= LARGEST_DEPTHWISE_KERNEL
    if groups == 1 and weight.numel() >= FEWEST_FOR_MATRIX and matrix.suits(maps, weight, geometry):
        return False
    has_few_groups = groups <= MOST_GROUPS and filters % groups == 0
    return has_few_groups and weight.numel() * groups <= MOST_WEIGHTS


def convolve(maps: Tensor, weight: Tensor, bias: Tensor | None, geometry: Geometry) -> Tensor:
    return _Direct.apply(channels_last(maps), weight, bias, geometry)


class _Direct(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, maps: Tensor, weight: Tensor, bias: Tensor | None, geometry: Geometry
    ) -> Tensor:
        ctx.save_for_backward(maps, weight)
        ctx.geometry = geometry
        output = empty_maps((len(maps), len(weight), *geometry.output))
        _kernels(maps, weight).forward(maps, weight, bias, geometry, output)
        return output

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        maps, weight = ctx.saved_tensors
        kernels, gradient = _kernels(maps, weight), channels_last(gradient)
        wants_maps, wants_weight, wants_bias, _ = ctx.needs_input_grad
        for_maps = for_weight = for_bias = None
        if wants_weight or wants_bias:
            for_weight, for_bias = kernels.weight_gradients(
                gradient, maps, weight, ctx.geometry, wants_bias
            )
        if wants_maps:
            for_maps = empty_maps(maps.shape)
            kernels.input_gradient(gradient, weight, ctx.geometry, for_maps)
        return for_maps, for_weight, for_bias, None


def _kernels(maps: Tensor, weight: Tensor) -> ModuleType:
    return depthwise if weight.shape[:2] == (maps.shape[1], 1) else dense


def _is_dense_fp32(weight: Tensor) -> bool:
    is_dense = weight.is_contiguous(memory_format=torch.channels_last) or weight.is_contiguous()
    return is_dense and weight.is_cpu and weight.dtype == torch.float32
