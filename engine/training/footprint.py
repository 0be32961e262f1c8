"""The memory and the arithmetic that one forward pass takes, counted as it runs."""

import weakref
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode

from engine.models.tracing import evaluating


class _LiveBytes(TorchDispatchMode):
    """Follows each storage from the operation that makes it until it is freed."""

    def __init__(self) -> None:
        super().__init__()
        self.live: dict[int, int] = {}
        self.peak = 0

    def follow(self, tensor: Tensor) -> None:
        if tensor.layout != torch.strided:  # A sparse tensor has no storage of its own.
            return
        storage = tensor.untyped_storage()
        if id(storage) not in self.live:
            self.live[id(storage)] = storage.nbytes()
            weakref.finalize(storage, self.live.pop, id(storage))

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        for value in result if isinstance(result, tuple | list) else [result]:
            if isinstance(value, Tensor):
                self.follow(value)
        self.peak = max(self.peak, sum(self.live.values()))
        return result


def peak_memory(model: nn.Module, example: Tensor) -> int:
    """The most bytes that the weights, the input and the maps hold at once.

    Unlike a process's or an allocator's peak, this does not depend on what ran before. It leaves
    out the scratch space inside a kernel.
    """
    return _weights_and_peak(model, example, gradients=False)[1]


def map_bytes(model: nn.Module, inputs: Tensor, gradients: bool) -> int:
    """The peak without the weights. With `gradients`, maps stay for a backward pass."""
    gpus = [inputs.device] if inputs.is_cuda else []
    with torch.random.fork_rng(gpus):
        weights, peak = _weights_and_peak(model, inputs.clone(), gradients)
    return peak - weights


def _weights_and_peak(model: nn.Module, inputs: Tensor, gradients: bool) -> tuple[int, int]:
    tracker = _LiveBytes()
    for tensor in chain(model.parameters(), model.buffers()):
        tracker.follow(tensor)
    weights = sum(tracker.live.values())
    tracker.follow(inputs)
    with evaluating(model), torch.set_grad_enabled(gradients), tracker:
        model(inputs)
    return weights, tracker.peak


def multiply_adds(model: nn.Module, example: Tensor) -> int:
    """Count the multiply-adds in convolutions and matrix products."""
    with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        model.eval()(example)
    return counter.get_total_flops() // 2
