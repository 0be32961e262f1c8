"""Replacements for a temporal network's modules that run on the compiled kernels where they apply.

That is to fp32 tensors on a CPU. Anywhere else each of them is the plain module.
"""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Iterable
from typing import cast

import torch
from torch import Tensor, nn

from engine.accelerate.temporal_functions import Convolution, Link, PReLUFunction, Taps
from engine.base.errors import BadInput
from engine.models.tcn import DilatedLayer, Stage

FEWEST_FILTERS = 64
"""With fewer, the product does not repay the changes of layout around a lone convolution."""


def rewrite_temporal(model: nn.Module) -> list[str]:
    """Make the convolutions over time in `model` quicker. Returns lines for the log.

    Dropout in hsx's own stages then draws other masks than `nn.Dropout` does from the same seed.
    """
    reasons: Counter[str] = Counter()
    routed: set[nn.Module] = set()
    for module in model.modules():
        if type(module) is Stage and _is_as_built(module):
            _route(module)
            routed.update(_convolutions(module))
        if not isinstance(module, nn.Conv1d) or module in routed:
            continue
        if reason := _reason_to_skip(module):
            reasons[reason] += 1
        else:
            module.__class__ = RoutedConv1d
            routed.add(module)

    lines = [f"rewrote {len(routed)} convolutions over time"] if routed else []
    return lines + [f"left {n} convolutions over time plain: {why}" for why, n in reasons.items()]


def _reason_to_skip(conv: nn.Conv1d) -> str | None:
    if type(conv) is not nn.Conv1d:
        return f"{type(conv).__name__} has code of its own"
    if conv.stride != (1,) or conv.groups != 1:
        return "strided or grouped"
    if conv.padding_mode != "zeros" or isinstance(conv.padding, str):
        return "padding is not a given number of zeros"
    if conv.out_channels < FEWEST_FILTERS:
        return "few filters"
    return None


def _layers(stage: Stage) -> list[DilatedLayer]:
    return list(cast(Iterable[DilatedLayer], stage.layers))


def _convolutions(stage: Stage) -> list[nn.Conv1d]:
    inner = [conv for layer in _layers(stage) for conv in (layer.dilated, layer.pointwise)]
    return [stage.entry, *inner, stage.classifier]


def _is_as_built(stage: Stage) -> bool:
    """Return whether the stage differs from a new one only in its activations and its values."""
    layers = _layers(stage)
    if not layers or any(type(layer) is not DilatedLayer for layer in layers):
        return False
    convolutions = _convolutions(stage)
    if any(type(conv) is not nn.Conv1d or conv._forward_pre_hooks for conv in convolutions):
        return False
    ends = stage.entry.in_channels, stage.classifier.out_channels
    causal = layers[0].dilated.padding == (2,)
    with torch.device("meta"):
        new = Stage(*ends, len(layers), stage.entry.out_channels, 0, causal)
    return repr(convolutions) == repr(_convolutions(new)) and all(
        type(layer.dropout) is nn.Dropout and layer.dropout.p < 1 for layer in layers
    )


def _route(stage: Stage) -> None:
    stage.__class__ = RoutedStage
    layers = _layers(stage)
    cast(RoutedStage, stage).needs_contiguous = [not _takes_time_major(each) for each in layers]
    for layer in layers:
        if type(layer.act) is nn.PReLU:
            layer.act.__class__ = PReLU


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


def _taps(conv: nn.Conv1d, bf16: bool) -> Taps:
    return Taps(conv.dilation[0], int(conv.padding[0]), bf16)


def _suits(conv: nn.Conv1d, input: Tensor) -> bool:
    """Return whether the kernels apply. They check no bounds."""
    weight = conv.weight
    return _is_cpu_fp32(input, weight) and input.shape[1] == weight.shape[1] and input.numel() > 0


class RoutedStage(Stage):
    """It stays time-major from its input to its logits, and calls only its activations.

    Under bf16 autocast only the operands of products are rounded, and every result stays fp32.
    """

    needs_contiguous: list[bool]
    """For each layer, whether its activation fails on time-major input."""

    def forward(self, inputs: Tensor) -> Tensor:
        bf16 = (
            torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu") == torch.bfloat16
        )
        with torch.autocast("cpu", enabled=False):
            if _suits(self.entry, inputs):
                return self._on_kernels(inputs, bf16)
        return super().forward(inputs)

    def _on_kernels(self, inputs: Tensor, bf16: bool) -> Tensor:
        layers = _layers(self)
        readers = [*(layer.dilated for layer in layers), self.classifier]
        rates = [float(layer.dropout.p * layer.dropout.training) for layer in layers]
        seeds = torch.randint(2**62, (len(rates),)).tolist() if any(rates) else [0] * len(rates)
        features, mixed = _link(inputs, self.entry, readers[0], bf16)
        for depth, layer in enumerate(layers):
            activated = layer.act(mixed.contiguous() if self.needs_contiguous[depth] else mixed)
            if activated.shape != mixed.shape or activated.dtype != mixed.dtype:
                raise BadInput(
                    f"the activation {type(layer.act).__name__} must return a tensor of its "
                    "input's shape and type"
                )
            features, mixed = _link(
                activated,
                layer.pointwise,
                readers[depth + 1],
                bf16,
                features,
                seeds[depth],
                rates[depth],
            )
        return mixed.contiguous()


def _link(
    inputs: Tensor,
    pointwise: nn.Conv1d,
    reader: nn.Conv1d,
    bf16: bool,
    residual: Tensor | None = None,
    seed: int = 0,
    rate: float = 0.0,
) -> tuple[Tensor, Tensor]:
    parameters = pointwise.weight, pointwise.bias, reader.weight, reader.bias
    return Link.apply(inputs, *parameters, residual, _taps(reader, bf16), seed, rate)


class RoutedConv1d(nn.Conv1d):
    """A convolution in the user's own network. Its result is contiguous, as the plain one's is."""

    def forward(self, input: Tensor) -> Tensor:
        taps = _taps(self, bf16=False)
        frames = input.shape[-1] + 2 * taps.padding - taps.dilation * (self.kernel_size[0] - 1)
        # The kernels take one video at a time, on one thread.
        if len(input) == torch.get_num_threads() == 1 and frames > 0 and _suits(self, input):
            return Convolution.apply(input, self.weight, self.bias, taps, frames).contiguous()
        return super().forward(input)


class PReLU(nn.PReLU):
    """PyTorch's backward pass uses no vector instructions, and adds a third to the whole step.

    It keeps the name of the plain class, by which activations are recognised.
    """

    def forward(self, input: Tensor) -> Tensor:
        if not _is_cpu_fp32(input, self.weight):
            return super().forward(input)
        return PReLUFunction.apply(input, self.weight)
