"""The training loop's loader for temporal networks, which take one whole video a step."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from engine.records.network import EXAMPLE_FRAMES, Statistics
from engine.records.segments import UNLABELLED, Probabilities
from engine.training.criterion import class_weights
from engine.training.loader import Batch, Evaluation, Predict, to_device

if TYPE_CHECKING:  # It imports the readers of video, which a trial on images does not need.
    from engine.training.video_scores import VideoFold

FEWEST_STEPS_AN_EPOCH = 150
"""Sets of whole videos are small, so an epoch goes through them as often as this takes."""
ROWS_AT_ONCE = 1024
RESIDENT_BYTES = 2**28
"""A set up to this size stays in memory, since mapping a short video costs a tenth of its step."""


class SequenceLoader:
    """Reads each video's features from the cache when it is drawn, so memory stays bounded."""

    batch_size = 1

    def __init__(
        self, fold: "VideoFold", features: Mapping[int, Path], device: torch.device
    ) -> None:
        """`features` holds each video's (frames, features) file, by the video's number."""
        config = fold.config
        assert config.phases
        self._fold, self._features, self._device = fold, features, device
        is_small = sum(path.stat().st_size for path in features.values()) <= RESIDENT_BYTES
        self._resident: dict[int, NDArray[np.float32]] | None = {} if is_small else None
        self._train, self._seed, self._classes = config.train, config.seed, config.input.classes
        every = {number: fold.videos.videos[number].labels for number in fold.members("train")}
        self._labels = {number: own for number, own in every.items() if (own != UNLABELLED).any()}
        self._mean, self._std = _statistics([features[number] for number in self._labels])
        labels = np.concatenate([*self._labels.values()])
        cpu = torch.device("cpu")
        self.class_weights = class_weights(self._train.class_weights, labels, self._classes, cpu)
        self._targets = _target_rows(self._classes, self._train.label_smoothing, self.class_weights)
        count = len(self._labels)
        passes = math.ceil(FEWEST_STEPS_AN_EPOCH / count)
        self.steps_per_epoch = config.phases.clips_per_epoch or passes * count

    @property
    def statistics(self) -> Statistics:
        """The network sees (feature - mean) / deviation."""
        return self._mean.tolist(), self._std.tolist()

    def training_batches(self, epoch: int) -> Iterator[Batch]:
        # Each choice has its own stream, so that turning one off leaves the others as they are.
        order, timing, mixing, noise, dropout = np.random.default_rng([self._seed, epoch]).spawn(5)
        train, numbers, width = self._train, list(self._labels), len(self._mean)
        passes = math.ceil(self.steps_per_epoch / len(numbers))
        drawn = np.concatenate([order.permutation(numbers) for _ in range(passes)])
        for number in drawn[: self.steps_per_epoch].tolist():
            frames = len(self._labels[number])
            speed = (train.time_stretch or 1) ** timing.uniform(-1, 1)
            length, phase = max(1, round(frames / speed)), timing.random()
            features, targets, labelled = self._played(number, length, phase)
            if train.mixup:
                other, share = int(mixing.choice(numbers)), mixing.beta(train.mixup, train.mixup)
                theirs = self._played(other, length, phase)
                features.lerp_(theirs[0], 1 - share)
                targets.lerp_(theirs[1], 1 - share)
                labelled = share * labelled + (1 - share) * theirs[2]
            chance = train.feature_dropout or 0
            kept = (dropout.random(width) >= chance) / (1 - chance)
            shift = (train.feature_noise or 0) * noise.standard_normal(width)
            scale, offset = kept / self._std, kept * (shift - self._mean / self._std)
            affine = np.stack([scale, offset]).astype(np.float32)
            parts = features.numpy(), affine, targets.div_(max(labelled, 1)).numpy()
            yield tuple(to_device(part, self._device) for part in parts)

    def assemble(self, *batch: Tensor) -> tuple[Tensor, Tensor]:
        """The targets are each frame's weight on each class, as `temporal_loss` takes them."""
        features, (scale, offset), targets = batch
        return torch.addcmul(offset, features, scale, out=features).T[None], targets

    def example(self) -> Tensor:
        return self._standardised(self._read(next(iter(self._labels)))[:EXAMPLE_FRAMES])

    def evaluate(self, predict: Predict, at_once: int, *, test: bool = False) -> Evaluation:
        def label(number: int) -> Probabilities:
            inputs = self._standardised(self._read(number))
            return label_sequence(predict, inputs, self._train.test_stretch)

        return self._fold.evaluate(label, test=test)

    def _read(self, number: int) -> NDArray[np.float32]:
        if self._resident is None:
            return np.load(self._features[number], mmap_mode="r")
        if number not in self._resident:
            self._resident[number] = np.load(self._features[number])
        return self._resident[number]

    def _played(self, number: int, length: int, phase: float) -> tuple[Tensor, Tensor, float]:
        """A whole video in `length` frames: its features, targets and count of labelled frames."""
        labels = self._labels[number]
        rows = _rows_at_length(len(labels), length, phase)
        parts = self._read(number).take(rows, axis=0), self._targets[labels[rows]]
        features, targets = (torch.from_numpy(np.asarray(part)) for part in parts)
        return features, targets, int(np.count_nonzero(labels[rows] != UNLABELLED))

    def _standardised(self, features: NDArray[np.float32]) -> Tensor:
        return standardised(features, (self._mean, self._std), self._device)


