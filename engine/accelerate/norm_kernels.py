"""Batch norm's passes over channels-last bf16 maps, compiled by Numba.

Maps arrive flat, as the bits of their bf16 values. They are read in rows of many whole pixels,
with the per-channel terms repeated to match, so that any number of channels fills the vector units.
"""

from __future__ import annotations

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

from engine.accelerate.compiling import Floats, compiled

Bits = NDArray[np.uint16]
Doubles = NDArray[np.float64]

LANES = 32
SHORTEST_ROW = 512
# Sums run in fp32 for this many rows and then move to fp64, so error does not grow with the batch.
ROWS_PER_BLOCK = 128


@njit(inline="always")
def _widen(bits: np.uint16) -> np.float32:
    return np.uint32(np.uint32(bits) << np.uint32(16)).view(np.float32)


@njit(inline="always")
def _narrow(value: np.float32) -> np.uint16:
    """Round to the nearest bf16, with ties to even."""
    bits = np.float32(value).view(np.uint32)
    odd = (bits >> np.uint32(16)) & np.uint32(1)
    return np.uint16(np.uint32(bits + np.uint32(0x7FFF) + odd) >> np.uint32(16))


@compiled
def _as_row(terms: Doubles) -> Floats:
    channels = len(terms)
    whole = channels * LANES // math.gcd(channels, LANES)
    row = np.empty(whole * math.ceil(SHORTEST_ROW / whole), np.float32)
    for start in range(0, len(row), channels):
        for channel in range(channels):
            row[start + channel] = terms[channel]
    return row


@compiled
def _drain(row: Floats, totals: Doubles) -> None:
    for start in range(0, len(row), len(totals)):
        for channel in range(len(totals)):
            totals[channel] += row[start + channel]
            row[start + channel] = 0


@compiled
def _moments(
    left: Bits, left_origin: Doubles, right: Bits, right_origin: Doubles, means: Doubles
) -> None:
    """Fill `means` with each channel's mean of `left` and `left * right`, less their origins."""
    left_zero, right_zero = _as_row(left_origin), _as_row(right_origin)
    width = len(left_zero)
    sums, products = np.zeros(width, np.float32), np.zeros(width, np.float32)
    for number, start in enumerate(range(0, len(left), width)):
        left_row, right_row = left[start : start + width], right[start : start + width]
        for at in range(len(left_row)):
            value = _widen(left_row[at]) - left_zero[at]
            sums[at] += value
            products[at] += value * (_widen(right_row[at]) - right_zero[at])
        if (number + 1) % ROWS_PER_BLOCK == 0 or start + width >= len(left):
            _drain(sums, means[0])
            _drain(products, means[1])
    for channel in range(len(left_origin)):
        means[0, channel] *= len(left_origin) / len(left)
        means[1, channel] *= len(left_origin) / len(left)


@compiled
def normalise(
    maps: Bits,
    weight: Floats,
    bias: Floats,
    running_mean: Floats,
    running_var: Floats,
    momentum: float,
    eps: float,
    output: Bits,
) -> tuple[Doubles, Doubles]:
    """Fill `output` and update the running statistics. Returns the mean and 1 / deviation."""
    channels = len(weight)
    pixels = len(maps) // channels
    mean, precision = np.empty(channels), np.empty(channels)
    for channel in range(channels):
        mean[channel] = _widen(maps[channel])  # measuring from a sample avoids cancellation
    means = np.zeros((2, channels))
    _moments(maps, mean, maps, mean, means)

    scale, shift = np.empty(channels), np.empty(channels)
    for channel in range(channels):
        variance = max(means[1, channel] - means[0, channel] ** 2, 0.0)
        mean[channel] += means[0, channel]
        precision[channel] = 1 / math.sqrt(variance + eps)
        scale[channel] = weight[channel] * precision[channel]
        shift[channel] = bias[channel] - mean[channel] * scale[channel]
        unbiased = variance * pixels / (pixels - 1)
        running_mean[channel] += momentum * (mean[channel] - running_mean[channel])
        running_var[channel] += momentum * (unbiased - running_var[channel])

    scales, shifts = _as_row(scale), _as_row(shift)
    width = len(scales)
    for start in range(0, len(maps), width):
        row, result = maps[start : start + width], output[start : start + width]
        for at in range(len(row)):
            result[at] = _narrow(_widen(row[at]) * scales[at] + shifts[at])
    return mean, precision


@compiled
def differentiate(
    gradient: Bits,
    maps: Bits,
    weight: Floats,
    mean: Doubles,
    precision: Doubles,
    for_maps: Bits,
    for_weight: Floats,
    for_bias: Floats,
) -> None:
    """Fill the last three arguments with the gradients."""
    channels = len(weight)
    pixels = len(maps) // channels
    means = np.zeros((2, channels))
    _moments(gradient, np.zeros(channels), maps, mean, means)

    scale, slope, shift = np.empty(channels), np.empty(channels), np.empty(channels)
    for channel in range(channels):
        for_bias[channel] = pixels * means[0, channel]
        for_weight[channel] = pixels * means[1, channel] * precision[channel]
        scale[channel] = weight[channel] * precision[channel]
        slope[channel] = -scale[channel] * means[1, channel] * precision[channel] ** 2
        shift[channel] = -scale[channel] * means[0, channel] - slope[channel] * mean[channel]

    scales, slopes, shifts = _as_row(scale), _as_row(slope), _as_row(shift)
    width = len(scales)
    for start in range(0, len(maps), width):
        incoming, row = gradient[start : start + width], maps[start : start + width]
        result = for_maps[start : start + width]
        for at in range(len(row)):
            correction = _widen(row[at]) * slopes[at] + shifts[at]
            result[at] = _narrow(_widen(incoming[at]) * scales[at] + correction)
