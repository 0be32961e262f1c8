"""The passes of a convolution over time, of dropout and of PReLU, compiled by Numba.

Sequences are contiguous (N, T, C), so each tap is one matrix product over a run of whole frames.
The kernels check no shapes.
"""

from __future__ import annotations

import numpy as np
from numba import njit

from engine.accelerate.compiling import Floats, compiled
from engine.accelerate.product_kernel import add_product, allocate

# Channels are summed over this many frames at a time, which keeps its error small.
FRAMES_PER_SUM = 64


@njit(inline="always")
def _span(shift: int, inputs: int, outputs: int) -> tuple[slice, slice]:
    """Return the input and output frames that a tap joins, if output t reads input t + shift."""
    first = max(0, -shift)
    count = max(0, min(outputs, inputs - shift) - first)
    return slice(first + shift, first + shift + count), slice(first, first + count)


@compiled
def _zeros(shape: tuple[int, int, int]) -> Floats:
    zeros = allocate(shape[0] * shape[1] * shape[2])
    for at in range(len(zeros)):
        zeros[at] = 0
    return zeros.reshape(shape)


@compiled
def convolve(
    inputs: Floats,
    weight: Floats,
    bias: Floats,
    dilation: int,
    padding: int,
    bf16: bool,
    frames: int,
) -> Floats:
    """Return the first `frames` of the convolution, with `padding` zeros before the input."""
    videos, filters = len(inputs), len(weight)
    outputs = allocate(videos * frames * filters).reshape(videos, frames, filters)
    for video in range(videos):
        for frame in range(frames):
            for channel in range(filters):
                outputs[video, frame, channel] = bias[channel]
        for tap in range(weight.shape[2]):
            read, written = _span(tap * dilation - padding, inputs.shape[1], frames)
            add_product(inputs[video][read], weight[:, :, tap].T, outputs[video][written], bf16)
    return outputs


@compiled
def input_gradient(
    gradient: Floats, weight: Floats, dilation: int, padding: int, bf16: bool, frames: int
) -> Floats:
    result = _zeros((len(gradient), frames, weight.shape[1]))
    for video in range(len(gradient)):
        for tap in range(weight.shape[2]):
            read, written = _span(tap * dilation - padding, frames, gradient.shape[1])
            add_product(gradient[video][written], weight[:, :, tap], result[video][read], bf16)
    return result


@compiled
def weight_gradient(
    gradient: Floats, inputs: Floats, dilation: int, padding: int, bf16: bool, taps: int
) -> Floats:
    filters, channels = gradient.shape[2], inputs.shape[2]
    by_tap = _zeros((taps, filters, channels))
    for video in range(len(gradient)):
        for tap in range(taps):
            read, written = _span(tap * dilation - padding, inputs.shape[1], gradient.shape[1])
            add_product(gradient[video][written].T, inputs[video][read], by_tap[tap], bf16)
    if taps == 1:
        return by_tap.reshape(filters, channels, 1)
    result = np.empty((filters, channels, taps), np.float32)
    for tap in range(taps):
        for row in range(filters):
            for channel in range(channels):
                result[row, channel, tap] = by_tap[tap, row, channel]
    return result


@compiled
def channel_sums(gradient: Floats) -> Floats:
    filters = gradient.shape[2]
    total, part = np.zeros(filters, np.float32), np.zeros(filters, np.float32)
    for video in range(len(gradient)):
        for frame in range(gradient.shape[1]):
            for channel in range(filters):
                part[channel] += gradient[video, frame, channel]
            if (frame + 1) % FRAMES_PER_SUM == 0 or frame + 1 == gradient.shape[1]:
                for channel in range(filters):
                    total[channel] += part[channel]
                    part[channel] = 0
    return total


@compiled
def prelu_gradients(gradient: Floats, inputs: Floats, slopes: Floats) -> tuple[Floats, Floats]:
    """Return the gradients of the inputs, and of each channel's slope."""
    for_inputs = allocate(inputs.size).reshape(inputs.shape)
    # The same memory first holds the terms of the slopes' gradient.
    terms, values, incoming = for_inputs.ravel(), inputs.ravel(), gradient.ravel()
    for at in range(len(terms)):
        terms[at] = incoming[at] * min(values[at], np.float32(0))
    for_slopes = channel_sums(for_inputs)
    for video in range(len(inputs)):
        for frame in range(inputs.shape[1]):
            for channel in range(len(slopes)):
                slope = slopes[channel]
                factor = np.float32(1) if inputs[video, frame, channel] > 0 else slope
                for_inputs[video, frame, channel] = gradient[video, frame, channel] * factor
    return for_inputs, for_slopes


@njit(inline="always")
def _mixed(bits: np.uint32) -> np.uint32:
    """Apply MurmurHash3's finaliser, after which every bit depends on all the others."""
    bits = np.uint32(np.uint32(bits ^ (bits >> np.uint32(16))) * np.uint32(0x85EBCA6B))
    bits = np.uint32(np.uint32(bits ^ (bits >> np.uint32(13))) * np.uint32(0xC2B2AE35))
    return np.uint32(bits ^ (bits >> np.uint32(16)))


@njit(inline="always")
def _factor(at: int, seed: int, rate: float) -> np.float32:
    """Return what dropout multiplies an element by. It is a hash, so no mask need be stored."""
    draw = _mixed(np.uint32(_mixed(np.uint32(at + seed)) ^ np.uint32(seed >> 32)))
    return np.float32(1 / (1 - rate)) if draw >= np.uint32(rate * 0xFFFFFFFF) else np.float32(0)


@compiled
def drop_and_add(branch: Floats, residual: Floats, seed: int, rate: float) -> None:
    """Replace `branch` with `residual + dropout(branch)`."""
    values, others = branch.ravel(), residual.ravel()
    for at in range(len(values)):
        values[at] = others[at] + values[at] * _factor(at, seed, rate)


@compiled
def dropped(gradient: Floats, seed: int, rate: float) -> Floats:
    values, result = gradient.ravel(), allocate(gradient.size)
    for at in range(len(values)):
        result[at] = values[at] * _factor(at, seed, rate)
    return result.reshape(gradient.shape)
