"""Laying a network out channels-last, if its code allows that."""

from __future__ import annotations

import logging

import torch
from torch import Tensor, nn

from engine.models.tracing import evaluating

log = logging.getLogger(__name__)


def lay_out(model: nn.Module, shape: list[int], *, try_first: bool) -> None:
    """Prepare `model`, while it is on the CPU, for channels-last inputs of `shape`.

    With `try_first`, a network that fails on them stays channels-first, and converts its input.
    The usual cause is `x.view(len(x), -1)`.
    """
    if len(shape) == 2:
        return  # Torch has no such layout for sequences.
    kernels = [each for each in model.parameters() if each.ndim == len(shape) + 1]
    originals = [kernel.data for kernel in kernels]
    layout = torch.channels_last if len(shape) == 3 else torch.channels_last_3d
    for kernel in kernels:
        kernel.data = kernel.data.contiguous(memory_format=layout)
    if not try_first:
        return
    try:
        with torch.no_grad(), evaluating(model), torch.random.fork_rng(devices=[]):
            model(torch.zeros(2, *shape).contiguous(memory_format=layout))
    except RuntimeError as error:
        log.info("running channels-first, which is slower, since channels-last failed: %s", error)
        for kernel, original in zip(kernels, originals, strict=True):
            kernel.data = original
        model.register_forward_pre_hook(_channels_first)


def _channels_first(model: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return tuple(each.contiguous() for each in inputs)
