"""Convolutions over small maps as matrix products.

oneDNN repacks a convolution's weights on each of its three passes. That costs as much as applying
them to several hundred pixels, which is all that a batch of small maps has. A matrix product
takes the weights as they lie.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from engine.accelerate.geometry import Geometry

MOST_OUTPUT_PIXELS = 4
# Patches are picked by a product with a matrix of zeros and ones, whose cost grows with the map.
MOST_INPUT_PIXELS = 64


def suits(maps: Tensor, weight: Tensor, geometry: Geometry) -> bool:
    """Return whether a matrix product is quicker, going by timings over 32 to 512 channels."""
    inputs, outputs = prod(geometry.size), prod(geometry.output)
    if not geometry.is_pointwise and (outputs > MOST_OUTPUT_PIXELS or inputs > MOST_INPUT_PIXELS):
        return False
    if geometry.is_pointwise and maps.ndim == 5 and maps.dtype != torch.bfloat16:
        return True  # PyTorch would pass over oneDNN, for a kernel that answers channels-first.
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
    if copies := _dense_copies(geometry, len(taps)):
        dense = _GatherRows.apply(taps.flatten(0, 1), copies).view(-1, prod(pixels.shape[1:]))
        biases = None if bias is None else bias.repeat(prod(geometry.output))
        result = _linear(pixels.flatten(1), dense, biases)
    else:
        # A product with zeros and ones supplies the padding, and is as quick backward as forward.
        mask = _tap_mask(geometry, maps.dtype)
        picks = mask.flatten(0, 1).expand(len(pixels), -1, -1)
        patches = torch.bmm(picks, pixels).view(len(pixels), len(mask), -1)
        result = _linear(patches, taps.flatten(1), bias)
    return result.view(len(maps), *geometry.output, len(taps)).movedim(-1, 1)


@dataclass(frozen=True)
class _Copies:
    """How a kernel's rows, one for each filter and tap, fill a dense layer from map to map."""

    sources: Tensor
    """The kernel's row for each output, filter and pixel."""
    by_source: Tensor
    """The indices of `sources`, sorted by row."""
    starts: Tensor
    """Where each row's places start in `by_source`."""


class _GatherRows(torch.autograd.Function):
    """Indexing, with a backward pass that sums in fp32 and is several times as quick as its own."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, copies: _Copies) -> Tensor:
        ctx.copies = copies
        return rows.index_select(0, copies.sources)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        copies = ctx.copies
        return functional.embedding_bag(copies.by_source, gradient, copies.starts, mode="sum"), None


@lru_cache(maxsize=256)
def _dense_copies(geometry: Geometry, filters: int) -> _Copies | None:
    """Return None unless every output reads every pixel, so a dense layer multiplies no zeros."""
    mask = _tap_mask(geometry, torch.int64)
    if not mask.any(dim=1).all():
        return None
    taps = prod(geometry.kernel)
    first_rows = torch.arange(filters)[:, None] * taps
    sources = (mask.argmax(dim=1)[:, None] + first_rows).flatten()
    in_order, by_source = sources.sort(stable=True)
    return _Copies(sources, by_source, torch.searchsorted(in_order, torch.arange(filters * taps)))


def _flat(maps: Tensor) -> Tensor:
    return maps.flatten(1) if prod(maps.shape[2:]) == 1 else maps.movedim(1, -1).flatten(1)


def _linear(rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Apply a linear layer through oneDNN, as MKL has a third of its fp32 speed on AMD CPUs."""
    if rows.dtype == torch.float32 and torch.backends.mkldnn.is_available():
        return functional.linear(rows.to_mkldnn(), weight, bias).to_dense()
    return functional.linear(rows, weight, bias)


@lru_cache(maxsize=256)
def _tap_mask(geometry: Geometry, dtype: torch.dtype) -> Tensor:
    """Build an (output, tap, pixel) mask of which pixel each output reads through each tap."""
    with torch.inference_mode(False):  # a training step may get the cached tensor later
        mask = torch.ones(1, 1, 1, dtype=dtype)
        for (size, taps, step, pad), steps in zip(geometry.axes, geometry.output, strict=True):
            read = torch.arange(steps)[:, None] * step + torch.arange(taps) - pad
            mask = torch.kron(mask, (read[..., None] == torch.arange(size)).to(dtype))
        return mask
