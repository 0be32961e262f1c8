"""Activations on vectors of floats. Each returns its value and its slope, to about 1e-6."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from torch import nn

from engine.accelerate.vector.language import Bf16s, Integer, kernel, many_vectors
from engine.accelerate.vector.values import FLOATS, WORDS, Value

Activation = Callable[[Value], tuple[Value, Value]]

_POWER_OF_TWO = [math.log(2) ** n / math.factorial(n) for n in range(6)]
_ROUNDER = 1.5 * 2**23 + 127
"""Adding it rounds a float, and leaves the exponent of that power of two in its lowest bits."""
# Abramowitz and Stegun, Handbook of Mathematical Functions, 26.2.17.
_TAIL_SCALE = 0.2316419
_TAIL = [0.319381530, -0.356563782, 1.781477937, -1.821255978, 1.330274429]


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    result = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = result * x + coefficient
    return result


def _exp(x: Value, factor: float) -> Value:
    """Compute exp(factor * x), within bounds that keep later products clear of slow denormals."""
    power = (x * (factor / math.log(2))).at_least(-60.0).at_most(60.0)
    rounded = power + _ROUNDER
    whole = (rounded.viewed_as(WORDS) << 23).viewed_as(FLOATS)
    return whole * _polynomial(power - (rounded - _ROUNDER), _POWER_OF_TWO)


def identity(x: Value) -> tuple[Value, Value]:
    return x, x.like(1.0)


def relu(x: Value) -> tuple[Value, Value]:
    return x.at_least(0.0), x.like(1.0).where(x > 0.0, 0.0)


def _relu6(x: Value) -> tuple[Value, Value]:
    value, slope = relu(x)
    return value.at_most(6.0), slope.where(x < 6.0, 0.0)


def _hardswish(x: Value) -> tuple[Value, Value]:
    gate = (x * (1 / 6) + 0.5).at_least(0.0).at_most(1.0)
    return x * gate, (x * (1 / 3) + 0.5).where(x < 3.0, 1.0).where(x > -3.0, 0.0)


def _silu(x: Value) -> tuple[Value, Value]:
    gate = 1.0 / (1.0 + _exp(x, -1))
    value = x * gate
    return value, gate + value * (1.0 - gate)


def _gelu(x: Value) -> tuple[Value, Value]:
    density = _exp(x * x, -0.5) * (1 / math.sqrt(2 * math.pi))
    nearness = 1.0 / (1.0 + _TAIL_SCALE * x.abs())
    tail = density * nearness * _polynomial(nearness, _TAIL)
    gate = tail.where(x < 0.0, 1.0 - tail)
    return x * gate, gate + x * density


_BY_CLASS: dict[type[nn.Module], Activation] = {
    nn.ReLU: relu,
    nn.ReLU6: _relu6,
    nn.Hardswish: _hardswish,
    nn.SiLU: _silu,
    nn.GELU: _gelu,
}


def activation_of(module: nn.Module) -> Activation | None:
    """Return the function that `module` computes, if it is one of these."""
    if type(module) is nn.GELU and module.approximate != "none":
        return None
    return _BY_CLASS.get(type(module))


@kernel
def activate(activation: Activation, *, maps: Bf16s, count: Integer, output: Bf16s) -> None:
    for at, mask in many_vectors(count):
        value, _ = activation((maps + at).stream(mask).widened())
        (output + at).store(value.narrowed(), mask)


@kernel
def differentiate(
    activation: Activation, *, gradient: Bf16s, maps: Bf16s, count: Integer, for_maps: Bf16s
) -> None:
    for at, mask in many_vectors(count):
        _, slope = activation((maps + at).stream(mask).widened())
        (for_maps + at).store(((gradient + at).stream(mask).widened() * slope).narrowed(), mask)
