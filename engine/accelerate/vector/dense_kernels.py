"""A dense convolution and its weight gradient, as one tiled product over tables of offsets.

A few images at a time are copied into a staging buffer that holds their padding and stays in the
cache. The left operand's item (row, term) lies there at the sum of the two tables' offsets.
"""

from __future__ import annotations

from collections.abc import Iterator

from engine.accelerate.vector.language import (
    Array,
    Bf16s,
    Floats,
    Integer,
    Integers,
    Words,
    kernel,
    lanes_below,
    many_vectors,
    steps,
    zeros,
)
from engine.accelerate.vector.values import LANES, WORD, Value

TILE_ROWS = {1: 12, 2: 8, 3: 8, 4: 6, 5: 5}
"""By the vectors in a tile's row. Its sums and one row of the panel fit the 32 registers."""
TERMS_PER_BLOCK = 128
"""So much of the weight gradient's operands stays in the first-level cache."""


def _tile(
    rows: list[Array],
    terms: Integers,
    count: Value,
    panel: Words,
    columns: Value,
    sums: list[Value],
) -> Iterator[tuple[int, int, Value]]:
    """Add to `sums` the product of `rows` and `panel`. Yields each sum's row, column and value."""
    width = len(sums) // len(rows)
    for term in steps(count, sums=sums):
        offset = terms[term]
        rights = [(panel + term * columns + LANES * at).load() for at in range(width)]
        for number, row in enumerate(rows):
            left = (row + offset).read(WORD).spread()
            for at, right in enumerate(rights, number * width):
                sums[at] = sums[at].plus_products(right, left)
    for at, total in enumerate(sums):
        yield at // width, at % width, total


@kernel
def convolve(
    width: int,
    *,
    maps: Bf16s,
    images: Integer,
    chunk: Integer,
    lines: Integers,
    height: Integer,
    line_size: Integer,
    staged: Bf16s,
    windows: Integers,
    targets: Integers,
    window_count: Integer,
    terms: Integers,
    term_count: Integer,
    panel: Words,
    columns: Integer,
    filters: Integer,
    bias: Floats,
    output: Bf16s,
    output_size: Integer,
) -> None:
    """The rows are the images' windows, and each term is a pair of neighbouring values."""
    tile_rows = TILE_ROWS[width]
    for first in steps(images, chunk):
        count = (images - first).at_most(chunk)
        for line in steps(count * height):
            source, target = maps + (first * height + line) * line_size, staged + lines[line]
            for at, mask in many_vectors(line_size):
                (target + at).store((source + at).stream(mask), mask)
        last = count * window_count - 1
        for column in steps(columns, width * LANES):
            starts = [column + LANES * at for at in range(width)]
            masks = [lanes_below(filters - start) for start in starts]
            result = output + first * output_size + column
            for row in steps(last + 1, tile_rows):
                # A short tile repeats its last row.
                chosen = [(row + down).at_most(last) for down in range(tile_rows)]
                sums = [(bias + start).load() for start in starts] * tile_rows
                rows = [staged + windows[each] for each in chosen]
                tile = _tile(rows, terms, term_count, panel + column, columns, sums)
                for down, across, total in tile:
                    target = result + targets[chosen[down]] + LANES * across
                    target.store(total.narrowed(), masks[across])


@kernel
def add_weight_gradient(
    width: int,
    *,
    maps: Bf16s,
    images: Integer,
    chunk: Integer,
    lines: Integers,
    height: Integer,
    line_size: Integer,
    staged: Words,
    windows: Integers,
    window_count: Integer,
    taps: Integers,
    tap_count: Integer,
    gradient: Bf16s,
    panel: Words,
    columns: Integer,
    filters: Integer,
    totals: Floats,
) -> None:
    """The rows are a window's values, and each term is one window of a pair of images."""
    tile_rows = TILE_ROWS[width]

    def pair(source: Bf16s, gap: Value, size: Value, has_second: Value, target: Words) -> None:
        for at, mask in many_vectors(size):
            second = (source + gap + at).stream(mask.where(has_second, 0))
            (target + at).store((source + at).stream(mask).paired_with(second), mask)

    for first in steps(images, 2 * chunk):
        pairs = ((images - first + 1) // 2).at_most(chunk)
        for number in steps(pairs):
            image = first + 2 * number
            has_second = image + 1 < images
            for line in steps(height):
                source = maps + (image * height + line) * line_size
                target = staged + lines[number * height + line]
                pair(source, height * line_size, line_size, has_second, target)
            for window in steps(window_count):
                source = gradient + (image * window_count + window) * filters
                row = panel + (number * window_count + window) * columns
                pair(source, window_count * filters, filters, has_second, row)
        for term in steps(pairs * window_count, TERMS_PER_BLOCK):
            count = (pairs * window_count - term).at_most(TERMS_PER_BLOCK)
            for column in steps(columns, width * LANES):
                block = panel + term * columns + column
                for tap in steps(tap_count, tile_rows):
                    rows = [staged + taps[tap + down] for down in range(tile_rows)]
                    sums = [zeros(tap)] * (tile_rows * width)
                    tile = _tile(rows, windows + term, count, block, columns, sums)
                    for down, across, total in tile:
                        (totals + (tap + down) * columns + column + LANES * across).add(total)
