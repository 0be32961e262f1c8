"""Putting other activations at chosen sites, while all weights and their names stay as they are."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import ExitStack

import torch
from torch import Tensor, nn

from engine.base.errors import BadInput, describe_error, suggest
from engine.genomes.activations import is_custom, may_learn
from engine.models.activations import UnknownChannels, build_activation
from engine.models.routing import ROUTES_ATTRIBUTE, PerCall, Route, routes_of, shield
from engine.models.site_naming import locate_sites
from engine.models.tracing import (
    ACTIVATION,
    FUNCTION_ATTRIBUTE,
    GATE_ATTRIBUTE,
    NAME_ATTRIBUTE,
    Call,
    evaluating,
)
from engine.spec.paths import short_name

SITE_ATTRIBUTE = "hsx_site"
"""On a module that hsx put in place and that may have parameters: the name of its site."""


def swap_sites(model: nn.Module, swaps: Mapping[str, str], example: Tensor) -> dict[str, nn.Module]:
    """Put activation `swaps[name]` at each named site, in place. Returns the new modules.

    Where all calls of a module get one activation without parameters, the module is replaced,
    which is right however the network calls it. Only the other sites of a shared module, and
    functions, need `routing`. Earlier swaps stay as they are.
    """
    if not swaps:
        return {}
    located = {site.name: call for site, call in locate_sites(model, example, gates=True).items()}
    by_owner: dict[tuple[str, bool], dict[str, Call]] = defaultdict(dict)
    for name in swaps:
        if name not in located:
            raise BadInput(f"the network has no site '{name}'; {suggest(name, located)}")
        by_owner[located[name].owner, located[name].functional][name] = located[name]

    modules = dict(model.named_modules())
    placed = {name: _new_activation(swaps[name], name, located[name], example) for name in swaps}
    for name, module in placed.items():
        module.train(modules[located[name].owner].training)
    for (path, functional), calls in by_owner.items():
        owner, count = modules[path], next(iter(calls.values())).total
        first, *others = {swaps[name] for name in calls}
        is_whole = len(calls) == count and not others and (count == 1 or not may_learn(first))
        if functional:
            for name, call in calls.items():
                _divert(model, owner, name, call, placed[name])
        elif is_whole and not isinstance(owner, PerCall):
            placed |= dict.fromkeys(calls, placed[next(iter(calls))])
            replace_module(model, owner, placed[next(iter(calls))])
        else:
            if not isinstance(owner, PerCall):
                owner = PerCall(owner, Route(f"{path} is called", count))
                owner.route.watch(model)
                replace_module(model, modules[path], owner)
            for name, call in calls.items():
                owner.place(call.index, placed[name])

    _leave_fused_paths(model)
    if custom := {placed[name]: located[name] for name in swaps if is_custom(swaps[name])}:
        _first_call(model, custom, example)
    return placed


def replace_module(model: nn.Module, old: nn.Module, new: nn.Module) -> None:
    """Replace `old` under every name that it has, since a shared module has several."""
    names = [name for name, each in model.named_modules(remove_duplicate=False) if each is old]
    for name in names:
        model.set_submodule(name, new)
    if any(hasattr(module, ROUTES_ATTRIBUTE) for module in model.modules()):
        shield(new)


def _new_activation(name: str, site: str, call: Call, example: Tensor) -> nn.Module:
    try:
        module = build_activation(name, call.channels).to(example.device)
    except UnknownChannels as error:
        raise BadInput(f"site {site} cannot be swapped: {error}") from None
    if example.is_floating_point() and not is_custom(name):
        module.to(example.dtype)
    setattr(module, NAME_ATTRIBUTE, name)
    if call.only_gates:
        setattr(module, GATE_ATTRIBUTE, True)
    if may_learn(name):
        setattr(module, SITE_ATTRIBUTE, site)
    return module


def _first_call(model: nn.Module, custom: Mapping[nn.Module, Call], example: Tensor) -> None:
    """The user's activations may make their parameters in their first call."""
    running: list[tuple[nn.Module, Tensor]] = []

    def fault(what: str) -> BadInput:
        module, given = running[-1]
        name, site = (getattr(module, each) for each in (NAME_ATTRIBUTE, SITE_ATTRIBUTE))
        channels = custom[module].channels
        layout = f" with the channels on axis {channels.axis}" if channels else ""
        return BadInput(
            f"{short_name(name)} {what}; at site {site} its input is {list(given.shape)}{layout}"
        )

    def enter(module: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        running.append((module, inputs[0]))

    def check(module: nn.Module, inputs: tuple[Tensor, ...], output: object) -> None:
        given, channels = inputs[0], custom[module].channels
        if not isinstance(output, Tensor) or output.shape != given.shape:
            raise fault("must return a tensor of its input's shape")
        # Where the second axis is as long as the channels by chance, a mix-up raises no error.
        is_ambiguous = channels and channels.axis != 1 and given.shape[1] == channels.number
        if is_ambiguous and module.forward(given[:, :1]).shape != given[:, :1].shape:
            raise fault("takes axis 1 for the channels")
        running.pop()

    with ExitStack() as hooks, torch.no_grad(), evaluating(model), torch.random.fork_rng([]):
        for module in custom:
            hooks.enter_context(module.register_forward_pre_hook(enter))
            hooks.enter_context(module.register_forward_hook(check))
        try:
            model(example)
        except Exception as error:
            if isinstance(error, BadInput) or not running:
                raise
            raise fault(f"raises {describe_error(error)}") from error


def _divert(model: nn.Module, owner: nn.Module, site: str, call: Call, new: nn.Module) -> None:
    routes, kind = routes_of(owner), call.kind or ACTIVATION
    if routes.get((kind, True)) is not routes.get((kind, False)):
        raise BadInput(
            f"site {site} cannot be swapped: the same forward() also ends in a {kind}, which hsx "
            "skips; return logits, or make the gate a module"
        )
    if (kind, True) not in routes:
        route = Route(f"{call.owner or 'forward()'} calls {kind} functions", call.total)
        route.watch(model)
        routes[kind, True] = routes[kind, False] = route
    if not hasattr(owner, "swapped"):
        owner.swapped = nn.ModuleDict()
    setattr(new, FUNCTION_ATTRIBUTE, call.written_as)
    routes[kind, True].modules[call.index] = new
    owner.get_submodule("swapped").add_module(f"{kind * (kind != ACTIVATION)}{call.index}", new)


def _leave_fused_paths(model: nn.Module) -> None:
    """In evaluation, torch's transformer layer has a fused kernel with its first activation."""
    for module in model.modules():
        if isinstance(module, nn.TransformerEncoderLayer) and (
            hasattr(module.activation, NAME_ATTRIBUTE) or hasattr(module, "swapped")
        ):
            module.activation_relu_or_gelu = 0
