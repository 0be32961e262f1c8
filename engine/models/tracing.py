"""Watching one forward pass for every call of an activation, as a module or as a function."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from engine.genomes.activations import ACTIVATIONS, GATES, recognise, spell
from engine.genomes.arguments import CHANNELS
from engine.models.channels import Channels, ChannelTracker

NAME_ATTRIBUTE = "hsx_activation"
"""On a module that hsx put in place: the name of the activation that it computes."""
FUNCTION_ATTRIBUTE = "hsx_function"
"""On a module that takes the place of a function: the activation that the function computes."""
GATE_ATTRIBUTE = "hsx_gate"
"""On a module that hsx put in the place of a gate."""
ACTIVATION = "activation"
"""The kind of call that all activation functions share. Other functions go by their names."""

_FUNCTIONS = {each.function: name for name, each in ACTIVATIONS.items() if each.function}
_OTHER_CLASSES = {"SELU", "CELU", "Softplus", "GELUTanh", "QuickGELU", "HardMish"}
_SUMS = {"add", "add_", "__iadd__", "__radd__"}
_PRODUCTS = {"mul", "mul_", "__imul__", "__rmul__"}
RESHAPES = {"view", "view_as", "reshape", "expand", "expand_as", "unsqueeze", "squeeze", "permute",
            "transpose", "contiguous", "to", "__getitem__"}  # fmt: skip
_SHAPE_ONLY = {"zeros_like", "ones_like", "empty_like", "new_zeros", "new_ones", "new_empty"}
_LAYERS = re.compile(r"linear|conv(_transpose)?\dd")
_BETWEEN_LAYERS = re.compile(r".*(pool|dropout|_norm).*|.*flatten|mean|amax|cat|pad|float|clone")
"""A tanh is a site only if its result gets to one of the layers through operations like these."""


@dataclass(eq=False)
class Call:
    owner: str
    """The activation module, or the module whose `forward` calls the function."""
    functional: bool
    index: int
    """Among the owner's calls of this kind, from 0."""
    activation: str
    written_as: str
    """The activation that the code calls, which differs once a function has been swapped."""
    within: tuple[str, ...]
    """The modules that were running, outermost first."""
    after_sum: bool
    total: int = 0
    """How many calls of this kind the owner makes, gates included."""
    size: tuple[int, ...] = ()
    """Of the map: the input's shape without batch and channels."""
    channels: Channels | None = None
    """Of the input, if the layers before it show which axis holds them."""
    only_gates: bool = False
    """Whether it is a sigmoid or tanh that is no site, such as a gate or the network's output."""
    scales: bool = False
    """Whether it is a sigmoid or hard sigmoid whose result is a factor of a product."""
    input_read_again: bool = False
    """Whether it works in place, and the network then reads its input under the old name."""

    @property
    def kind(self) -> str | None:
        """An owner's calls of each kind are counted apart. A module's own calls have none."""
        return _kind(self.written_as) if self.functional else None


def _kind(function: str) -> str:
    return function if function in GATES else ACTIVATION


@dataclass(frozen=True)
class Trace:
    calls: list[Call]
    with_gates: list[Call]
    """The same, with the gates in their places."""
    output_sizes: dict[str, tuple[int, ...]]
    """The map size that each module returns, in the order in which they first return."""


def activation_of_module(module: nn.Module) -> str | None:
    if hasattr(module, NAME_ATTRIBUTE):
        return str(getattr(module, NAME_ATTRIBUTE))
    name = type(module).__name__
    kind = recognise(name)
    if kind == "hardsigmoid" and not isinstance(module, nn.Hardsigmoid):
        return None  # One that is written out has sites of its own, such as its ReLU6.
    if kind is None:
        return name.lower() if name in _OTHER_CLASSES else None
    values = dict(vars(module))
    if values.get("num_parameters", 1) != 1:
        values["num_parameters"] = CHANNELS
    return _with_arguments(kind, values)


def _with_arguments(kind: str, values: Mapping[str, Any]) -> str:
    """A network may compute an argument, and then its site equals no activation of a spec."""
    given = [values[each.name] for each in ACTIVATIONS[kind].options if each.name in values]
    is_computed = any(isinstance(value, Tensor) for value in given)
    return f"{kind}(...)" if is_computed else spell(kind, values)


def function_name(function: Callable[..., Any]) -> str:
    return getattr(function, "__name__", "").removesuffix("_")


def activation_of_function(function: Callable[..., Any]) -> str | None:
    return _FUNCTIONS.get(function_name(function))


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Switch to evaluation mode for a while, so that a pass leaves norm statistics alone."""
    modes = [(module, module.training) for module in model.modules()]
    model.eval()
    try:
        yield
    finally:
        for module, training in modes:
            module.training = training


@contextmanager
def hooked(
    model: nn.Module, enter: Callable[..., Any], leave: Callable[..., Any]
) -> Iterator[None]:
    """Call `enter` and `leave` around every module, with its name before the hook's arguments."""
    with ExitStack() as hooks:
        for name, module in model.named_modules():
            hooks.enter_context(module.register_forward_pre_hook(partial(enter, name)))
            hooks.enter_context(module.register_forward_hook(partial(leave, name)))
        yield


