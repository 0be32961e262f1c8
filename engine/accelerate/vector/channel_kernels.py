"""Passes with a term for each image and channel, for gates, global pooling and group norm."""

from __future__ import annotations

from engine.accelerate.vector.language import Bf16s, Floats, Integer, kernel, steps, sweep, vectors
from engine.accelerate.vector.rows import Pair, Rows
from engine.accelerate.vector.values import Value


@kernel
def add_up(
    *,
    maps: Bf16s,
    others: Bf16s,
    images: Integer,
    size: Integer,
    channels: Integer,
    period: Integer,
    memory: Floats,
    sums: Floats,
    products: Floats,
) -> None:
    """Sum `maps`, and `maps * others`, over each image's pixels."""
    rows = Rows(memory, channels, period)
    for image in steps(images):

        def summands(at: Value, column: Value, mask: Value, start: Value = image * size) -> Pair:
            value = (maps + start + at).stream(mask).widened()
            return value, value * (others + start + at).stream(mask).widened()

        rows.add_up(size, summands, [sums + image * channels, products + image * channels])


@kernel
def transform(
    *,
    maps: Bf16s,
    images: Integer,
    size: Integer,
    channels: Integer,
    period: Integer,
    memory: Floats,
    scales: Floats,
    shifts: Floats,
    output: Bf16s,
) -> None:
    """Compute `maps * scales + shifts`."""
    rows = Rows(memory, channels, period)
    scale, shift = rows.take(2)
    for image in steps(images):
        for at, mask in vectors(channels):
            rows.repeat(scale + at, (scales + image * channels + at).load(mask), mask)
            rows.repeat(shift + at, (shifts + image * channels + at).load(mask), mask)
        for at, column, mask in sweep(size, period):
            value = (maps + image * size + at).stream(mask).widened()
            result = value * (scale + column).load() + (shift + column).load()
            (output + image * size + at).store(result.narrowed(), mask)
