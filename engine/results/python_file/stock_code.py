"""The lines that build a network from a library, or one of hsx's own, before any swap."""

import sys
from importlib import import_module
from unittest import mock

from engine.models.catalogue import build_stock
from engine.records.network import Network
from engine.results.python_file.expressions import (
    Bracketed,
    Expression,
    between,
    call,
    literal,
    literals,
)
from engine.results.python_file.sources import Sources
from engine.spec.names import VIDEO_MODELS

_CIFAR_STEM = (
    "model.conv1 = nn.Conv2d(3, 64, 3, padding=1, bias=False)",
    'nn.init.kaiming_normal_(model.conv1.weight, mode="fan_out", nonlinearity="relu")',
    "model.maxpool = nn.Identity()",
)


def stock_statements(
    network: Network, shape: list[int], classes: int, sources: Sources
) -> list[Expression]:
    if network.tcn:
        from engine.models.tcn import TemporalNetwork

        options = literals({**dict(network.tcn), "causal": network.causal})
        built = call(sources.name_of(TemporalNetwork), [literal(shape[0]), "num_classes"], options)
    elif network.model in VIDEO_MODELS:
        sources.take(import_module("engine.models.x3d"), "build_x3d")
        built = call("build_x3d", [literal(network.model), "num_classes", literal(network.head)])
    else:
        built = _library_call(network, shape, classes, sources)
    return [between("model = ", built), *_CIFAR_STEM * (network.model == "resnet18_cifar")]


def _library_call(network: Network, shape: list[int], classes: int, sources: Sources) -> Bracketed:
    """Watch the catalogue build the network, and repeat its call of the library."""
    is_timm = network.model.startswith("timm/")
    package, factory = ("timm", "create_model") if is_timm else ("torchvision.models", "get_model")
    library = import_module(package)
    with mock.patch.object(library, factory, wraps=getattr(library, factory)) as watched:
        build_stock(network, shape, classes)
    [name], options = watched.call_args_list[0]
    named = literals(options) | {"num_classes": "num_classes"}
    top = package.partition(".")[0]
    sources.add_import(top, sys.modules[top])
    if is_timm:
        return call("timm.create_model", [literal(name)], named)
    return call(f"torchvision.models.{name}", [], named)
