"""Convolutions over small maps as matrix products.

oneDNN repacks a convolution's weights on each of its three passes. That costs as much as applying
them to several hundred pixels, which is all that a batch of small maps has. A matrix product
takes the weights as they lie.
"""

from __future__ import annotations

from functools import lru_cache
from math import prod

import torch
from torch import Tensor
from torch.nn import functional

from engine.accelerate.geometry import Geometry

MOST_OUTPUT_PIXELS = 4
# Patches are picked by a product with a matrix of zeros and ones, whose cost grows with the map.
MOST_INPUT_PIXELS = 64


def suits(maps: Tensor, weight: Tensor, geometry: Geometry) -> bool:
    """The limits are where timings of both routes cross, over 32 to 512 channels."""
    inputs, outputs = prod(geometry.size), prod(geometry.output)
    if not geometry.is_pointwise and (outputs > MOST_OUTPUT_PIXELS or inputs > MOST_INPUT_PIXELS):
        return False
    pixels_per_filter = len(maps) * outputs / len(weight)
    return pixels_per_filter <= (64 if maps.dtype == torch.bfloat16 else 8)


def convolve(maps: Tensor, weight: Tensor, bias: Tensor | None, geometry: Geometry) -> Tensor:
    if geometry.kernel == geometry.size and not any(geometry.padding):
        # A single pixel fits either layout, and batch norm's backward pass is ten times as slow
        # unless its input and gradient agree on one. Other layers all choose channels-first.
        result = _linear(_flat(maps), _flat(weight), bias)
        return result.view(*result.shape, *geometry.output)
    if geometry.is_pointwise:
        visited = (slice(None, None, step) for step in (1, *geometry.stride))
        pixels = maps.movedim(1, -1)[tuple(visited)].contiguous()
        return _linear(pixels, weight.flatten(1), bias).movedim(-1, 1)

    pixels = maps.movedim(1, -1).flatten(1, -2)  # batch, pixel, channel
    taps = weight.movedim(1, -1).flatten(1, -2)  # filter, tap, channel
    meetings = _meetings(geometry, maps.dtype)
    if pixels.shape[1] < taps.shape[1]:
        result = _by_spreading_taps(pixels, taps, bias, meetings)
    else:
        result = _by_gathering_patches(pixels, taps, bias, meetings)
    return result.unflatten(1, geometry.output).movedim(-1, 1)


def _by_spreading_taps(
    pixels: Tensor, taps: Tensor, bias: Tensor | None, meetings: Tensor
) -> Tensor:
    """One dense layer from the whole input map to the whole output map."""
    outputs, filters = len(meetings), len(taps)
    picks = meetings.transpose(1, 2).flatten(0, 1)  # (output, pixel), tap
    dense = _pick(picks, taps).view(filters * outputs, -1)
    if bias is not None:
        bias = bias.repeat_interleave(outputs)
    result = _linear(pixels.flatten(1), dense, bias)
    return result.unflatten(1, (filters, outputs)).transpose(1, 2).contiguous()


def _by_gathering_patches(
    pixels: Tensor, taps: Tensor, bias: Tensor | None, meetings: Tensor
) -> Tensor:
    picks = meetings.flatten(0, 1)  # (output, tap), pixel
    patches = _pick(picks, pixels).unflatten(1, meetings.shape[:2]).flatten(2)
    return _linear(patches, taps.flatten(1), bias)


def _flat(maps: Tensor) -> Tensor:
    return maps.flatten(1) if prod(maps.shape[2:]) == 1 else maps.movedim(1, -1).flatten(1)


def _linear(rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """PyTorch sends fp32 to MKL, which on AMD processors has a third of oneDNN's speed."""
    if rows.dtype == torch.float32 and torch.backends.mkldnn.is_available():
        return functional.linear(rows.to_mkldnn(), weight, bias).to_dense()
    return functional.linear(rows, weight, bias)


def _pick(picks: Tensor, tables: Tensor) -> Tensor:
    """The same rows from each table. Unlike indexing, this is as quick backward as forward."""
    return torch.bmm(picks.expand(len(tables), -1, -1), tables)


@lru_cache(maxsize=256)
def _meetings(geometry: Geometry, dtype: torch.dtype) -> Tensor:
    """Shaped output, tap, pixel: one where that output reads that pixel through that tap."""
    with torch.inference_mode(False):  # a training step may get the cached tensor later
        meetings = torch.ones(1, 1, 1, dtype=dtype)
        for (size, taps, step, pad), steps in zip(geometry.axes, geometry.output, strict=True):
            read = torch.arange(steps)[:, None] * step + torch.arange(taps) - pad
            meetings = torch.kron(meetings, (read[..., None] == torch.arange(size)).to(dtype))
        return meetings