def label_sequence(predict: Predict, inputs: Tensor, stretch: float | None) -> Probabilities:
    """From (1, features, frames) to (frames, classes), as a mean over three speeds or at one."""
    frames = inputs.shape[2]
    passes = [predict(inputs).softmax(dim=1)]
    for speed in (stretch, 1 / stretch) if stretch and stretch > 1 else ():
        rows = _rows_at_length(frames, max(1, round(frames / speed)), phase=0.5)
        played = inputs[0].T[to_device(rows, inputs.device)].T[None]
        passes.append(functional.interpolate(predict(played).softmax(dim=1), frames, mode="linear"))
    return torch.cat(passes).mean(dim=0).T.cpu().numpy()


def _rows_at_length(frames: int, length: int, phase: float) -> NDArray[np.intp]:
    """The frames that play a whole video in `length` steps, each taken at `phase` of its step."""
    return ((np.arange(length) + phase) * (frames / length)).astype(np.intp).clip(max=frames - 1)


def standardised(
    features: NDArray[np.float32],
    statistics: Sequence[Sequence[float] | NDArray],
    device: torch.device,
) -> Tensor:
    """From a video's (frames, features) to a temporal network's input, (1, features, frames)."""
    mean, std = (np.asarray(each, np.float32) for each in statistics)
    centred = np.subtract(np.asarray(features), mean, dtype=np.float32)
    return to_device(np.divide(centred, std, out=centred), device).T[None]


def _statistics(files: list[Path]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Each feature's mean and deviation. One that never varies is left at its scale."""
    origin = np.array(np.load(files[0], mmap_mode="r")[0])  # Sums around it keep their digits.
    count, sums, squares = 0, np.zeros(len(origin)), np.zeros(len(origin))
    for file in files:
        features = np.load(file, mmap_mode="r")
        for first in range(0, len(features), ROWS_AT_ONCE):
            part = features[first : first + ROWS_AT_ONCE] - origin
            count += len(part)
            sums += part.sum(axis=0)
            squares += np.einsum("td,td->d", part, part)
    std = np.sqrt((squares / count - (sums / count) ** 2).clip(min=0))
    return (origin + sums / count).astype(np.float32), np.where(std > 0, std, 1).astype(np.float32)


def _target_rows(classes: int, smoothing: float, weights: Tensor | None) -> NDArray[np.float32]:
    """The target of a frame of each class, and last that of an unlabelled one."""
    rows = (1 - smoothing) * np.eye(classes) + smoothing / classes
    rows *= 1 if weights is None else weights.numpy()[:, None]
    return np.vstack([rows, np.zeros(classes)]).astype(np.float32)
