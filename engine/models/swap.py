"""Putting other activations at chosen sites, while all weights and their names stay as they are."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from engine.errors import BadInput, suggest
from engine.models.activations import build_activation
from engine.models.labelling import locate_sites
from engine.models.tracing import (
    NAME_ATTRIBUTE,
    activation_of_function,
    activation_of_module,
    evaluating,
)


def swap_sites(model: nn.Module, swaps: Mapping[str, str], example: Tensor) -> dict[str, nn.Module]:
    """Put activation `swaps[name]` at each named site, in place. Returns the new modules."""
    if not swaps:
        return {}
    located = {site.name: call for site, call in locate_sites(model, example).items()}
    modules = dict(model.named_modules())
    placed = {}
    by_owner: dict[tuple[str, bool], dict[int, nn.Module]] = defaultdict(dict)
    for name, activation in swaps.items():
        if name not in located:
            raise BadInput(f"the network has no site '{name}'; {suggest(name, located)}")
        call = located[name]
        placed[name] = build_activation(activation).to(example.device)
        placed[name].train(modules[call.owner].training)
        setattr(placed[name], NAME_ATTRIBUTE, activation)
        by_owner[call.owner, call.functional][call.index] = placed[name]

    calls = Counter((call.owner, call.functional) for call in located.values())
    # Functions come last, since an interception must know the modules that run inside its owner.
    for (owner, functional), new in sorted(by_owner.items(), key=lambda item: item[0][1]):
        old = modules[owner]
        if functional:
            _Interception(old, new, model)
        elif calls[owner, functional] == 1 and 0 in new:
            _replace(model, old, new[0])
        else:
            per_call = PerCall(old, new, calls[owner, functional])
            model.register_forward_pre_hook(per_call.rewind)
            _replace(model, old, per_call)
    return placed


def idle_sites(model: nn.Module, placed: Mapping[str, nn.Module], example: Tensor) -> list[str]:
    """Swapped sites whose result never reaches the output, so that the swap changes nothing.

    That happens where the network relied on the old activation working in place.
    """
    marks = {name: torch.zeros((), requires_grad=True) for name in placed}
    with ExitStack() as stack, evaluating(model), torch.enable_grad():
        for name, module in placed.items():
            hook = module.register_forward_hook(lambda _, __, out, mark=marks[name]: out + mark)
            stack.enter_context(hook)
        output = model(example)
        gradients = torch.autograd.grad(output.sum(), list(marks.values()), allow_unused=True)
    return [name for name, gradient in zip(marks, gradients, strict=True) if gradient is None]


class PerCall(nn.Module):
    """Stands in for an activation module that is called several times in each pass."""

    def __init__(self, stock: nn.Module, new: Mapping[int, nn.Module], calls: int) -> None:
        super().__init__()
        self.calls = nn.ModuleList(new.get(index, stock) for index in range(calls))
        self.upcoming = 0

    @property
    def hsx_activation(self) -> str | None:
        return activation_of_module(self.calls[self.upcoming])

    def rewind(self, *hook_arguments: Any) -> None:
        """Start each pass afresh, even if the last one was cut short by an error."""
        self.upcoming = 0

    def forward(self, x: Tensor) -> Tensor:
        activation = self.calls[self.upcoming]
        self.upcoming = (self.upcoming + 1) % len(self.calls)
        return activation(x)


class _Interception(TorchFunctionMode):
    """Diverts chosen calls such as `F.relu(x)` that a module makes in its own `forward`."""

    def __init__(self, owner: nn.Module, new: Mapping[int, nn.Module], model: nn.Module) -> None:
        super().__init__()
        self.new = dict(new)
        self.upcoming = 0
        self.depth = 0
        """Above 0 while one of the owner's parts runs: their calls are not the owner's."""
        owner.swapped = nn.ModuleDict({str(index): module for index, module in new.items()})
        model.register_forward_pre_hook(self._rewind, prepend=True)
        owner.register_forward_pre_hook(self._begin)
        owner.register_forward_hook(self._end, always_call=True)
        for part in owner.modules():
            # Torch's own layers call no activation, and hooks would bar them from rewrites.
            plain = type(part).__module__.startswith("torch.nn") and not any(part.children())
            if part is not owner and (activation_of_module(part) or not plain):
                part.register_forward_pre_hook(self._descend)
                part.register_forward_hook(self._ascend, always_call=True)

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Sequence[type],
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        if self.depth == 0 and args and activation_of_function(func):
            self.upcoming += 1
            if self.upcoming - 1 in self.new:
                return self.new[self.upcoming - 1](args[0])
        return func(*args, **(kwargs or {}))

    def _rewind(self, *hook_arguments: Any) -> None:
        self.upcoming = 0

    def _begin(self, *hook_arguments: Any) -> None:
        self.depth = 0
        self.__enter__()

    def _end(self, *hook_arguments: Any) -> None:
        self.__exit__(None, None, None)

    def _descend(self, *hook_arguments: Any) -> None:
        self.depth += 1

    def _ascend(self, *hook_arguments: Any) -> None:
        self.depth -= 1


def _replace(model: nn.Module, old: nn.Module, new: nn.Module) -> None:
    """Under every name that `old` has: a shared module has several."""
    names = [name for name, each in model.named_modules(remove_duplicate=False) if each is old]
    for name in names:
        model.set_submodule(name, new)
