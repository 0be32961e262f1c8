"""Max and average pooling over windows of 2 x 2 that tile the map."""

from __future__ import annotations

from collections.abc import Iterator

from engine.accelerate.vector.language import Bf16s, Integer, kernel, steps, vectors
from engine.accelerate.vector.values import Value


def _windows(
    count: Value, line: Value, channels: Value
) -> Iterator[tuple[list[Value], Value, Value]]:
    """Loop over vectors of the output, with their four sources, their place and their mask."""
    for top in steps(count, 2 * line):
        for left in steps(line, 2 * channels):
            target = (top >> 2) + (left >> 1)
            for at, mask in vectors(channels):
                first = top + left + at
                sources = [first, first + channels, first + line, first + line + channels]
                yield sources, target + at, mask


def _largest(values: list[Value]) -> tuple[Value, Value]:
    """Return the maximum and its number: as in PyTorch, the first of equals, or the last NaN."""
    largest, winner = values[0], values[0].like(0.0)
    for number, value in enumerate(values[1:], 1):
        wins = (value > largest) | value.is_nan()
        largest, winner = value.where(wins, largest), winner.like(number).where(wins, winner)
    return largest, winner


@kernel
def pool(
    is_max: bool, *, maps: Bf16s, count: Integer, line: Integer, channels: Integer, output: Bf16s
) -> None:
    for sources, target, mask in _windows(count, line, channels):
        values = [(maps + source).stream(mask).widened() for source in sources]
        result = _largest(values)[0] if is_max else sum(values[1:], values[0]) * 0.25
        (output + target).store(result.narrowed(), mask)


@kernel
def differentiate(
    is_max: bool,
    *,
    gradient: Bf16s,
    maps: Bf16s,
    count: Integer,
    line: Integer,
    channels: Integer,
    for_maps: Bf16s,
) -> None:
    for sources, target, mask in _windows(count, line, channels):
        incoming = (gradient + target).stream(mask).widened()
        shares = [incoming * 0.25] * 4
        if is_max:
            _, winner = _largest([(maps + source).stream(mask).widened() for source in sources])
            shares = [incoming.where((winner - number).abs() < 0.5, 0.0) for number in range(4)]
        for source, share in zip(sources, shares, strict=True):
            (for_maps + source).store(share.narrowed(), mask)
