"""The training loop's loader for video clips."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from engine.records.segments import UNLABELLED, Labels, Probabilities
from engine.training.augment import Augmenter, Preprocessor, draw_augmentation
from engine.training.clip_layout import Classify, ClipLayout, label_video
from engine.training.criterion import class_weights
from engine.training.loader import Batch, Evaluation, Predict, Targets, to_device
from engine.training.video_scores import VideoFold


def classifier(predict: Predict, preprocessor: Preprocessor, device: torch.device) -> Classify:
    def classify(clips: NDArray[np.uint8]) -> NDArray[np.floating]:
        logits = predict(preprocessor.plain(torch.from_numpy(clips).to(device)))
        return logits.softmax(dim=1).cpu().numpy()

    return classify


class ClipLoader:
    """Streams clips from the cache, each around a labelled training frame drawn at random."""

    def __init__(self, fold: VideoFold, device: torch.device) -> None:
        config, self._fold = fold.config, fold
        phases, train = config.phases, config.train
        assert phases and train.batch_size
        self._train, self._seed, self._device = train, config.seed, device
        self._layout, self._size = ClipLayout.of(phases), config.input.shape[-2:]
        self._augmenter = Augmenter(config.input, train, device)
        self._preprocessor = self._augmenter.preprocessor

        self._videos = [fold.videos.videos[number] for number in fold.members("train")]
        labels = [video.labels for video in self._videos]
        labelled = [np.flatnonzero(each != UNLABELLED) for each in labels]
        owners = np.repeat(np.arange(len(labels)), [len(frames) for frames in labelled])
        self._anchors = np.column_stack([owners, np.concatenate(labelled)])  # (video, frame)
        self.class_weights = class_weights(
            train.class_weights, np.concatenate(labels), config.input.classes, device
        )

        self.batch_size = train.batch_size
        clips = phases.clips_per_epoch or len(self._anchors) // self._layout.length
        self.steps_per_epoch = max(1, clips // self.batch_size)

    def training_batches(self, epoch: int) -> Iterator[Batch]:
        random = np.random.default_rng([self._seed, epoch])
        draws = self._augmenter.draws(self._seed, epoch)
        for anchors in self._draw_anchors(random):
            places = random.integers(self._layout.length, size=len(anchors))
            clips, targets = zip(*map(self._clip, *anchors.T, places), strict=True)
            moves = draw_augmentation(random, len(anchors), self._size, self._train)
            pixels, *mix = self._augmenter.begin(self._on_device(np.stack(clips)), draws)
            yield pixels, self._on_device(np.stack(targets)), self._on_device(moves), *mix

    def assemble(self, *batch: Tensor) -> tuple[Tensor, Targets]:
        clips, targets, moves, *mix = batch
        return self._augmenter.finish(targets, moves, clips, *mix)

    def example(self) -> Tensor:
        clips = [self._clip(video, frame, 0)[0] for video, frame in self._anchors[[0, -1]]]
        return self._preprocessor.plain(self._on_device(np.stack(clips)))

    def evaluate(self, predict: Predict, at_once: int, *, test: bool = False) -> Evaluation:
        classify = classifier(predict, self._preprocessor, self._device)

        def label(number: int) -> Probabilities:
            frames = self._fold.videos.videos[number].frames()
            return label_video(classify, frames, self._layout, at_once)

        return self._fold.evaluate(label, test=test)

    def _draw_anchors(self, random: np.random.Generator) -> NDArray[np.integer]:
        """Draw (steps, batch, 2) anchors, one from each equal stretch of the frames."""
        count = self.steps_per_epoch * self.batch_size
        shares = (random.permutation(count) + random.random(count)) / count
        chosen = self._anchors[(shares * len(self._anchors)).astype(np.intp)]
        return chosen.reshape(self.steps_per_epoch, self.batch_size, 2)

    def _clip(self, index: int, frame: int, place: int) -> tuple[NDArray[np.uint8], Labels]:
        video = self._videos[index]
        if self._layout.head == "clip":
            indices = self._layout.centred_on(frame, len(video.labels))
            return video.frames()[indices], np.asarray(video.labels[frame])
        indices = self._layout.holding(frame, place, len(video.labels))
        return video.frames()[indices], video.labels[indices]

    def _on_device(self, array: NDArray) -> Tensor:
        return to_device(array, self._device)