def trace(model: nn.Module, example: Tensor) -> Trace:
    tracer = _Tracer(example)
    with hooked(model, tracer.enter, tracer.leave), evaluating(model), torch.no_grad(), tracer:
        model(example)
    for call in tracer.calls:
        call.total = tracer.counts[call.owner, call.kind]
    calls = [call for call in tracer.calls if not call.only_gates]
    with_gates = [call for call in tracer.calls if not call.only_gates or call.scales]
    return Trace(calls, with_gates, tracer.output_sizes)


class _Tracer(TorchFunctionMode):
    def __init__(self, example: Tensor) -> None:
        super().__init__()
        self.calls: list[Call] = []
        self.output_sizes: dict[str, tuple[int, ...]] = {}
        self._running: list[str] = []
        self._open_call: Call | None = None
        self._open_module = ""
        self._overwritten: dict[Tensor, Call] = {}
        self.counts: Counter[tuple[str, str | None]] = Counter()
        self._last_sum: Tensor | None = None
        self._sigmoid_results: dict[Tensor, Call] = {}
        self._no_gates: set[Call] = set()
        self._tanh_results: dict[Tensor, set[Call]] = {}
        self._channels = ChannelTracker(example)

    def enter(self, name: str, module: nn.Module, inputs: tuple[Any, ...]) -> None:
        activation = activation_of_module(module)
        if activation and self._open_call is None and inputs:
            function = getattr(module, FUNCTION_ATTRIBUTE, None)
            owner = self._running[-1] if function else name
            self._open_call = self._note(owner, function, activation, inputs[0])
            self._open_module = name
        self._running.append(name)

    def leave(self, name: str, module: nn.Module, inputs: tuple[Any, ...], output: Any) -> Any:
        self._running.pop()
        if isinstance(output, Tensor):
            self.output_sizes.setdefault(name, tuple(output.shape[2:]))
        call = self._open_call
        if call and self._open_module == name:
            self._open_call = None
            output = self._renamed_if_in_place(call, inputs[0], output)
            if hasattr(module, GATE_ATTRIBUTE):
                call.only_gates = call.scales = True
            elif call.activation in GATES and not hasattr(module, NAME_ATTRIBUTE):
                call.only_gates = True
                self._sigmoid_results[output] = call
            elif call.activation == "tanh" and not hasattr(module, NAME_ATTRIBUTE):
                call.only_gates = True
                self._tanh_results[output] = {call}
        return output

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Sequence[type],
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kind, kwargs = activation_of_function(func), kwargs or {}
        call = gate = None
        if (
            (name := function_name(func)) in GATES
            and not self._open_call
            and self._running
            and args
        ):
            gate = self._note(self._running[-1], name, name, args[0])
            gate.only_gates = True
        elif kind and self._open_call is None and self._running and args:
            names = [option.name for option in ACTIVATIONS[kind].options]
            values = dict(zip(names, args[1:], strict=False)) | kwargs
            call = self._note(self._running[-1], kind, _with_arguments(kind, values), args[0])
        result = func(*args, **kwargs)
        operation = getattr(func, "__name__", "")
        flat = [item for arg in args for item in (arg if isinstance(arg, list | tuple) else [arg])]
        tensors = [item for item in flat if isinstance(item, Tensor)]
        if isinstance(result, Tensor):
            self._follow(operation, tensors, result)
        result = self._renamed_if_in_place(call, args[0], result) if call else result
        if gate:
            self._sigmoid_results[result] = gate
        self._channels.follow(operation, tensors, result)
        return result

    def _renamed_if_in_place(self, call: Call, given: Tensor, result: Any) -> Any:
        """Return a view of an in-place result, so that later reads of the input can be seen."""
        if result is not given:
            return result
        view = given.view_as(given)
        self._overwritten[given] = call
        return view

    def _note(self, owner: str, function: str | None, activation: str, given: Tensor) -> Call:
        """`function` is the activation that the code calls as a function, or None for a module."""
        key = owner, function and _kind(function)
        call = Call(
            owner=owner,
            functional=bool(function),
            index=self.counts[key],
            activation=activation,
            written_as=function or activation,
            within=tuple(self._running),
            after_sum=given is self._last_sum,
            size=tuple(given.shape[2:]),
            channels=self._channels.of(given),
        )
        self.counts[key] += 1
        self.calls.append(call)
        return call

    def _follow(self, operation: str, tensors: list[Tensor], result: Tensor) -> None:
        """Remember residual sums, and see what the result of each sigmoid and tanh is used for."""
        is_sum = operation in _SUMS and len(tensors) == 2 and tensors[0].shape == tensors[1].shape
        self._last_sum = result if is_sum else None
        for tensor in tensors:
            if tensor in self._overwritten and operation not in _SHAPE_ONLY:
                self._overwritten[tensor].input_read_again = True
            call = self._sigmoid_results.get(tensor)
            if call and operation in RESHAPES:
                self._sigmoid_results[result] = call
            elif call and operation in _PRODUCTS:
                call.scales = call not in self._no_gates
            elif call:
                self._no_gates.add(call)
                # Of these, only a sigmoid module becomes an ordinary site.
                call.scales, call.only_gates = (
                    False,
                    call.functional or call.activation != "sigmoid",
                )
        tanhs = {x for each in tensors for x in self._tanh_results.get(each, ()) if x.only_gates}
        if _LAYERS.fullmatch(operation):
            for call in tanhs:
                call.only_gates = False
        elif tanhs and (is_sum or operation in RESHAPES or _BETWEEN_LAYERS.fullmatch(operation)):
            self._tanh_results[result] = tanhs
        else:  # An operation in place returns the very tensor that it changed.
            self._tanh_results.pop(result, None)
