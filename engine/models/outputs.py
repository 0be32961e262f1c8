"""Finding out where a network's outputs come from: which layers, and through which softmax."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakTensorKeyDictionary

from engine.models.tracing import (
    RESHAPES,
    activation_of_function,
    activation_of_module,
    function_name,
    hooked,
)
from engine.records.network import FinalCall, Mode

WEIGHTED_LAYERS = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d)
_FINAL_FUNCTIONS = ("softmax", "sigmoid")
# What networks do to their probabilities before they return them.
_AFTER_THE_FINAL = {
    *RESHAPES, "flatten", "unflatten", "movedim", "float", "type_as", "clone", "mean", "dropout",
    "log_softmax", *(f"{kind}avg_pool{n}d" for kind in ("", "adaptive_") for n in (1, 2, 3)),
}  # fmt: skip
_NAMES_THE_LOGITS = re.compile(r"((main|final|pred|cls|class)_)?(logits?|out|output|pred|main)")


@dataclass(frozen=True, eq=False)
class Origin:
    """What a tensor was computed from."""

    layers: frozenset[str] = frozenset()
    """The layers with weights whose results reach it without passing another such layer."""
    weights: frozenset[Tensor] = frozenset()
    """All parameters that it depends on."""
    steps: int = 0
    """The number of operations on the longest path that leads to it."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Output(Origin):
    """One of the tensors that a network returns."""

    key: int | str | None
    name: str
    """Its key, or its field in a named tuple."""
    tensor: Tensor
    final: FinalCall | None

    @property
    def is_named_as_logits(self) -> bool:
        return bool(_NAMES_THE_LOGITS.fullmatch(self.name))


def likeliest_logits(outputs: list[Output]) -> list[Output]:
    """Narrow the outputs down to those that may be the logits. Several mean that it is unclear."""
    outputs = [x for x in outputs if "aux" not in x.name] or outputs
    outputs = [x for x in outputs if x.name == "logits"] or outputs
    outputs = [x for x in outputs if x.is_named_as_logits] or outputs
    # Features depend on only some of the weights that their logits depend on.
    outputs = [x for x in outputs if not any(x.weights < other.weights for other in outputs)]
    # Outputs of the same weights are forms of one result, such as logits and their softmax.
    if len({x.weights for x in outputs}) == 1:
        return [min(outputs, key=lambda x: x.steps)]
    return outputs


def trace_outputs(model: nn.Module, batch: Tensor) -> dict[int | str | None, Output]:
    """Run `model` in its present mode. A lone tensor has the key None."""
    flow = Flow()
    returned = flow.run(model, batch)
    mode: Mode = "training" if model.training else "evaluation"
    fields = dict(enumerate(getattr(returned, "_fields", ())))
    return {
        key: flow.output(key, str(fields.get(key, key)), value, mode)
        for key, value in parts_of(returned).items()
        if isinstance(value, Tensor) and value.is_floating_point()
    }


def parts_of(returned: Any) -> dict[Any, Any]:
    """The items of a tuple, a dict or an object with fields, by position or name."""
    if isinstance(returned, Tensor):
        return {None: returned}
    if isinstance(returned, tuple | list):
        return dict(enumerate(returned))
    return dict(returned if isinstance(returned, Mapping) else getattr(returned, "__dict__", {}))


class Flow(TorchFunctionMode):
    """Records the origin of every tensor in a forward pass."""

    def __init__(self) -> None:
        super().__init__()
        self._running: list[str] = []
        self._origins = WeakTensorKeyDictionary()
        self._finals = WeakTensorKeyDictionary()
        self._counts: Counter[tuple[str, str]] = Counter()
        self.activation_inputs: dict[str, list[frozenset[Tensor]]] = defaultdict(list)
        """For each module, the weights behind the input of each activation call, in order."""

    def run(self, model: nn.Module, batch: Tensor) -> Any:
        hooks = hooked(model, self.enter, self.leave)
        with hooks, torch.no_grad(), torch.random.fork_rng(devices=[]), self:
            return model(batch.clone())

    def enter(self, name: str, module: nn.Module, inputs: tuple[Any, ...]) -> None:
        self._running.append(name)
        if inputs and activation_of_module(module):
            self.activation_inputs[name].append(self._origin(inputs[0]).weights)

    def leave(self, name: str, module: nn.Module, inputs: Any, output: Any) -> None:
        self._running.pop()
        if isinstance(module, WEIGHTED_LAYERS) and isinstance(output, Tensor):
            self._origins[output] = replace(self._origin(output), layers=frozenset([name]))

    def _origin(self, tensor: Tensor) -> Origin:
        if isinstance(tensor, nn.Parameter):
            return Origin(weights=frozenset([tensor]))
        return self._origins.get(tensor) or Origin()

    def output(self, key: int | str | None, name: str, tensor: Tensor, mode: Mode) -> Output:
        final = None
        if tensor in self._finals:
            owner, function, index = self._finals[tensor]
            calls = self._counts[owner, function]
            final = FinalCall(function=function, owner=owner, index=index, calls=calls, mode=mode)
        return Output(**vars(self._origin(tensor)), key=key, name=name, tensor=tensor, final=final)

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Sequence[type],
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        given = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        origins = [self._origin(tensor) for tensor in given]
        origin = Origin(
            frozenset().union(*(each.layers for each in origins)),
            frozenset().union(*(each.weights for each in origins)),
            1 + max((each.steps for each in origins), default=0),
        )
        if activation_of_function(func) and self._running:
            self.activation_inputs[self._running[-1]].append(origin.weights)
        name, final = function_name(func), None
        if name in _FINAL_FUNCTIONS and self._running:
            final = (self._running[-1], name, self._counts[self._running[-1], name])
            self._counts[self._running[-1], name] += 1
        elif given and (name in _AFTER_THE_FINAL or func is Tensor.__getitem__):
            final = self._finals.get(given[0])
        for tensor in tree_leaves(args[0] if func is Tensor.__setitem__ else result):
            if isinstance(tensor, Tensor):
                self._origins[tensor] = origin
                self._finals.pop(tensor, None)
                if final:
                    self._finals[tensor] = final
        return result
