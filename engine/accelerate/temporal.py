"""Replacements for a temporal network's layers that run on the compiled kernels where they apply.

That is in fp32 on a CPU. Anywhere else each of them is the plain module.
"""

from __future__ import annotations

import copy
from collections import Counter

import torch
from torch import Tensor, nn

from engine.accelerate.temporal_functions import Convolution, Plan, PReLU
from engine.models.tcn import DilatedLayer, Stage

FEWEST_FILTERS = 32
"""Fewer leave most of the product's vectors empty."""


def rewrite_temporal(model: nn.Module) -> list[str]:
    """Make the convolutions over time in `model` quicker. Returns lines for the log.

    Dropout in hsx's own layers then draws other masks than `nn.Dropout` does from the same seed.
    """
    stages = [module for module in model.modules() if type(module) is Stage]
    own = {module for stage in stages for module in stage.modules()}
    reasons: Counter[str] = Counter()
    routed = 0
    for conv in model.modules():
        if not isinstance(conv, nn.Conv1d):
            continue
        if reason := _reason_to_skip(conv, is_own=conv in own):
            reasons[reason] += 1
            continue
        conv.__class__ = RoutedConv1d
        routed += 1
    for stage in stages:
        if type(stage.entry) is RoutedConv1d:
            stage.entry.stays_time_major = True
        for layer in stage.layers:
            _route(layer)

    lines = [f"rewrote {routed} convolutions over time"] if routed else []
    return lines + [f"left {n} convolutions over time plain: {why}" for why, n in reasons.items()]


def _reason_to_skip(conv: nn.Conv1d, *, is_own: bool) -> str | None:
    if type(conv) not in (nn.Conv1d, RoutedConv1d):
        return f"{type(conv).__name__} has code of its own"
    if conv.stride != (1,) or conv.groups != 1:
        return "strided or grouped"
    if conv.padding_mode != "zeros" or isinstance(conv.padding, str):
        return "padding is not a given number of zeros"
    if conv.out_channels < FEWEST_FILTERS and not is_own:
        return "few filters"
    return None


def _route(layer: nn.Module) -> None:
    if (
        type(layer) is DilatedLayer
        and type(layer.dilated) is type(layer.pointwise) is RoutedConv1d
        and type(layer.dropout) is nn.Dropout
        and layer.dropout.p < 1
    ):
        layer.__class__ = RoutedLayer if _takes_time_major(layer) else ContiguousLayer
        if type(layer.act) is nn.PReLU:
            layer.act.__class__ = RoutedPReLU


def _takes_time_major(layer: DilatedLayer) -> bool:
    """Try a copy of the activation. The usual cause of failure is a call of `view`."""
    try:
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            copy.deepcopy(layer.act).cpu()(torch.ones(2, 8, layer.dilated.out_channels).mT)
    except Exception:
        return False
    return True


def _is_cpu_fp32(input: Tensor, weight: Tensor) -> bool:
    return (
        input.is_cpu
        and input.dtype == weight.dtype == torch.float32
        and input.ndim == 3
        and not torch.is_autocast_enabled("cpu")
    )


class RoutedConv1d(nn.Conv1d):
    stays_time_major = False
    """Otherwise the result is contiguous, as the plain module's is."""

    def forward(self, input: Tensor) -> Tensor:
        # On a batch or on several threads, oneDNN repays a change of layout and the kernels don't.
        pays = self.stays_time_major or (len(input) == 1 and torch.get_num_threads() == 1)
        if not (pays and self.suits(input)):
            return super().forward(input)
        result = self.convolve(input, self._output_frames(input))
        return result if self.stays_time_major else result.contiguous()

    def suits(self, input: Tensor) -> bool:
        """Return whether the kernels apply. They check no bounds."""
        weight = self.weight
        return (
            _is_cpu_fp32(input, weight)
            and input.shape[1] == weight.shape[1]
            and self._output_frames(input) > 0
        )

    def convolve(
        self, input: Tensor, frames: int, residual: Tensor | None = None, rate: float = 0.0
    ) -> Tensor:
        """Return the result's first `frames`, or with a `residual`, that plus their dropout."""
        seed = int(torch.randint(2**62, ())) if rate else 0
        plan = Plan(self.dilation[0], int(self.padding[0]), frames, rate, seed)
        return Convolution.apply(input, self.weight, self.bias, residual, plan)

    def _output_frames(self, input: Tensor) -> int:
        reach = self.dilation[0] * (self.kernel_size[0] - 1)
        return input.shape[2] + 2 * int(self.padding[0]) - reach


class RoutedLayer(DilatedLayer):
    """It stays time-major throughout. Of its modules it calls only the activation."""

    dilated: RoutedConv1d
    pointwise: RoutedConv1d

    def forward(self, features: Tensor) -> Tensor:
        dilated, pointwise, dropout = self.dilated, self.pointwise, self.dropout
        if not dilated.suits(features):
            return super().forward(features)
        frames = features.shape[2]
        activated = self._activate(dilated.convolve(features, frames))
        if activated.shape != features.shape or activated.dtype != features.dtype:
            return features + dropout(pointwise(activated))
        return pointwise.convolve(activated, frames, features, dropout.p * dropout.training)

    def _activate(self, mixed: Tensor) -> Tensor:
        return self.act(mixed)


class ContiguousLayer(RoutedLayer):
    """For an activation that needs contiguous input."""

    def _activate(self, mixed: Tensor) -> Tensor:
        return self.act(mixed.contiguous())


class RoutedPReLU(nn.PReLU):
    """PyTorch's backward pass uses no vector instructions, and adds a third to the whole step."""

    def forward(self, input: Tensor) -> Tensor:
        if not _is_cpu_fp32(input, self.weight):
            return super().forward(input)
        return PReLU.apply(input, self.weight)
