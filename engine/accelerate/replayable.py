"""Telling whether a computation would still be right if its kernels were recorded and replayed.

A replay runs no Python. Whatever Python decides afresh at each step would silently stay as it was
during the recording.
"""

from __future__ import annotations

import pickle
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

_READS_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class ReplayCheck:
    """Traces eager runs of a computation. `objection` says why a replay would be wrong."""

    def __init__(self, device: torch.device) -> None:
        self.objection: str | None = None
        self._device = device
        self._first: list[Any] | None = None

    @contextmanager
    def watching(self) -> Iterator[None]:
        generators = _host_generators()
        with _OperatorLog(self._device) as trace:
            yield
        self._first = self._first or trace.calls
        if trace.objection:
            self.objection = trace.objection
        elif _host_generators() != generators:
            self.objection = "it draws random numbers in Python"
        elif trace.calls != self._first:
            self.objection = "its operations differ from step to step"


class _OperatorLog(TorchDispatchMode):
    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.calls: list[Any] = []
        self.objection: str | None = None
        self._device = device

    def __torch_dispatch__(
        self, operator: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = operator(*args, **(kwargs or {}))
        arguments = tree_leaves((args, kwargs))
        self.calls.append((operator, [_summary(each) for each in arguments]))
        tensors = [each for each in arguments if isinstance(each, Tensor)]
        # Of the results only the first counts: attention hands back its seed on the host.
        if _reads_values(operator, tensors):
            self.objection = f"{operator} waits for values from the device"
        elif any(self._is_elsewhere(each) for each in [*tensors, *tree_leaves(result)[:1]]):
            self.objection = f"{operator} works on a tensor outside the device"
        elif _has_own_generator(operator, args, arguments):
            self.objection = f"{operator} draws from a random generator of its own"
        return result

    def _is_elsewhere(self, value: Any) -> bool:
        return isinstance(value, Tensor) and value.device.type != self._device.type


def _reads_values(operator: Any, tensors: list[Tensor]) -> bool:
    if operator is torch.ops.aten.index.Tensor:  # tagged for the sake of masks alone
        return any(index.dtype == torch.bool for index in tensors[1:])
    return not _READS_VALUES.isdisjoint(operator.tags)


def _has_own_generator(operator: Any, args: Any, arguments: list[Any]) -> bool:
    if operator is torch.ops.aten._cudnn_rnn.default:
        # cuDNN keeps its dropout's state in a buffer, which torch replaces after each new seed.
        dropout, is_training = args[11:13]
        return bool(dropout and is_training)
    return any(isinstance(each, torch.Generator) for each in arguments)


def _summary(argument: Any) -> Any:
    # cuDNN's recurrent layers pass their weights' storage, whose repr would read every byte.
    if isinstance(argument, torch.UntypedStorage | torch.TypedStorage):
        return argument.nbytes()
    return argument.shape if isinstance(argument, Tensor) else repr(argument)


def _host_generators() -> bytes:
    return pickle.dumps((random.getstate(), np.random.get_state()))
