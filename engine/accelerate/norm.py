"""Replacements for batch norm that train on `norm_kernels` where those apply."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

FEWEST_ELEMENTS = 2**19
"""Smaller maps gain little, and a network that has only those never loads the compiler."""


class RoutedNorm(nn.modules.batchnorm._BatchNorm):
    def forward(self, input: Tensor) -> Tensor:
        if not self._suits(input):
            return super().forward(input)
        self._check_input_dim(input)
        self.get_buffer("num_batches_tracked").add_(1)
        return _Norm.apply(input, self.weight, self.bias, self)

    def _suits(self, maps: Tensor) -> bool:
        """Return whether the kernels apply. They check no bounds and use one thread."""
        return (
            self.training
            and self.track_running_stats
            and self.momentum is not None
            and self.bias is not None
            and self.weight.dtype == self.get_buffer("running_mean").dtype == torch.float32
            and maps.is_cpu
            and maps.dtype == torch.bfloat16
            and maps.numel() >= FEWEST_ELEMENTS
            and maps.shape[1] == len(self.weight) < maps.numel()
            and maps.movedim(1, -1).is_contiguous()
            and torch.get_num_threads() == 1
        )


class RoutedNorm2d(RoutedNorm, nn.BatchNorm2d):
    pass


class RoutedNorm3d(RoutedNorm, nn.BatchNorm3d):
    pass


class _Norm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, maps: Tensor, weight: Tensor, bias: Tensor, norm: Any) -> Tensor:
        from engine.accelerate.norm_kernels import normalise

        output = torch.empty_like(maps)
        ctx.statistics = normalise(
            maps=_bits(maps),
            weight=weight.detach().numpy(),
            bias=bias.detach().numpy(),
            running_mean=norm.running_mean.numpy(),
            running_var=norm.running_var.numpy(),
            momentum=float(norm.momentum),
            eps=float(norm.eps),
            output=_bits(output),
        )
        ctx.save_for_backward(maps, weight)
        return output

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        from engine.accelerate.norm_kernels import differentiate

        maps, weight = ctx.saved_tensors
        for_maps = torch.empty_like(maps)
        for_weight, for_bias = torch.empty_like(weight), torch.empty_like(weight)
        mean, precision = ctx.statistics
        differentiate(
            gradient=_bits(gradient),
            maps=_bits(maps),
            weight=weight.detach().numpy(),
            mean=mean,
            precision=precision,
            for_maps=_bits(for_maps),
            for_weight=for_weight.numpy(),
            for_bias=for_bias.numpy(),
        )
        return for_maps, for_weight, for_bias, None


def _bits(maps: Tensor) -> np.ndarray:
    """Return the bf16 bits, flat and channels-last. It copies only if the layout differs."""
    return maps.movedim(1, -1).contiguous().view(-1).view(torch.uint16).numpy()
