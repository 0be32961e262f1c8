"""Replacements for a temporal network's layers that run on `temporal_kernels` where those apply."""

from __future__ import annotations

from functools import cache
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from engine.models.tcn import DilatedLayer, Stage


def rewrite_temporal(model: nn.Module) -> list[str]:
    """Make the convolutions over time in `model` quicker in fp32 on a CPU. Returns log lines.

    Dropout in hsx's own layers then draws other masks than `nn.Dropout` would from the same seed.
    """
    routed = plain = 0
    for module in model.modules():
        if type(module) is DilatedLayer:
            module.__class__ = RoutedLayer
        elif isinstance(module, nn.Conv1d) and _is_ordinary(module):
            module.__class__ = RoutedConv1d
            routed += 1
        elif isinstance(module, nn.Conv1d):
            plain += 1
    for stage in model.modules():
        if type(stage) is Stage and type(stage.entry) is RoutedConv1d:
            stage.entry.stays_time_major = True
    lines = [f"rewrote {routed} convolutions over time"] if routed else []
    if plain:
        why = "strided, grouped, not padded with a given number of zeros, or with code of its own"
        lines.append(f"left {plain} convolutions over time plain: {why}")
    return lines


def _is_ordinary(conv: nn.Conv1d) -> bool:
    return (
        type(conv) in (nn.Conv1d, RoutedConv1d)
        and conv.stride == (1,)
        and conv.groups == 1
        and conv.padding_mode == "zeros"
        and not isinstance(conv.padding, str)
    )


class RoutedConv1d(nn.Conv1d):
    stays_time_major = False
    """Otherwise the result is made contiguous, as code that calls `view` on it expects."""

    def forward(self, input: Tensor) -> Tensor:
        if not self.suits(input):
            return super().forward(input)
        result = self.convolve(input, self.output_frames(input))
        return result if self.stays_time_major else result.contiguous()

    def output_frames(self, input: Tensor) -> int:
        reach = self.dilation[0] * (self.kernel_size[0] - 1)
        return input.shape[2] + 2 * int(self.padding[0]) - reach

    def suits(self, input: Tensor) -> bool:
        """Return whether the kernels apply. They check no bounds and use one thread."""
        weight = self.weight
        return (
            input.is_cpu
            and input.dtype == weight.dtype == torch.float32
            and input.ndim == 3
            and input.shape[1] == weight.shape[1]
            and self.output_frames(input) > 0
            and not torch.is_autocast_enabled("cpu")
        )

    def convolve(
        self, input: Tensor, frames: int, residual: Tensor | None = None, rate: float = 0.0
    ) -> Tensor:
        """Return the first `frames` of the result, or given `residual`, that plus their dropout."""
        seed = int(torch.randint(2**62, ())) if rate else 0
        plan = _Plan(self.dilation[0], int(self.padding[0]), frames, rate, seed)
        return _Convolution.apply(input, self.weight, self.bias, residual, plan)


class RoutedLayer(DilatedLayer):
    dilated: RoutedConv1d
    pointwise: RoutedConv1d

    def forward(self, features: Tensor) -> Tensor:
        dilated, pointwise, dropout = self.dilated, self.pointwise, self.dropout
        if not dilated.suits(features):
            return super().forward(features)
        frames = features.shape[2]
        activated = self.act(dilated.convolve(features, frames))
        rate = dropout.p if dropout.training else 0.0
        return pointwise.convolve(activated, frames, features, rate)


class _Plan(NamedTuple):
    dilation: int
    padding: int
    frames: int
    rate: float
    seed: int


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        inputs: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        residual: Tensor | None,
        plan: _Plan,
    ) -> Tensor:
        kernels = _kernels()
        ctx.plan = plan
        ctx.save_for_backward(inputs, weight)
        biases = np.zeros(len(weight), np.float32) if bias is None else bias.numpy()
        outputs = kernels.convolve(
            _time_major(inputs), weight.numpy(), biases, plan.dilation, plan.padding, plan.frames
        )
        if residual is not None:
            kernels.drop_and_add(outputs, _time_major(residual), plan.seed, plan.rate)
        return _as_sequence(outputs)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        kernels, plan = _kernels(), ctx.plan
        inputs, weight = ctx.saved_tensors
        needs_inputs, needs_weight, needs_bias, needs_residual, _ = ctx.needs_input_grad
        for_inputs = for_weight = for_bias = None
        incoming = _time_major(gradient)
        if plan.rate:
            incoming = kernels.dropped(incoming, plan.seed, plan.rate)
        if needs_bias:
            for_bias = torch.from_numpy(kernels.bias_gradient(incoming))
        if needs_weight:
            for_weight = torch.from_numpy(
                kernels.weight_gradient(
                    incoming, _time_major(inputs), plan.dilation, plan.padding, weight.shape[2]
                )
            )
        if needs_inputs:
            for_inputs = _as_sequence(
                kernels.input_gradient(
                    incoming, weight.numpy(), plan.dilation, plan.padding, inputs.shape[2]
                )
            )
        return for_inputs, for_weight, for_bias, gradient if needs_residual else None, None


@cache
def _kernels() -> ModuleType:
    """Load the compiler only for a network that needs it."""
    from engine.accelerate import temporal_kernels

    return temporal_kernels


def _time_major(sequence: Tensor) -> np.ndarray:
    """Return (N, C, T) as a contiguous (N, T, C). It copies only if the layout differs."""
    frames = sequence.numpy().swapaxes(1, 2)
    return frames if frames.flags.c_contiguous else sequence.mT.contiguous().numpy()


def _as_sequence(frames: np.ndarray) -> Tensor:
    return torch.from_numpy(frames.swapaxes(1, 2))
