"""Layers described without torch. A network's modules, shapes and costs all follow from these."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from math import prod
from typing import NamedTuple

from engine.genomes.activations import parameter_count

MOMENTUM = 0.3
"""With torch's 0.1, the statistics of a short training are still mostly their starting values, and
a good network scores at chance."""


class Shape(NamedTuple):
    channels: int
    height: int
    width: int

    @property
    def pixels(self) -> int:
        return self.height * self.width

    def with_channels(self, channels: int) -> Shape:
        return Shape(channels, self.height, self.width)


class Cost(NamedTuple):
    """The cost of a layer or network for one image."""

    params: int = 0
    flops: int = 0
    """Multiply-adds in convolutions and matrix products."""
    traffic: int = 0
    """About how many values are written, which is what cheap layers spend their time on."""

    def plus(self, other: Cost) -> Cost:
        return Cost(self[0] + other[0], self[1] + other[1], self[2] + other[2])


@dataclass(frozen=True, slots=True)
class LayerPlan:
    module: str
    """The name of a class in `torch.nn` or among hsx's own block modules, or "activation"."""
    output: Shape
    cost: Cost = field(default=Cost(), repr=False)
    options: tuple[tuple[str, object], ...] = ()
    parts: tuple[tuple[str, LayerPlan], ...] = ()


LayerPlanner = Callable[[Shape], LayerPlan]
"""A function that plans a layer for the shape of its input."""


class ShapeMismatch(Exception):
    """A layer cannot take the shape that reaches it."""


def plain(
    module: str, output: Shape, params: int = 0, flops: int = 0, **options: object
) -> LayerPlan:
    return LayerPlan(module, output, Cost(params, flops, prod(output)), tuple(options.items()))


def wired(
    module: str, output: Shape, passes: int = 1, flops: int = 0, **parts: LayerPlan
) -> LayerPlan:
    """Plan a module that holds `parts`, and makes `passes` over a map of its output's size."""
    cost = Cost(0, flops, passes * prod(output))
    for part in parts.values():
        cost = cost.plus(part.cost)
    return LayerPlan(module, output, cost, parts=tuple(parts.items()))


def configured(layer: LayerPlan, **options: object) -> LayerPlan:
    return replace(layer, options=tuple(options.items()))


def chain(shape: Shape, *steps: LayerPlanner | None) -> LayerPlan:
    """Plan the steps in sequence, skipping each None."""
    parts: dict[str, LayerPlan] = {}
    for step in filter(None, steps):
        layer = step(shape)
        parts[str(len(parts))] = layer
        shape = layer.output
    return wired("Sequential", shape, 0, 0, **parts)


def conv(
    filters: int,
    kernel: int = 1,
    stride: int = 1,
    *,
    groups: int = 1,
    bias: bool = False,
    padded: bool = True,
) -> LayerPlanner:
    padding = kernel // 2 if padded else 0

    def step(shape: Shape) -> LayerPlan:
        height, width = ((side + 2 * padding - kernel) // stride + 1 for side in shape[1:])
        if min(height, width) < 1:
            raise ShapeMismatch(f"its kernel of {kernel} is larger than the map")
        weights = filters * (shape.channels // groups) * kernel * kernel
        return plain(
            "Conv2d",
            Shape(filters, height, width),
            params=weights + filters * bias,
            flops=weights * height * width,
            in_channels=shape.channels,
            out_channels=filters,
            kernel_size=kernel,
            stride=stride,
            padding=padding,
            groups=groups,
            bias=bias,
        )

    return step


def linear(units: int) -> LayerPlanner:
    def step(shape: Shape) -> LayerPlan:
        inputs = prod(shape)
        return plain(
            "Linear",
            Shape(units, 1, 1),
            params=(inputs + 1) * units,
            flops=inputs * units,
            in_features=inputs,
            out_features=units,
        )

    return step


def norm(shape: Shape) -> LayerPlan:
    channels = shape.channels
    return plain(
        "BatchNorm2d", shape, params=2 * channels, num_features=channels, momentum=MOMENTUM
    )


def activate(name: str) -> LayerPlanner | None:
    def step(shape: Shape) -> LayerPlan:
        return plain("activation", shape, parameter_count(name, shape.channels), name=name)

    return None if name == "none" else step


def drop(rate: float) -> LayerPlanner | None:
    return None if rate == 0 else lambda shape: plain("Dropout", shape, p=rate)


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple
