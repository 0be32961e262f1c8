# mypy: allow-untyped-defs
"""Triton kernels for depthwise 3D convolutions over channels-last clips.

A program takes a tile of pixels by channels. Neighbouring lanes read neighbouring channels, so
loads coalesce for any channel count, X3D's 54 and 108 included. Sums are in fp32.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable

from engine.accelerate.geometry import Geometry, Sizes

TILE = {"PIXELS": 32, "LANES": 64}
TILES_IN_A_PARTIAL_SUM = 32


def convolve(clips: Tensor, weight: Tensor, geometry: Geometry) -> Tensor:
    clips = clips.contiguous(memory_format=torch.channels_last_3d)
    return _TritonDepthwise.apply(clips, weight, geometry)


class _TritonDepthwise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, clips: Tensor, weight: Tensor, geometry: Geometry) -> Tensor:
        taps = weight.flatten(1).T.contiguous()  # tap, channel
        ctx.save_for_backward(clips, taps)
        ctx.geometry = geometry
        return _apply_taps(clips, taps, geometry, backward=False)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        clips, taps = ctx.saved_tensors
        gradient = gradient.contiguous(memory_format=torch.channels_last_3d)
        for_input, for_weight, _ = ctx.needs_input_grad
        return (
            _apply_taps(gradient, taps, ctx.geometry, backward=True) if for_input else None,
            _weight_gradient(gradient, clips, ctx.geometry) if for_weight else None,
            None,
        )


def _apply_taps(source: Tensor, taps: Tensor, geometry: Geometry, backward: bool) -> Tensor:
    channels, size = source.shape[1], geometry.size if backward else geometry.output
    target = source.new_empty(len(source), *size, channels)
    pixels = target.numel() // channels
    grid = triton.cdiv(pixels, TILE["PIXELS"]), triton.cdiv(channels, TILE["LANES"])
    shapes = _shapes(geometry, channels, source=tuple(source.shape[2:]), target=size)
    _apply_taps_kernel[grid](source, taps, target, pixels, BACKWARD=backward, **shapes, **TILE)
    return target.movedim(-1, 1)


def _weight_gradient(gradient: Tensor, clips: Tensor, geometry: Geometry) -> Tensor:
    """Add up partial sums afterwards, since atomic additions would not be deterministic."""
    channels, taps = clips.shape[1], torch.Size(geometry.kernel).numel()
    pixels = gradient.numel() // channels
    parts = triton.cdiv(pixels, TILE["PIXELS"] * TILES_IN_A_PARTIAL_SUM)
    sums = clips.new_empty(parts, taps, channels, dtype=torch.float32)
    grid = parts * taps, triton.cdiv(channels, TILE["LANES"])
    shapes = _shapes(geometry, channels, source=geometry.size, target=geometry.output)
    _weight_gradient_kernel[grid](
        clips, gradient, sums, pixels, TILES=TILES_IN_A_PARTIAL_SUM, **shapes, **TILE
    )
    return sums.sum(0).T.reshape(channels, 1, *geometry.kernel)


def _shapes(geometry: Geometry, channels: int, source: Sizes, target: Sizes) -> dict[str, Any]:
    """Pass the shapes as compile-time constants, which turns divisions into multiplications."""
    return {
        "CHANNELS": channels,
        "SOURCE": source,
        "TARGET": target,
        "KERNEL": geometry.kernel,
        "STRIDE": geometry.stride,
        "PADDING": geometry.padding,
    }


@triton.jit
def _partner(pixel, tap, SOURCE, TARGET, KERNEL, STRIDE, PADDING, BACKWARD: tl.constexpr):
    """Find the source pixel that each target pixel reads through `tap`, and whether it exists."""
    partner = pixel * 0
    exists = pixel >= 0
    span = 1
    for axis in tl.static_range(2, -1, -1):
        at, offset = pixel % TARGET[axis], tap % KERNEL[axis] - PADDING[axis]
        if BACKWARD:
            exists = exists & (at >= offset) & ((at - offset) % STRIDE[axis] == 0)
            other = (at - offset) // STRIDE[axis]
        else:
            other = at * STRIDE[axis] + offset
        exists = exists & (other >= 0) & (other < SOURCE[axis])
        partner += other * span
        span *= SOURCE[axis]
        pixel, tap = pixel // TARGET[axis], tap // KERNEL[axis]
    return partner + pixel * span, exists


@triton.jit
def _tile(clips, pixel, wanted, channel, CHANNELS: tl.constexpr):
    mask = wanted[:, None] & (channel < CHANNELS)[None, :]
    places = clips + pixel[:, None] * CHANNELS + channel[None, :]
    return tl.load(places, mask, other=0.0).to(tl.float32)


@triton.jit
def _apply_taps_kernel(
    source, taps, target, pixels, BACKWARD: tl.constexpr, CHANNELS: tl.constexpr,
    SOURCE: tl.constexpr, TARGET: tl.constexpr, KERNEL: tl.constexpr, STRIDE: tl.constexpr,
    PADDING: tl.constexpr, PIXELS: tl.constexpr, LANES: tl.constexpr,
):  # fmt: skip
    pixel = tl.program_id(0) * PIXELS + tl.arange(0, PIXELS)
    channel = tl.program_id(1) * LANES + tl.arange(0, LANES)
    total = tl.zeros((PIXELS, LANES), tl.float32)
    for tap in range(KERNEL[0] * KERNEL[1] * KERNEL[2]):
        partner, exists = _partner(pixel, tap, SOURCE, TARGET, KERNEL, STRIDE, PADDING, BACKWARD)
        weight = tl.load(taps + tap * CHANNELS + channel, channel < CHANNELS, other=0.0)
        values = _tile(source, partner, exists & (pixel < pixels), channel, CHANNELS)
        total += values * weight.to(tl.float32)[None, :]
    mask = (pixel < pixels)[:, None] & (channel < CHANNELS)[None, :]
    places = target + pixel[:, None] * CHANNELS + channel[None, :]
    tl.store(places, total.to(target.dtype.element_ty), mask)


@triton.jit
def _weight_gradient_kernel(
    clips, gradient, sums, pixels, TILES: tl.constexpr, CHANNELS: tl.constexpr,
    SOURCE: tl.constexpr, TARGET: tl.constexpr, KERNEL: tl.constexpr, STRIDE: tl.constexpr,
    PADDING: tl.constexpr, PIXELS: tl.constexpr, LANES: tl.constexpr,
):  # fmt: skip
    # The taps of one part run side by side, so that they share its pixels in the cache.
    taps = KERNEL[0] * KERNEL[1] * KERNEL[2]
    part, tap = tl.program_id(0) // taps, tl.program_id(0) % taps
    channel = tl.program_id(1) * LANES + tl.arange(0, LANES)
    total = tl.zeros((PIXELS, LANES), tl.float32)
    for tile in range(TILES):
        pixel = (part * TILES + tile) * PIXELS + tl.arange(0, PIXELS)
        partner, exists = _partner(pixel, tap, SOURCE, TARGET, KERNEL, STRIDE, PADDING, False)
        wanted = exists & (pixel < pixels)
        values = _tile(clips, partner, wanted, channel, CHANNELS)
        total += values * _tile(gradient, pixel, wanted, channel, CHANNELS)
    tl.store(sums + tl.program_id(0) * CHANNELS + channel, tl.sum(total, 0), channel < CHANNELS)
