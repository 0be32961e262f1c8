"""`temporal_kernels` as autograd functions, on (N, C, T) tensors that lie time-major."""

from __future__ import annotations

from functools import cache
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable


class Plan(NamedTuple):
    dilation: int
    padding: int
    frames: int
    """How many output frames to compute, from the first."""
    rate: float
    """Of dropout, which applies only together with a residual."""
    seed: int


class Convolution(torch.autograd.Function):
    """A convolution over time, or given a residual, `residual + dropout(convolution)`."""

    @staticmethod
    def forward(
        ctx: Any,
        inputs: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        residual: Tensor | None,
        plan: Plan,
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
            for_bias = torch.from_numpy(kernels.channel_sums(incoming))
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


class PReLU(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, slopes: Tensor) -> Tensor:
        ctx.save_for_backward(inputs, slopes)
        return torch.prelu(inputs, slopes)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        inputs, slopes = ctx.saved_tensors
        by_channel = np.full(inputs.shape[1], slopes.numpy())
        for_inputs, for_slopes = _kernels().prelu_gradients(
            _time_major(gradient), _time_major(inputs), by_channel
        )
        return _as_sequence(for_inputs), torch.from_numpy(for_slopes).sum_to_size(slopes.shape)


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
