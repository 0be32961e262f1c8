"""Reading the parameters of a network's activations, before training and after it."""

from collections.abc import Iterator

from torch import nn

from engine.accelerate import stock_state
from engine.models.routing import PerCall
from engine.models.swap import SITE_ATTRIBUTE
from engine.models.tracing import activation_of_module
from engine.records.learnt import Learnt

InitialMeans = dict[str, dict[str, float]]
"""The mean of each trainable parameter, by its site and then by its name."""


def initial_means(model: nn.Module) -> InitialMeans:
    """Call it before the rewrites, which change the parameters of convolutions."""
    return {
        site: {
            name: parameter.detach().double().mean().item()
            for name, parameter in module.named_parameters()
            if parameter.requires_grad and parameter.numel()
        }
        for site, module in _activations(model).items()
    }


def read_learnt(model: nn.Module, initial: InitialMeans) -> list[Learnt]:
    learnt = []
    for site, module in _activations(model).items():
        state = stock_state(module)
        for name, mean in initial.get(site, {}).items():
            values = state[name].double()
            learnt.append(
                Learnt(
                    site=site,
                    parameter=name,
                    count=values.numel(),
                    initial=mean,
                    mean=values.mean().item(),
                    min=values.min().item(),
                    max=values.max().item(),
                )
            )
    return learnt


def _activations(model: nn.Module) -> dict[str, nn.Module]:
    """Each activation module once, by its site. One of the network's own goes by its path."""
    sites: dict[nn.Module, str] = {}
    for site, module in _outermost(model, ""):
        sites.setdefault(module, site)
    return {site: module for module, site in sites.items()}


def _outermost(module: nn.Module, path: str) -> Iterator[tuple[str, nn.Module]]:
    if isinstance(module, PerCall):
        for each in module.calls:
            yield from _outermost(each, path)
    elif activation_of_module(module):
        yield getattr(module, SITE_ATTRIBUTE, path), module
    else:
        for name, child in module.named_children():
            yield from _outermost(child, f"{path}.{name}".removeprefix("."))
