"""Where a convolution's kernel meets its input."""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import prod

Sizes = tuple[int, ...]


@dataclass(frozen=True)
class Geometry:
    """An undilated convolution over one size of input. Each field has an entry per axis."""

    size: Sizes
    kernel: Sizes
    stride: Sizes
    padding: Sizes

    @property
    def axes(self) -> list[tuple[int, int, int, int]]:
        return list(zip(self.size, self.kernel, self.stride, self.padding, strict=True))

    @property
    def output(self) -> Sizes:
        return tuple((size + 2 * pad - taps) // step + 1 for size, taps, step, pad in self.axes)

    @property
    def is_pointwise(self) -> bool:
        return prod(self.kernel) == 1 and not any(self.padding)

    @property
    def live_taps(self) -> tuple[slice, ...]:
        """The box of taps outside which the kernel only ever meets padding."""
        return tuple(
            slice(max(0, pad - (steps - 1) * step), min(taps, pad + size))
            for (size, taps, step, pad), steps in zip(self.axes, self.output, strict=True)
        )

    def trimmed(self) -> Geometry:
        """The same convolution with only its live taps, where even padding can express that."""
        live = self.live_taps
        kernel = tuple(taps.stop - taps.start for taps in live)
        padding = tuple(pad - taps.start for pad, taps in zip(self.padding, live, strict=True))
        smaller = replace(self, kernel=kernel, padding=padding)
        return smaller if min(kernel) > 0 and smaller.output == self.output else self
