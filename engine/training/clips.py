"""The training loop's loader for video clips."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from engine.data.videos.prepared import open_videos
from engine.phases.probabilities import TrialProbabilities, VideoProbabilities, write_probabilities
from engine.phases.viterbi import learn_transitions
from engine.records.config import TrialConfig
from engine.records.segments import UNLABELLED, Labels
from engine.training.augment import Augmenter, Preprocessor, draw_augmentation
from engine.training.clip_layout import Classify, ClipLayout, label_video
from engine.training.criterion import class_weights
from engine.training.jobs import PROBABILITIES, InputFiles
from engine.training.loader import Batch, Evaluation, Predict, Targets, to_device
from engine.training.video_scores import evaluate_videos


def classifier(predict: Predict, preprocessor: Preprocessor, device: torch.device) -> Classify:
    def classify(clips: NDArray[np.uint8]) -> NDArray[np.floating]:
        logits = predict(preprocessor.plain(torch.from_numpy(clips).to(device)))
        return logits.softmax(dim=1).cpu().numpy()

    return classify


class ClipLoader:
    """Streams clips from the cache, each around a labelled training frame drawn at random."""

    def __init__(
        self,
        config: TrialConfig,
        files: InputFiles,
        device: torch.device,
        folder: Path,
        fold: int = 0,
    ) -> None:
        """`folder` gets the probabilities of each evaluation, which live views read."""
        phases, train = config.phases, config.train
        assert phases and train.batch_size
        self._set, self._config = open_videos(files.entry), config
        self._partition, self._fold = files.partition, fold
        self._train, self._seed, self._device, self._folder = train, config.seed, device, folder
        self._layout, self._size = ClipLayout.of(phases), config.input.shape[-2:]
        self._augmenter = Augmenter(config.input, train, device)
        self._preprocessor = self._augmenter.preprocessor

        self._videos = self._set.of_split("train", files.partition, fold)
        labels = [video.labels for video in self._videos]
        self._transitions = learn_transitions(labels, len(self._set.phases))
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
        """Return the best decoder's predictions, with the loss of the raw probabilities."""
        classify, about = classifier(predict, self._preprocessor, self._device), self._set
        groups = self._partition.groups
        videos = [
            VideoProbabilities(
                video.name,
                split,
                label_video(classify, video.frames(), self._layout, at_once),
                video.labels,
                example=number,
                group=None if groups is None else int(groups[number]),
            )
            for split in (("val", "test") if test else ("val",))
            for number in self._partition.members(split, self._fold).tolist()
            for video in [about.videos[number]]
        ]
        trial = TrialProbabilities(
            about.phases, about.fps, about.background, self._transitions, videos
        )
        write_probabilities(self._folder / PROBABILITIES, trial)
        return evaluate_videos(trial, self._config)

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
