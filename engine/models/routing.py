"""Sending single calls of a shared activation module, or of a function, to other modules.

Such calls can only be told apart by their order in a forward pass. Two things keep that right: a
pass that makes another number of calls raises an error, and activation checkpointing repeats a
part of a pass from the counts with which that part first ran.
"""

import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils import checkpoint

from engine.base.errors import BadInput
from engine.models.tracing import (
    ACTIVATION,
    activation_of_function,
    activation_of_module,
    function_name,
)

ROUTES_ATTRIBUTE = "hsx_routes"


class _PassState(threading.local):
    def __init__(self) -> None:
        self.counts: dict[Route, int] = {}
        self.running: list[_Diverter | None] = []
        """The hooked modules that are running. None stands for one whose calls are left alone."""


_state = _PassState()


@dataclass(eq=False)
class Route:
    """The calls of one kind that a forward pass makes, and the modules that take some of them."""

    what: str
    calls: int
    modules: dict[int, nn.Module] = field(default_factory=dict)

    def upcoming(self) -> int:
        return _state.counts.get(self, 0) % self.calls

    def advance(self) -> int:
        """Count a call, and return its index."""
        index = self.upcoming()
        _state.counts[self] = _state.counts.get(self, 0) + 1
        return index

    def watch(self, model: nn.Module, *, exact: bool = True) -> None:
        """Count afresh in each pass of `model`. With `exact`, check the count at its end."""
        model.register_forward_pre_hook(self._begin_pass, prepend=True)
        model.register_forward_hook(self._end_pass if exact else self._begin_pass)

    def _begin_pass(self, *hook_arguments: Any) -> None:
        _state.counts.pop(self, None)

    def _end_pass(self, model: nn.Module, *hook_arguments: Any) -> None:
        made = _state.counts.pop(self, 0)
        if made not in (0, self.calls) and not self._is_uniform():
            mode = "a training" if model.training else "an evaluation"
            raise BadInput(
                f"{self.what} {self.calls} times in the pass that showed the sites, but {made} "
                f"times in {mode} pass, so its calls cannot be told apart. Swap all of them to one "
                "activation without parameters, or give each call a module of its own"
            )

    def _is_uniform(self) -> bool:
        """Whether all calls compute one function, so that their order does not matter."""
        modules = self.modules.values()
        names = {activation_of_module(module) for module in modules}
        has_state = any(module.state_dict() for module in modules)
        return len(modules) == self.calls and len(names) == 1 and not has_state


class PerCall(nn.Module):
    """Stands in for an activation module whose calls differ in their activation."""

    def __init__(self, stock: nn.Module, route: Route) -> None:
        super().__init__()
        self.route = route
        self.calls = nn.ModuleList([stock] * route.calls)
        self.train(stock.training)

    @property
    def hsx_activation(self) -> str | None:
        return activation_of_module(self.calls[self.route.upcoming()])

    def place(self, index: int, module: nn.Module) -> None:
        self.calls[index] = self.route.modules[index] = module

    def forward(self, x: Tensor) -> Tensor:
        _support_checkpointing()
        return self.calls[self.route.advance()](x)


def routes_of(owner: nn.Module) -> dict[tuple[str, bool], Route]:
    """The routes for the functions that `owner` itself calls, by kind and by training mode."""
    if not hasattr(owner, ROUTES_ATTRIBUTE):
        setattr(owner, ROUTES_ATTRIBUTE, {})
        owner.register_forward_pre_hook(_enter_owner)
        owner.register_forward_hook(_leave, always_call=True)
        for part in owner.modules():
            if part is not owner and not _calls_no_activation(part):
                shield(part)
    routes: dict[tuple[str, bool], Route] = getattr(owner, ROUTES_ATTRIBUTE)
    return routes


def shield(part: nn.Module) -> None:
    """Keep the functions that `part` calls from counting as those of a module around it."""
    if _enter_part not in part._forward_pre_hooks.values():
        part.register_forward_pre_hook(_enter_part, prepend=True)
        part.register_forward_hook(_leave, always_call=True)


def _calls_no_activation(part: nn.Module) -> bool:
    """True of torch's convolutions, norms and the like, which hooks would only slow down."""
    home = type(part).__module__
    is_torch_layer = home.startswith("torch.nn") and not any(part.children())
    return is_torch_layer and not home.endswith(".activation")


class _Diverter(TorchFunctionMode):
    """Diverts calls such as `F.relu(x)` while their owner is the innermost running module."""

    def __init__(self, owner: nn.Module) -> None:
        super().__init__()
        self.owner = owner

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Sequence[type],
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        if args and _state.running and _state.running[-1] is self:
            kind = ACTIVATION if activation_of_function(func) else function_name(func)
            route = getattr(self.owner, ROUTES_ATTRIBUTE).get((kind, self.owner.training))
            if route and (module := route.modules.get(route.advance())) is not None:
                return module(args[0])
        return func(*args, **(kwargs or {}))


def _enter_owner(owner: nn.Module, *hook_arguments: Any) -> None:
    _support_checkpointing()
    _state.running.append(_Diverter(owner).__enter__())


def _enter_part(*hook_arguments: Any) -> None:
    _state.running.append(None)


def _leave(*hook_arguments: Any) -> None:
    if diverter := _state.running.pop():
        diverter.__exit__(None, None, None)


def _repeatable(function: Callable[..., Any], *, runs_now: bool) -> Callable[..., Any]:
    """`function`, made to run from the present state whenever the backward pass repeats it.

    With `runs_now`, its first call is the one of the forward pass.
    """
    counts, innermost = dict(_state.counts), _state.running[-1:]

    def repeated(*args: Any, **kwargs: Any) -> Any:
        nonlocal runs_now
        if runs_now:
            runs_now = False
            return function(*args, **kwargs)
        outer = _state.counts, _state.running
        diverters = [each and _Diverter(each.owner) for each in innermost]
        _state.counts, _state.running = dict(counts), list(diverters)
        try:
            with next(filter(None, diverters), nullcontext()):
                return function(*args, **kwargs)
        finally:
            _state.counts, _state.running = outer

    return repeated


@cache
def _support_checkpointing() -> None:
    """Wrap the two places at which torch receives a function that it will repeat.

    Torch offers no hook there. If a release moves them, `prove_swaps` refuses the networks that
    would go wrong.
    """

    def wrapped(receive: Callable[..., Any], *, runs_now: bool) -> Callable[..., Any]:
        return lambda function, *args, **kwargs: receive(
            _repeatable(function, runs_now=runs_now), *args, **kwargs
        )

    reentrant: Any = checkpoint.CheckpointFunction
    reentrant.apply = wrapped(reentrant.apply, runs_now=True)
    generator = "_checkpoint_without_reentrant_generator"
    for name in (f"{generator}_impl", generator):
        if hasattr(checkpoint, name):
            setattr(checkpoint, name, wrapped(getattr(checkpoint, name), runs_now=False))
            break
