"""Batch norm's passes, with the activation that follows it."""

from __future__ import annotations

from engine.accelerate.vector.activation_kernels import Activation, identity
from engine.accelerate.vector.language import (
    Bf16s,
    Floats,
    Integer,
    Real,
    kernel,
    sweep,
    vectors,
)
from engine.accelerate.vector.rows import Pair, Rows
from engine.accelerate.vector.values import Value


class _Terms(Rows):
    """The rows that the forward pass fills and the backward pass reads on."""

    def __init__(self, memory: Floats, channels: Value, period: Value) -> None:
        super().__init__(memory, channels, period)
        self.mean, self.precision, self.scale, self.shift, self.slope, self.offset = self.take(6)
        self.totals = self.take(2)

    def normalised(self, value: Value, column: Value) -> Value:
        return value * (self.scale + column).load() + (self.shift + column).load()


@kernel
def prepare(
    training: bool,
    *,
    maps: Bf16s,
    count: Integer,
    channels: Integer,
    period: Integer,
    pixels: Real,
    weight: Floats,
    bias: Floats,
    running_mean: Floats,
    running_var: Floats,
    momentum: Real,
    eps: Real,
    memory: Floats,
) -> None:
    """Fill `memory` with the channels' terms. In training, update the running statistics."""
    terms, size, rate = _Terms(memory, channels, period), pixels.spread(), momentum.spread()

    def deviations(at: Value, column: Value, mask: Value) -> Pair:
        deviation = (maps + at).stream(mask).widened() - (terms.mean + column).load()
        return deviation, deviation * deviation

    if training:
        for at, mask in vectors(channels):  # Measuring from a sample avoids cancellation.
            terms.repeat(terms.mean + at, (maps + at).stream(mask).widened(), mask)
        terms.add_up(count, deviations, terms.totals)
    for at, mask in vectors(channels):
        mean, variance = (running_mean + at).load(mask), (running_var + at).load(mask)
        if training:
            old_mean, old_variance = mean, variance
            first, second = ((total + at).load(mask) / size for total in terms.totals)
            mean = (terms.mean + at).load(mask) + first
            variance = (second - first * first).at_least(0.0)
            unbiased = variance * size / (size - 1.0)
            (running_mean + at).store(old_mean + rate * (mean - old_mean), mask)
            (running_var + at).store(old_variance + rate * (unbiased - old_variance), mask)
        precision = 1.0 / (variance + eps.spread()).sqrt()
        scale = (weight + at).load(mask) * precision
        (terms.precision + at).store(precision, mask)
        terms.repeat(terms.mean + at, mean, mask)
        terms.repeat(terms.scale + at, scale, mask)
        terms.repeat(terms.shift + at, (bias + at).load(mask) - mean * scale, mask)


@kernel
def normalise(
    activation: Activation,
    *,
    maps: Bf16s,
    count: Integer,
    channels: Integer,
    period: Integer,
    memory: Floats,
    output: Bf16s,
) -> None:
    terms = _Terms(memory, channels, period)
    for at, column, mask in sweep(count, period):
        value, _ = activation(terms.normalised((maps + at).stream(mask).widened(), column))
        (output + at).store(value.narrowed(), mask)


@kernel
def differentiate(
    activation: Activation,
    *,
    gradient: Bf16s,
    maps: Bf16s,
    count: Integer,
    channels: Integer,
    period: Integer,
    pixels: Real,
    memory: Floats,
    for_maps: Bf16s,
    for_weight: Floats,
    for_bias: Floats,
) -> None:
    """Fill the last three arguments with the gradients."""
    terms = _Terms(memory, channels, period)
    # The gradient before the activation waits in `for_maps`, so that slopes are computed once.
    inner = gradient if activation is identity else for_maps

    def products(at: Value, column: Value, mask: Value) -> Pair:
        value, incoming = (maps + at).stream(mask).widened(), (gradient + at).stream(mask).widened()
        if activation is not identity:
            incoming *= activation(terms.normalised(value, column))[1]
            (inner + at).store(incoming.narrowed(), mask)
        return incoming, incoming * (value - (terms.mean + column).load())

    terms.add_up(count, products, terms.totals)
    for at, mask in vectors(channels):
        total, product = ((each + at).load(mask) for each in terms.totals)
        precision = (terms.precision + at).load(mask)
        (for_bias + at).store(total, mask)
        (for_weight + at).store(product * precision, mask)
        share = (terms.scale + at).load(mask) / pixels.spread()
        slope = share * product * precision * precision
        terms.repeat(terms.slope + at, slope, mask)
        terms.repeat(terms.offset + at, share * total - slope * (terms.mean + at).load(mask), mask)
    for at, column, mask in sweep(count, period):
        value, incoming = (maps + at).stream(mask).widened(), (inner + at).stream(mask).widened()
        correction = value * (terms.slope + column).load() + (terms.offset + column).load()
        result = incoming * (terms.scale + column).load() - correction
        (for_maps + at).store(result.narrowed(), mask)
