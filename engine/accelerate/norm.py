"""Replacements for batch norm that run on the vector kernels where those apply."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from engine.accelerate.vector import norm_kernels
from engine.accelerate.vector.activation_kernels import Activation, identity
from engine.accelerate.vector.maps import are_terms, laid_out_as, takes
from engine.accelerate.vector.rows import MOST_ROWS, period_for


class RoutedNorm(nn.modules.batchnorm._BatchNorm):
    def forward(self, input: Tensor) -> Tensor:
        return self.followed_by(identity, input) if self.suits(input) else super().forward(input)

    def followed_by(self, activation: Activation, maps: Tensor) -> Tensor:
        """Normalise and activate, in one pass, maps that this norm `suits`."""
        self._check_input_dim(maps)
        if self.training and self.num_batches_tracked is not None:
            self.num_batches_tracked.add_(1)
        return _Norm.apply(maps, self.weight, self.bias, self, activation)

    def suits(self, maps: Tensor) -> bool:
        """Return whether the kernels apply. They check no bounds."""
        return (
            takes(maps)
            and (self.training or not torch.is_grad_enabled())
            and self.track_running_stats
            and self.momentum is not None
            and maps.ndim > 2
            and maps.shape[1] < maps.numel()
            and are_terms(
                maps.shape[1], self.weight, self.bias, self.running_mean, self.running_var
            )
            and maps.movedim(1, -1).is_contiguous()
        )


class RoutedNorm2d(RoutedNorm, nn.BatchNorm2d):
    pass


class RoutedNorm3d(RoutedNorm, nn.BatchNorm3d):
    pass


class _Norm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, maps: Tensor, weight: Tensor, bias: Tensor, norm: Any, activation: Activation
    ) -> Tensor:
        count, channels = maps.numel(), maps.shape[1]
        period = period_for(channels)
        shared = {
            "count": count,
            "channels": channels,
            "period": period,
            "pixels": count / channels,
            "memory": weight.new_empty(MOST_ROWS, period),
        }
        norm_kernels.prepare(
            norm.training,
            **shared,
            maps=maps,
            weight=weight,
            bias=bias,
            running_mean=norm.running_mean,
            running_var=norm.running_var,
            momentum=norm.momentum,
            eps=norm.eps,
        )
        output = torch.empty_like(maps)
        norm_kernels.normalise(activation, **shared, maps=maps, output=output)
        ctx.save_for_backward(maps, weight)
        ctx.shared, ctx.activation = shared, activation
        return output

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None, None]:
        maps, weight = ctx.saved_tensors
        for_maps = torch.empty_like(maps)
        for_weight, for_bias = torch.empty_like(weight), torch.empty_like(weight)
        norm_kernels.differentiate(
            ctx.activation,
            **ctx.shared,
            gradient=laid_out_as(maps, gradient),
            maps=maps,
            for_maps=for_maps,
            for_weight=for_weight,
            for_bias=for_bias,
        )
        return for_maps, for_weight, for_bias, None, None
