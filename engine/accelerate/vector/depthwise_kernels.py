"""A depthwise 2D convolution and its weight gradient.

Each image is copied, as floats, into a staging buffer that holds its padding. A line of pixels is
then one run of values, whatever the number of channels, and the weights repeat every `period`.
"""

from __future__ import annotations

from collections.abc import Iterator

from engine.accelerate.vector.language import (
    Bf16s,
    Floats,
    Integer,
    Integers,
    kernel,
    many_vectors,
    steps,
    sweep,
    zeros,
)
from engine.accelerate.vector.values import Value


def _stage(image: Bf16s, runs: Integers, count: Value, size: Value, staged: Floats) -> None:
    for run in steps(count):
        source, target = image + run * size, staged + runs[run]
        for at, mask in many_vectors(size):
            (target + at).store((source + at).stream(mask).widened(), mask)


def _meetings(
    taps: int, stride: int, rows: int, start: Floats, line: Value
) -> Iterator[tuple[int, int, Value]]:
    """Yield each output row and tap of one column of the kernel, with the values that they meet."""
    for down in range((rows - 1) * stride + taps):
        values = start.load()
        start += line
        for row in range(rows):
            if 0 <= down - row * stride < taps:
                yield row, down - row * stride, values


@kernel
def convolve(
    taps: int,
    stride: int,
    rows: int,
    *,
    maps: Bf16s,
    images: Integer,
    runs: Integers,
    run_count: Integer,
    run_size: Integer,
    staged: Floats,
    line: Integer,
    shifts: Integers,
    shift_count: Integer,
    period: Integer,
    height: Integer,
    output_line: Integer,
    weights: Floats,
    output: Bf16s,
) -> None:
    """`weights` has a row for each tap, column by column, and a last one for the bias."""
    for image in steps(images):
        _stage(maps + image * run_count * run_size, runs, run_count, run_size, staged)
        for top in steps(height, rows):
            for at, column, mask in sweep(output_line, period):
                sums = [(weights + shift_count * taps * period + column).load()] * rows
                for across in steps(shift_count, sums=sums):
                    first = weights + across * taps * period + column
                    factors = [(first + period * tap).load() for tap in range(taps)]
                    start = staged + top * stride * line + shifts[across] + at
                    for row, tap, values in _meetings(taps, stride, rows, start, line):
                        sums[row] += factors[tap] * values
                for row, total in enumerate(sums):
                    target = output + (image * height + top + row) * output_line + at
                    target.store(total.narrowed(), mask.where(top + row < height, 0))


@kernel
def add_weight_gradient(
    taps: int,
    stride: int,
    rows: int,
    *,
    maps: Bf16s,
    images: Integer,
    runs: Integers,
    run_count: Integer,
    run_size: Integer,
    staged: Floats,
    line: Integer,
    shifts: Integers,
    shift_count: Integer,
    period: Integer,
    height: Integer,
    output_line: Integer,
    gradient: Bf16s,
    totals: Floats,
) -> None:
    """`totals` is laid out as the weights of `convolve` are."""
    for image in steps(images):
        _stage(maps + image * run_count * run_size, runs, run_count, run_size, staged)
        for top in steps(height, rows):
            for at, column, mask in sweep(output_line, period):
                incoming = [
                    (gradient + (image * height + top + row) * output_line + at)
                    .stream(mask.where(top + row < height, 0))
                    .widened()
                    for row in range(rows)
                ]
                (totals + shift_count * taps * period + column).add(sum(incoming[1:], incoming[0]))
                for across in steps(shift_count):
                    sums = [zeros(at)] * taps
                    start = staged + top * stride * line + shifts[across] + at
                    for row, tap, values in _meetings(taps, stride, rows, start, line):
                        sums[tap] += incoming[row] * values
                    for tap, total in enumerate(sums):
                        (totals + (across * taps + tap) * period + column).add(total)
