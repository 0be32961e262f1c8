"""Recording the operations of a forward pass, to run them again without the network's Python.

The hooks that route a swapped site take time that its activation does not. They leave no trace in
a recording, which on a GPU is a CUDA graph and on the CPU a list of calls.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.weak import WeakTensorKeyDictionary

from engine.accelerate.capture import record_graph
from engine.accelerate.replayable import ReplayCheck
from engine.base.errors import describe_error
from engine.models.tracing import activation_of_function, function_name

Forward = Callable[[], Tensor]
TOLERANCE = 1e-3


class NotReplayable(Exception):
    """A recording would not do the work that the network does."""


def record(model: nn.Module, example: Tensor) -> Forward:
    """Record `model(example)`, and prove the recording on an input that it has not seen."""
    given = example.clone()

    def forward() -> Tensor:
        with _AsIfSwapped():
            return model(given)

    replay = _capture(forward, given.device) if given.is_cuda else Recording(forward)
    # A network may write to its input, so each of the two passes gets it afresh.
    unseen = torch.randn_like(example)
    with torch.inference_mode():
        given.copy_(unseen)
        expected = forward().clone()
        given.copy_(unseen)
        try:
            found = replay()
        except (RuntimeError, IndexError) as error:
            raise NotReplayable(f"its replay raises {describe_error(error)}") from error
        slack = TOLERANCE * expected.nan_to_num(0, 0, 0).abs().max().item()
        if found.shape != expected.shape or not found.allclose(expected, 0, slack, equal_nan=True):
            raise NotReplayable("its replay gives another result")
    return _Replay(replay, forward)


@dataclass(frozen=True)
class _Replay:
    run: Forward
    original: Forward
    """It keeps the weights and the input alive, of which a graph holds only the addresses."""

    def __call__(self) -> Tensor:
        return self.run()


class _AsIfSwapped(TorchFunctionMode):
    """Runs every activation out of place, as swapped ones run.

    Under any such mode torch's transformer layers also leave their fused kernels, as after a swap.
    """

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Sequence[type],
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if kwargs.get("inplace"):
            kwargs = kwargs | {"inplace": False}
        elif activation_of_function(func) and func.__name__.endswith("_"):
            func = getattr(functional, function_name(func))
        return func(*args, **kwargs)


@torch.no_grad()
def _capture(forward: Forward, device: torch.device) -> Forward:
    stream, check = torch.cuda.Stream(device), ReplayCheck(device)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        forward()  # Libraries set up their workspaces for this stream.
        for _ in range(2):
            with check.watching():
                forward()
    torch.cuda.synchronize()
    if check.objection:
        raise NotReplayable(check.objection)

    try:
        graph, output = record_graph(forward, stream, device)
    except RuntimeError as error:
        raise NotReplayable(f"the capture failed ({error})") from error

    def replay() -> Tensor:
        graph.replay()
        return output

    return replay


@dataclass(frozen=True)
class _Slot:
    """Stands for a tensor that an earlier call returned."""

    index: int


@dataclass
class _Call:
    operator: Callable[..., Any]
    args: list[Any]
    kwargs: dict[str, Any]
    results: list[int]
    last_reads: list[int] = field(default_factory=list)
    """The slots that no later call reads. They are freed here, as the network would free them."""


class Recording(TorchDispatchMode):
    """The operators that `forward` calls. Calling it runs them again, on the same input tensors."""

    def __init__(self, forward: Forward) -> None:
        super().__init__()
        self.calls: list[_Call] = []
        self._slots = WeakTensorKeyDictionary()
        self._last_use: list[_Call | None] = []
        with torch.inference_mode():
            forward()  # A network may fill caches in its first pass.
            with self:
                output = forward()
        self._output = self._marked(output, reader=None)
        for index, call in enumerate(self._last_use):
            if call:
                call.last_reads.append(index)

    def __call__(self) -> Tensor:
        values: dict[int, Any] = {}

        def filled(arguments: list[Any]) -> list[Any]:
            return [
                values[x.index] if type(x) is _Slot else filled(x) if type(x) is list else x
                for x in arguments
            ]

        for call in self.calls:
            kwargs = call.kwargs
            if kwargs:
                kwargs = dict(zip(kwargs, filled(list(kwargs.values())), strict=True))
            results = _flat(call.operator(*filled(call.args), **kwargs))
            values.update(zip(call.results, results, strict=True))
            del results
            for index in call.last_reads:
                del values[index]
        output: Tensor = filled([self._output])[0]
        values.clear()
        return output

    def __torch_dispatch__(
        self, operator: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = operator(*args, **(kwargs or {}))
        call = _Call(operator, [], {}, [])
        call.args = [self._marked(each, call) for each in args]
        call.kwargs = {name: self._marked(each, call) for name, each in (kwargs or {}).items()}
        for each in _flat(result):
            call.results.append(len(self._last_use))
            self._last_use.append(call)
            if isinstance(each, Tensor):
                self._slots[each] = _Slot(call.results[-1])
        self.calls.append(call)
        return result

    def _marked(self, argument: Any, reader: _Call | None) -> Any:
        if isinstance(argument, list | tuple):
            marked = [self._marked(each, reader) for each in argument]
            # A tuple, such as a stride, is passed on without a look inside.
            return marked if any(isinstance(x, _Slot) for x in marked) else tuple(marked)
        if isinstance(argument, Tensor) and (slot := self._slots.get(argument)):
            self._last_use[slot.index] = reader
            return slot
        return argument


def _flat(result: Any) -> list[Any]:
    if isinstance(result, list | tuple):
        return [leaf for each in result for leaf in _flat(each)]
    return [result]
