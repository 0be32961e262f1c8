"""Choosing between cuDNN and the Triton kernels for a depthwise 3D convolution.

Which is quicker depends on the GPU, the cuDNN release and the shape. So the first training step
tries both on its own data, as `cudnn.benchmark` does among cuDNN's kernels.
"""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from engine.accelerate.geometry import Geometry

log = logging.getLogger(__name__)

Convolve = Callable[[Tensor, Tensor], Tensor]
MOST_ELEMENTS = 2**30
"""The kernels index with 32 bits."""
TOLERANCE = 0.02
TIMED_PASSES = 3

_routes: dict[tuple[Geometry, int, torch.dtype], Convolve] = {}


def suits(clips: Tensor, weight: Tensor, bias: Tensor | None) -> bool:
    return (
        clips.ndim == 5
        and clips.dtype == weight.dtype != torch.float64
        and clips.numel() < MOST_ELEMENTS
        and bias is None
    )


def convolve(clips: Tensor, weight: Tensor, geometry: Geometry) -> Tensor:
    key = geometry, len(weight), clips.dtype
    stock = partial(geometry.stock, bias=None, groups=len(weight))
    if key not in _routes and torch.is_grad_enabled():
        _routes[key], reason = _choose(stock, clips, weight, geometry)
        log.info("depthwise convolution of %d x %s: %s", len(weight), geometry.size, reason)
    return _routes.get(key, stock)(clips, weight)


def _choose(
    stock: Convolve, clips: Tensor, weight: Tensor, geometry: Geometry
) -> tuple[Convolve, str]:
    incoming = _incoming_gradient(stock(clips.detach(), weight.detach()))
    expected, stock_seconds = _benchmark(stock, clips, weight, incoming)
    try:
        from engine.accelerate import depthwise_triton

        ours = partial(depthwise_triton.convolve, geometry=geometry)
        actual, seconds = _benchmark(ours, clips, weight, incoming)
    except Exception as error:  # Triton may be missing, or find no C compiler for its launcher.
        return stock, f"cuDNN, since Triton failed ({error})"
    for got, wanted in zip(actual, expected, strict=True):
        if not _norm(got - wanted) <= TOLERANCE * _norm(wanted):
            return stock, "cuDNN, since Triton's result differed"
    if seconds < stock_seconds:
        return ours, f"Triton, {stock_seconds / seconds:.1f}x as fast as cuDNN"
    return stock, f"cuDNN, {seconds / stock_seconds:.1f}x as fast as Triton"


def _incoming_gradient(output: Tensor) -> Tensor:
    """Scale `output` to a norm of about 1 in each channel.

    The weight's gradient sums over all pixels, and would otherwise overflow fp16.
    """
    scale = output.shape[1] ** 0.5 / (_norm(output).item() or 1.0)
    return output * scale


def _norm(values: Tensor) -> Tensor:
    return torch.linalg.vector_norm(values, dtype=torch.float32)


def _benchmark(
    route: Convolve, clips: Tensor, weight: Tensor, incoming: Tensor
) -> tuple[tuple[Tensor, ...], float]:
    """Return the output, both gradients and the best time. It draws no random numbers."""
    operands = clips.detach().requires_grad_(), weight.detach().requires_grad_()
    laps = []
    for _ in range(1 + TIMED_PASSES):
        torch.cuda.synchronize()
        started = time.perf_counter()
        output = route(*operands)
        gradients = torch.autograd.grad(output, operands, incoming)
        torch.cuda.synchronize()
        laps.append(time.perf_counter() - started)
    return (output.detach(), *gradients), min(laps)
