"""What the training loop needs from its data, be that images, clips or whole videos."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from numpy.typing import NDArray
from torch import Tensor

from engine.phases.probabilities import TrialProbabilities
from engine.records.phases import PhaseResult
from engine.records.predictions import Predictions

Batch = tuple[Tensor, ...]
"""Tensors on the device that determine one training batch. Only whole videos vary in shape."""

Predict = Callable[[Tensor], Tensor]
"""A function from a batch of inputs to float32 logits, in evaluation mode and without gradients."""


class MixedTargets(NamedTuple):
    own: Tensor
    other: Tensor
    share: Tensor
    """How much of each input is the example with the label `own`."""


Targets = Tensor | MixedTargets


def to_device(array: NDArray, device: torch.device) -> Tensor:
    """Copy an array without waiting for the device."""
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


@dataclass(frozen=True)
class Evaluation:
    predictions: dict[str, Predictions]
    """The predictions for `val`, and for `test` if they were asked for."""
    val_loss: float
    phases: PhaseResult | None = None
    probabilities: TrialProbabilities | None = None
    """On video, what `predictions` and `phases` were decoded from."""


class Loader(Protocol):
    batch_size: int
    steps_per_epoch: int
    class_weights: Tensor | None

    def training_batches(self, epoch: int) -> Iterator[Batch]:
        """Yield one for each step. They depend on the seed and the epoch, and on nothing else."""

    def assemble(self, *batch: Tensor) -> tuple[Tensor, Targets]:
        """Make the augmented inputs and their targets, in which -1 is unlabelled.

        It uses only fixed-shape device operations and no random draws, so a graph can capture it.
        """

    def example(self) -> Tensor:
        """A small batch of inputs like those of `assemble`."""

    def evaluate(self, predict: Predict, at_once: int, *, test: bool = False) -> Evaluation:
        """Label the validation data, and with `test` the test data too, in batches of `at_once`."""
