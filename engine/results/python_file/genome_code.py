"""The lines that build a genome's network, read from the same plans as hsx's own modules."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from torch import nn

from engine.genomes.blocks.layers import MOMENTUM, LayerPlan, Shape, conv, norm
from engine.genomes.genome import Genome, plan_genome
from engine.models.channels import Channels
from engine.models.network import module_class
from engine.results.python_file.activation_code import activation_code
from engine.results.python_file.expressions import Expression, between, call, literal, literals
from engine.results.python_file.sources import Sources

_CONV_BN = f'''\
def conv_bn(
    inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1
) -> tuple[nn.Module, nn.Module]:
    """A padded convolution and its batch norm."""
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return conv, nn.BatchNorm2d(outputs, momentum={MOMENTUM})'''


class GenomeCode:
    """`replaced` holds the swapped modules by their paths, and they are written in place."""

    def __init__(self, sources: Sources, replaced: Mapping[str, Expression]) -> None:
        self._sources, self._replaced = sources, replaced

    def statements(
        self, genome: Genome, shape: Shape, classes: int, names: Sequence[str]
    ) -> list[Expression]:
        *body, head = plan_genome(genome, shape, classes)
        layers = [*map(self._layer, body, names), self._head(head, names[-1])]
        assignments = zip(names, layers, strict=True)
        return ["model = nn.Sequential()", *(between(f"model.{x} = ", y) for x, y in assignments)]

    def _head(self, head: LayerPlan, path: str) -> Expression:
        inputs = dict(head.parts[-1][1].options)["in_features"]
        classifier = call("nn.Linear", [literal(inputs), "num_classes"])
        others = self._items(replace(head, parts=head.parts[:-1]), path)
        return call("nn.Sequential", [*others, classifier])

    def _layer(self, layer: LayerPlan, path: str) -> Expression:
        options = dict(layer.options)
        if path in self._replaced:
            return self._replaced[path]
        if layer.module == "activation":
            channels = Channels(layer.output.channels, axis=1)
            return activation_code(str(options["name"]), channels, self._sources)
        if layer.module == "Sequential":
            return call("nn.Sequential" if layer.parts else "nn.Identity", self._items(layer, path))
        kind = module_class(layer)
        parts = {name: self._layer(part, f"{path}.{name}") for name, part in layer.parts}
        positional, named = _as_usually_written(kind, options)
        return call(self._sources.name_of(kind), positional, named | parts)

    def _items(self, chain: LayerPlan, path: str) -> list[Expression]:
        items = []
        parts = list(chain.parts)
        while parts:
            name, layer = parts.pop(0)
            if parts and (pair := self._conv_bn(layer, parts[0][1])):
                items.append(pair)
                del parts[0]
            else:
                items.append(self._layer(layer, f"{path}.{name}"))
        return items

    def _conv_bn(self, first: LayerPlan, second: LayerPlan) -> Expression | None:
        """The two layers as one item, if they are what `conv_bn` makes."""
        if first.module != "Conv2d" or second != norm(first.output):
            return None
        found: dict[str, Any] = dict(first.options)
        sizes = [found[name] for name in ("in_channels", "out_channels", "kernel_size")]
        planned = conv(sizes[1], sizes[2], found["stride"], groups=found["groups"])
        if planned(Shape(sizes[0], 1, 1)).options != first.options:
            return None
        self._sources.define("conv_bn", _CONV_BN)
        named = {name: found[name] for name in ("stride", "groups") if found[name] != 1}
        return call("*conv_bn", list(map(literal, sizes)), literals(named))


def _as_usually_written(
    kind: type[nn.Module], options: Mapping[str, object]
) -> tuple[list[Expression], dict[str, Expression]]:
    """Required arguments go by position, and those that have their defaults are left out."""
    positional: list[Expression] = []
    named = dict(options)
    for name, parameter in inspect.signature(kind).parameters.items():
        if name in named and parameter.default is parameter.empty:
            positional.append(literal(named.pop(name)))
        elif name in named and named[name] == parameter.default:
            del named[name]
    return positional, literals(named)
