"""The passes of `tensor_ops`, compiled by Numba for the CPU.

Tensor operations write every intermediate result to memory, which on a CPU is no quicker than
going image by image. These stay in uint8, in loops that the compiler can vectorise. Constants are
float32, since a Python number would widen a whole loop to float64.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numba import njit
from numpy import float32, int32, uint8, uint32
from numpy.typing import NDArray
from torch import Tensor

from engine.accelerate.compiling import compiled

Bytes = NDArray[uint8]
Floats = NDArray[float32]
Indices = NDArray[np.int64]

ZERO, HALF, ONE, TWO, FOUR, SIX, WHITE = map(float32, (0, 0.5, 1, 2, 4, 6, 255))


def _kernel(function: Callable[..., None]) -> Callable[..., None]:
    """Compile a function of arrays, to be called with tensors. It gets its images as flat rows."""
    kernel = compiled(function)

    def call(images: Tensor, *others: Tensor) -> None:
        rows = images.view(*images.shape[:-2], -1)
        kernel(rows.numpy(), *(each.contiguous().numpy() for each in others))

    return call


def pick(clips: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    result = clips.new_empty(clips.shape)
    _pick(result, clips.flatten(-2), rows, _places(columns))
    return result


def resample(images: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    result, shares = images.new_empty(images.shape), columns.frac().repeat_interleave(3, dim=1)
    _resample(result, images.flatten(-2), rows, _places(columns), _places(columns.ceil()), shares)
    return result


def histograms(images: Tensor, chosen: Tensor) -> Tensor:
    counts = torch.zeros(len(chosen), 3, 256, dtype=torch.int64)
    _count(images, chosen, counts)
    return counts


def _places(columns: Tensor) -> Tensor:
    """Where in a flat row the channels of these columns lie."""
    firsts = 3 * columns.int()
    return torch.stack([firsts, firsts + 1, firsts + 2], dim=-1).flatten(1).view(torch.uint32)


@njit(inline="always")
def _pushed(level: uint8, origin: float32, factor: float32) -> uint8:
    return uint8(int32(min(max(origin + (float32(level) - origin) * factor, ZERO), WHITE)))


@njit(inline="always")
def _grey(red: uint8, green: uint8, blue: uint8) -> int32:
    middle = float32(green)
    from_red, from_blue = float32(red) - middle, float32(blue) - middle
    return int32(middle + float32(0.299) * from_red + float32(0.114) * from_blue)


@njit(inline="always")
def _turned(hue: float32, highest: float32, spread: float32) -> uint8:
    """A channel's level, for a hue that is measured from the channel's own."""
    distance = abs(hue - SIX * np.floor(hue * (ONE / SIX) + HALF))
    return uint8(int32(highest - spread * min(max(distance - ONE, ZERO), ONE) + HALF))


@_kernel
def _pick(result: Bytes, clips: Bytes, rows: Indices, places: NDArray[uint32]) -> None:
    for clip in range(len(clips)):
        own = places[clip]
        for frame in range(clips.shape[1]):
            for y in range(clips.shape[2]):
                source, target = clips[clip, frame, rows[clip, y]], result[clip, frame, y]
                for at in range(len(own)):
                    target[at] = source[own[at]]


@_kernel
def _resample(
    result: Bytes, images: Bytes, rows: Floats, lefts: Any, rights: Any, shares: Floats
) -> None:
    """Each row that is needed is widened once, and kept while the next ones need it."""
    length = images.shape[2]
    lines = np.empty((2, length), float32)
    starts, ends = np.empty(length, uint8), np.empty(length, uint8)
    for index in range(len(images)):
        left, right, share, newest = lefts[index], rights[index], shares[index], -1
        for y in range(images.shape[1]):
            above, below = int(rows[index, y]), int(np.ceil(rows[index, y]))
            for row in range(max(above, newest + 1), below + 1):
                source, line, newest = images[index, row], lines[row % 2], row
                for at in range(length):
                    starts[at], ends[at] = source[left[at]], source[right[at]]
                for at in range(length):
                    start = float32(starts[at])
                    line[at] = start + share[at] * (float32(ends[at]) - start)
            upper, lower, target = lines[above % 2], lines[below % 2], result[index, y]
            down = rows[index, y] - float32(above)
            for at in range(length):
                target[at] = uint8(int32(upper[at] + down * (lower[at] - upper[at]) + HALF))


@_kernel
def _count(images: Bytes, chosen: Indices, counts: Indices) -> None:
    for turn in range(len(chosen)):
        levels, own = images[chosen[turn]].ravel(), counts[turn]
        for pixel in range(len(levels) // 3):
            for channel in range(3):
                own[channel, levels[3 * pixel + channel]] += 1


@_kernel
def look_up(images: Bytes, chosen: Indices, tables: Bytes) -> None:
    for turn in range(len(chosen)):
        levels, own = images[chosen[turn]].ravel(), tables[turn]
        for pixel in range(len(levels) // 3):
            for channel in range(3):
                levels[3 * pixel + channel] = own[channel, levels[3 * pixel + channel]]


@_kernel
def warp(images: Bytes, chosen: Indices, matrices: Floats) -> None:
    height, width = images.shape[1], images.shape[2] // 3
    black = height * width
    source, places = np.empty(3 * black + 3, uint8), np.empty(width, uint32)
    source[-1] = source[-2] = source[-3] = 0
    for turn in range(len(chosen)):
        levels, matrix = images[chosen[turn]].ravel(), matrices[turn]
        for at in range(len(levels)):
            source[at] = levels[at]
        across, down = matrix[0, 0], matrix[1, 0]
        for y in range(height):
            first_x = matrix[0, 1] * float32(y) + matrix[0, 2]
            first_y = matrix[1, 1] * float32(y) + matrix[1, 2]
            for x in range(width):
                from_x = int32(np.floor(across * float32(x) + first_x))
                from_y = int32(np.floor(down * float32(x) + first_y))
                is_inside = (from_x >= 0) & (from_x < width) & (from_y >= 0) & (from_y < height)
                places[x] = from_y * width + from_x if is_inside else black
            target = images[chosen[turn], y]
            for x in range(width):
                for channel in range(3):
                    target[3 * x + channel] = source[3 * places[x] + channel]


@_kernel
def brighten(images: Bytes, chosen: Indices, amounts: Floats) -> None:
    for turn in range(len(chosen)):
        levels, factor = images[chosen[turn]].ravel(), ONE + amounts[turn]
        for at in range(len(levels)):
            levels[at] = _pushed(levels[at], ZERO, factor)


@_kernel
def contrast(images: Bytes, chosen: Indices, amounts: Floats) -> None:
    for turn in range(len(chosen)):
        levels, factor, total = images[chosen[turn]].ravel(), ONE + amounts[turn], 0
        for pixel in range(len(levels) // 3):
            total += int(_grey(levels[3 * pixel], levels[3 * pixel + 1], levels[3 * pixel + 2]))
        mean = float32(3 * total / len(levels))
        for at in range(len(levels)):
            levels[at] = _pushed(levels[at], mean, factor)


@_kernel
def saturate(images: Bytes, chosen: Indices, amounts: Floats) -> None:
    for turn in range(len(chosen)):
        levels, factor = images[chosen[turn]].ravel(), ONE + amounts[turn]
        for pixel in range(len(levels) // 3):
            red, green, blue = levels[3 * pixel], levels[3 * pixel + 1], levels[3 * pixel + 2]
            grey = float32(_grey(red, green, blue))
            levels[3 * pixel] = _pushed(red, grey, factor)
            levels[3 * pixel + 1] = _pushed(green, grey, factor)
            levels[3 * pixel + 2] = _pushed(blue, grey, factor)


@_kernel
def sharpen(images: Bytes, chosen: Indices, amounts: Floats) -> None:
    _, height, length = images.shape
    columns, lines = np.empty(length, float32), np.empty((2, length), uint8)
    for turn in range(len(chosen)):
        image, factor = images[chosen[turn]], ONE + amounts[turn]
        for y in range(height - 1):
            above, line, target, below = lines[1 - y % 2], lines[y % 2], image[y], image[y + 1]
            for at in range(length):
                line[at] = target[at]
            if y == 0:
                continue
            for at in range(length):
                columns[at] = float32(above[at]) + float32(line[at]) + float32(below[at])
            for at in range(length - 6):
                total = columns[at] + columns[at + 3] + columns[at + 6]
                blurred = np.rint((total + FOUR * float32(line[at + 3])) / float32(13))
                target[at + 3] = _pushed(line[at + 3], blurred, factor)


@_kernel
def turn_hue(images: Bytes, chosen: Indices, turns: Floats) -> None:
    for turn in range(len(chosen)):
        levels, shift = images[chosen[turn]].ravel(), SIX * turns[turn]
        for pixel in range(len(levels) // 3):
            red, green = float32(levels[3 * pixel]), float32(levels[3 * pixel + 1])
            blue = float32(levels[3 * pixel + 2])
            highest = max(red, green, blue)
            spread = highest - min(red, green, blue)
            hue = blue - red + TWO * spread if highest == green else red - green + FOUR * spread
            hue = (green - blue if highest == red else hue) / max(spread, ONE) + shift
            levels[3 * pixel] = _turned(hue, highest, spread)
            levels[3 * pixel + 1] = _turned(hue - TWO, highest, spread)
            levels[3 * pixel + 2] = _turned(hue - FOUR, highest, spread)
