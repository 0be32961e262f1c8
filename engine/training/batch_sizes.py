"""How many inputs evaluation and attacks take at once, so as to need no more than training."""

from dataclasses import dataclass
from functools import cached_property

from torch import Tensor, nn

from engine.training.clip_layout import PIXELS_A_BATCH as PIXELS_IN_A_BATCH_OF_CLIPS
from engine.training.footprint import map_bytes

PIXELS_IN_A_BATCH_OF_IMAGES = 2**17
NEGLIGIBLE_BYTES_ON_THE_CPU = 2**28
"""Less than a worker takes to import torch. A batch's size decides how its sums are rounded, so
it is not worth changing for less."""


@dataclass(frozen=True)
class BatchSizes:
    """The sizes follow from shapes alone, so that a resumed trial gets the same ones."""

    model: nn.Module
    """The network without the rewrites, whose copies of weights would count as maps."""
    example: Tensor
    batch_size: int
    precision: str
    """Like `batch_size`, that of training."""

    def for_evaluation(self, precision: str) -> int:
        # A pass without gradients holds only some of the maps that a training step holds.
        safe = max(1, self.batch_size * _width(self.precision) // _width(precision))
        if not self.example.is_cpu or self.example.ndim == 3:  # A whole video goes alone.
            return safe
        is_video = self.example.ndim == 5
        pixels = PIXELS_IN_A_BATCH_OF_CLIPS if is_video else PIXELS_IN_A_BATCH_OF_IMAGES
        quickest = max(1, pixels // self.example[0, 0].numel())
        if quickest <= self.batch_size:
            return quickest
        return max(safe, self._fitting(quickest, self._evaluation_values * _width(precision)))

    def for_attack(self) -> int:
        """An attack runs in fp32, and needs gradients even in a part that training leaves alone."""
        attacked = self.example.detach().requires_grad_()
        return self._fitting(self.batch_size, self._values(attacked, True) * _width("fp32"))

    def _fitting(self, wanted: int, bytes_each: int) -> int:
        if self.example.is_cpu and wanted * bytes_each <= NEGLIGIBLE_BYTES_ON_THE_CPU:
            return wanted
        in_training = self.batch_size * self._training_values * _width(self.precision)
        return max(1, min(wanted, in_training // bytes_each))

    @cached_property
    def _evaluation_values(self) -> int:
        return self._values(self.example, False)

    @cached_property
    def _training_values(self) -> int:
        return self._values(self.example, True)

    def _values(self, inputs: Tensor, gradients: bool) -> int:
        """The most values that the maps of one input hold at once."""
        return map_bytes(self.model, inputs[:1], gradients) // _width("fp32")


def _width(precision: str) -> int:
    return 4 if precision == "fp32" else 2
