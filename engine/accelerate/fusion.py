"""A replacement for `nn.Sequential` that computes a batch norm and its activation in one pass."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from engine.accelerate.norm import RoutedNorm
from engine.accelerate.vector import activation_kernels
from engine.accelerate.vector.activation_kernels import Activation, activation_of
from engine.accelerate.vector.maps import laid_out_as, takes


class FusedSequential(nn.Sequential):
    """It looks at its layers in each pass, so one that is swapped or hooked later still runs."""

    def forward(self, input: Any) -> Any:
        layers = list(self)[::-1]
        while layers:
            layer = layers.pop()
            if not (isinstance(input, Tensor) and takes(input) and _may_skip(layer)):
                input = layer(input)
            elif (
                isinstance(layer, RoutedNorm)
                and layers
                and (activation := activation_of(layers[-1]))
                and _may_skip(layers[-1])
                and layer.suits(input)
            ):
                layers.pop()
                input = layer.followed_by(activation, input)
            elif (activation := activation_of(layer)) and _suits_alone(layer, input):
                input = _Activation.apply(input, activation)
            else:
                input = layer(input)
        return input


def has_activation(sequence: nn.Module) -> bool:
    return any(map(activation_of, sequence.children()))


def _may_skip(layer: nn.Module) -> bool:
    """Return whether nothing would notice if `layer` were not called. Swaps may watch functions."""
    return not (
        layer._forward_hooks
        or layer._forward_pre_hooks
        or layer._backward_hooks
        or layer._backward_pre_hooks
        or "forward" in vars(layer)
        or nn.modules.module._has_any_global_hook()
        or torch._C._is_torch_function_mode_enabled()
    )


def _suits_alone(layer: nn.Module, maps: Tensor) -> bool:
    is_dense = maps.is_contiguous(memory_format=torch.channels_last) or maps.is_contiguous()
    return is_dense and not getattr(layer, "inplace", False)


class _Activation(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, maps: Tensor, activation: Activation) -> Tensor:
        ctx.activation = activation
        output = torch.empty_like(maps)
        activation_kernels.activate(activation, maps=maps, count=maps.numel(), output=output)
        # As with PyTorch's own ReLU, later code may change the input in place.
        ctx.save_for_backward(output if activation is activation_kernels.relu else maps)
        return output

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        [maps] = ctx.saved_tensors
        for_maps = torch.empty_like(maps)
        activation_kernels.differentiate(
            ctx.activation,
            gradient=laid_out_as(maps, gradient),
            maps=maps,
            count=maps.numel(),
            for_maps=for_maps,
        )
        return for_maps, None
