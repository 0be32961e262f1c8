"""Layer norm over the channels of each pixel."""

from __future__ import annotations

from collections.abc import Iterator

from engine.accelerate.vector.language import (
    Bf16s,
    Floats,
    Integer,
    Real,
    kernel,
    lanes_below,
    steps,
    zeros,
)
from engine.accelerate.vector.values import LANES, Value

MOST_CHANNELS = 8 * LANES
"""A pixel stays in the registers. PyTorch's own kernel is slow only on few channels."""


def _parts(channels: int, beside: Value) -> Iterator[tuple[int, Value]]:
    for at in range(0, channels, LANES):
        yield at, lanes_below(beside.like(channels - at))


def _read(pixel: Bf16s, channels: int) -> list[Value]:
    return [(pixel + at).stream(mask).widened() for at, mask in _parts(channels, pixel.address)]


def _mean(values: list[Value], channels: int) -> Value:
    return sum(values[1:], values[0]).total() * (1 / channels)


def _standardised(pixel: Bf16s, channels: int, eps: Value) -> tuple[list[Value], Value]:
    """Return the pixel with a mean of 0 and a variance of 1, and 1 / its deviation."""
    values = _read(pixel, channels)
    mean, parts = _mean(values, channels), _parts(channels, pixel.address)
    centred = [(x - mean).where(mask, 0.0) for x, (_, mask) in zip(values, parts, strict=True)]
    precision = 1.0 / (_mean([x * x for x in centred], channels) + eps.spread()).sqrt()
    return [x * precision for x in centred], precision


@kernel
def normalise(
    channels: int,
    *,
    maps: Bf16s,
    count: Integer,
    weight: Floats,
    bias: Floats,
    eps: Real,
    output: Bf16s,
) -> None:
    parts = list(_parts(channels, count))
    terms = [((weight + at).load(mask), (bias + at).load(mask)) for at, mask in parts]
    for pixel in steps(count, channels):
        values, _ = _standardised(maps + pixel, channels, eps)
        for (at, mask), (scale, shift), value in zip(parts, terms, values, strict=True):
            (output + pixel + at).store((value * scale + shift).narrowed(), mask)


@kernel
def differentiate(
    channels: int,
    *,
    gradient: Bf16s,
    maps: Bf16s,
    count: Integer,
    weight: Floats,
    eps: Real,
    for_maps: Bf16s,
    for_weight: Floats,
    for_bias: Floats,
) -> None:
    """Fill the last three arguments with the gradients."""
    parts = list(_parts(channels, count))
    scales = [(weight + at).load(mask) for at, mask in parts]
    sums = [zeros(count)] * (2 * len(parts))
    for pixel in steps(count, channels, sums):
        values, precision = _standardised(maps + pixel, channels, eps)
        incoming = _read(gradient + pixel, channels)
        scaled = [x * scale for x, scale in zip(incoming, scales, strict=True)]
        level = _mean(scaled, channels)
        slope = _mean([x * value for x, value in zip(scaled, values, strict=True)], channels)
        for number, (at, mask) in enumerate(parts):
            result = (scaled[number] - level - values[number] * slope) * precision
            (for_maps + pixel + at).store(result.narrowed(), mask)
            sums[2 * number] += incoming[number] * values[number]
            sums[2 * number + 1] += incoming[number]
    for number, (at, mask) in enumerate(parts):
        (for_weight + at).store(sums[2 * number], mask)
        (for_bias + at).store(sums[2 * number + 1], mask)
