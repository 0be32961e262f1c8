"""What the training loop needs from its data, be that images or video clips."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from torch import Tensor

from engine.records.phases import PhaseResult

Batch = tuple[Tensor, ...]
"""Tensors on the device, of the same shapes at every step, that determine one training batch."""

Predict = Callable[[Tensor], Tensor]
"""From a batch of inputs to float32 logits, in evaluation mode and without gradients."""


@dataclass(frozen=True)
class Evaluation:
    accuracy: float
    loss: float
    phases: PhaseResult | None = None
    predicted: frozenset[int] = frozenset()
    """The classes that were predicted for any image."""


@dataclass(frozen=True)
class Finding:
    """A trial's last word."""

    val: Evaluation
    test_accuracy: float | None
    phases: PhaseResult | None = None
    files: tuple[str, ...] = ()
    """Names of the files that were written into the trial's folder."""
    predicted: frozenset[int] = frozenset()
    """The classes that were predicted for any test image."""


class Loader(Protocol):
    steps_per_epoch: int

    def training_batches(self, epoch: int) -> Iterator[Batch]:
        """One for each step. They depend on the seed and the epoch, and on nothing else."""

    def assemble(self, *batch: Tensor) -> tuple[Tensor, Tensor]:
        """Augmented inputs and their targets, in which -1 is unlabelled.

        Only fixed-shape device operations and no random draws, so that a graph can capture it.
        """

    def example(self) -> Tensor:
        """A small batch like those of `assemble`."""

    def validate(self, predict: Predict) -> Evaluation: ...

    def conclude(self, predict: Predict, folder: Path, *, test: bool) -> Finding:
        """Make every remaining choice on validation data; then, if asked, score the test data."""
