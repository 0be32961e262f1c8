"""The sizes of a convolution, and which taps of its kernel overlap the input."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any

from torch import Tensor
from torch.autograd import Function
from torch.nn import functional

Sizes = tuple[int, ...]


@dataclass(frozen=True)
class Geometry:
    """An undilated convolution over one size of input. Each field has an entry per axis."""

    size: Sizes
    kernel: Sizes
    stride: Sizes
    padding: Sizes

    @cached_property
    def axes(self) -> list[tuple[int, int, int, int]]:
        return list(zip(self.size, self.kernel, self.stride, self.padding, strict=True))

    @cached_property
    def output(self) -> Sizes:
        return tuple((size + 2 * pad - taps) // step + 1 for size, taps, step, pad in self.axes)

    @cached_property
    def is_pointwise(self) -> bool:
        return prod(self.kernel) == 1 and not any(self.padding)

    @cached_property
    def live_taps(self) -> tuple[slice, ...]:
        """The box of taps outside which the kernel only ever meets padding."""
        return tuple(
            slice(max(0, pad - (steps - 1) * step), min(taps, pad + size))
            for (size, taps, step, pad), steps in zip(self.axes, self.output, strict=True)
        )

    def stock(self, maps: Tensor, weight: Tensor, bias: Tensor | None, groups: int = 1) -> Tensor:
        """Compute the convolution with PyTorch's own kernel."""
        convolve = functional.conv2d if len(self.size) == 2 else functional.conv3d
        if maps.is_cpu and self.output[-1] == 1 and self.stride[-1] > 1 and any(self.padding):
            # In bf16, oneDNN would leave uninitialised memory in the weights' gradient.
            padded = functional.pad(maps, [pad for pad in self.padding[::-1] for _ in range(2)])
            return convolve(padded, weight, bias, self.stride, groups=groups)
        return convolve(maps, weight, bias, self.stride, self.padding, groups=groups)

    def spans(self, axis: int) -> list[tuple[slice, slice]]:
        """List, for each tap along `axis`, the outputs that read no padding, and their inputs."""
        size, taps, step, pad = self.axes[axis]
        spans = []
        for offset in range(-pad, taps - pad):
            first = max(0, -(offset // step))
            stop = max(first, min(self.output[axis], (size - 1 - offset) // step + 1))
            start = first * step + offset
            spans.append((slice(first, stop), slice(start, start + (stop - first) * step, step)))
        return spans

    @cached_property
    def trimmed(self) -> Geometry:
        """The same convolution with only its live taps, where even padding can express that."""
        live = self.live_taps
        kernel = tuple(taps.stop - taps.start for taps in live)
        padding = tuple(pad - taps.start for pad, taps in zip(self.padding, live, strict=True))
        smaller = replace(self, kernel=kernel, padding=padding)
        return smaller if min(kernel) > 0 and smaller.output == self.output else self


class StockForward(Function):
    """PyTorch's own convolution, for subclasses that replace only its backward pass."""

    @staticmethod
    def forward(
        ctx: Any, maps: Tensor, weight: Tensor, bias: Tensor | None, geometry: Geometry
    ) -> Tensor:
        ctx.save_for_backward(maps, weight)
        ctx.geometry = geometry
        return geometry.stock(maps, weight, bias, groups=maps.shape[1] // weight.shape[1])
