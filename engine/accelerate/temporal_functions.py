"""`temporal_kernels` as autograd functions, on (N, C, T) tensors that lie time-major.

They have no second derivatives: `Tensor.numpy` raises if a backward pass is itself recorded.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from types import ModuleType
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor


class Taps(NamedTuple):
    """Where a convolution reads, and whether it may round what it reads to bf16."""

    dilation: int
    padding: int
    bf16: bool


class Convolution(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None, taps: Taps, frames: int
    ) -> Tensor:
        ctx.taps = taps
        ctx.save_for_backward(inputs, weight)
        return _as_sequence(_convolve(_time_major(inputs), weight, bias, taps, frames))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = ctx.saved_tensors
        gradients = _gradients(
            _time_major(gradient), inputs, weight, ctx.taps, ctx.needs_input_grad
        )
        return *gradients, None, None


class Link(torch.autograd.Function):
    """All that a stage does from one activation to the next, so that a layer costs one call.

    It returns `features = residual + dropout(pointwise(inputs))`, and their next convolution.
    """

    @staticmethod
    def forward(
        ctx: Any,
        inputs: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        next_weight: Tensor,
        next_bias: Tensor | None,
        residual: Tensor | None,
        next_taps: Taps,
        seed: int,
        rate: float,
    ) -> tuple[Tensor, Tensor]:
        frames, taps = inputs.shape[2], Taps(1, 0, next_taps.bf16)
        summed = _convolve(_time_major(inputs), weight, bias, taps, frames)
        if residual is not None:
            _kernels().drop_and_add(summed, _time_major(residual), seed, rate)
        features = _as_sequence(summed)
        ctx.settings = taps, next_taps, seed, rate
        ctx.save_for_backward(inputs, weight, features, next_weight)
        return features, _as_sequence(_convolve(summed, next_weight, next_bias, next_taps, frames))

    @staticmethod
    def backward(ctx: Any, for_features: Tensor, for_next: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight, features, next_weight = ctx.saved_tensors
        (taps, next_taps, seed, rate), needs = ctx.settings, ctx.needs_input_grad
        through_next, *for_next_parameters = _gradients(
            _time_major(for_next), features, next_weight, next_taps, (True, *needs[3:5])
        )
        for_sum = cast(Tensor, through_next).add_(for_features)
        for_branch = _time_major(for_sum)
        if rate:
            for_branch = _kernels().dropped(for_branch, seed, rate)
        gradients = _gradients(for_branch, inputs, weight, taps, needs)
        return *gradients, *for_next_parameters, for_sum if needs[5] else None, None, None, None


class PReLUFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, slopes: Tensor) -> Tensor:
        ctx.save_for_backward(inputs, slopes)
        return torch.prelu(inputs, slopes)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        inputs, slopes = ctx.saved_tensors
        by_channel = np.full(inputs.shape[1], slopes.numpy())
        for_inputs, for_slopes = _kernels().prelu_gradients(
            _time_major(gradient), _time_major(inputs), by_channel
        )
        return _as_sequence(for_inputs), torch.from_numpy(for_slopes).sum_to_size(slopes.shape)


def _convolve(
    inputs: np.ndarray, weight: Tensor, bias: Tensor | None, taps: Taps, frames: int
) -> np.ndarray:
    biases = np.zeros(len(weight), np.float32) if bias is None else bias.numpy()
    return _kernels().convolve(inputs, weight.numpy(), biases, *taps, frames)


def _gradients(
    incoming: np.ndarray, inputs: Tensor, weight: Tensor, taps: Taps, needs: Sequence[bool]
) -> tuple[Tensor | None, Tensor | None, Tensor | None]:
    """Return the gradients of a convolution's inputs, weight and bias, each if `needs` asks."""
    kernels = _kernels()
    for_inputs = for_weight = for_bias = None
    if needs[0]:
        for_inputs = _as_sequence(
            kernels.input_gradient(incoming, weight.numpy(), *taps, inputs.shape[2])
        )
    if needs[1]:
        for_weight = torch.from_numpy(
            kernels.weight_gradient(incoming, _time_major(inputs), *taps, weight.shape[2])
        )
    if needs[2]:
        for_bias = torch.from_numpy(kernels.channel_sums(incoming))
    return for_inputs, for_weight, for_bias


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
