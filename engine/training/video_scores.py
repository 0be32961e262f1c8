"""From the probabilities of a trial's videos to its evaluation."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from engine.data.videos.prepared import open_videos
from engine.phases.decoders import candidates
from engine.phases.probabilities import TrialProbabilities, VideoProbabilities, write_probabilities
from engine.phases.sweep import sweep
from engine.phases.viterbi import learn_transitions
from engine.records.config import TrialConfig
from engine.records.metrics import METRICS
from engine.records.segments import Probabilities
from engine.training.jobs import PROBABILITIES, InputFiles
from engine.training.loader import Evaluation


class VideoFold:
    """The videos of one fold, and how a network's labels for them are decoded and scored."""

    def __init__(self, config: TrialConfig, files: InputFiles, folder: Path, fold: int = 0) -> None:
        """`folder` gets the probabilities of each evaluation, which live views read."""
        self.config, self.videos = config, open_videos(files.entry)
        self._partition, self._folder, self._fold = files.partition, folder, fold
        labels = [self.videos.videos[number].labels for number in self.members("train")]
        self._transitions = learn_transitions(labels, len(self.videos.phases))

    def members(self, split: str) -> list[int]:
        return self._partition.members(split, self._fold).tolist()

    def evaluate(self, label: Callable[[int], Probabilities], *, test: bool) -> Evaluation:
        """`label` gives the probabilities of the video that has this number."""
        about, groups = self.videos, self._partition.groups
        videos = [
            VideoProbabilities(
                about.videos[number].name,
                split,
                label(number),
                about.videos[number].labels,
                example=number,
                group=None if groups is None else int(groups[number]),
            )
            for split in (("val", "test") if test else ("val",))
            for number in self.members(split)
        ]
        trial = TrialProbabilities(
            about.phases,
            about.fps,
            about.background,
            self._transitions,
            videos,
            rate_is_known=about.rate_is_known,
        )
        write_probabilities(self._folder / PROBABILITIES, trial)
        return evaluate_videos(trial, self.config)


def evaluate_videos(trial: TrialProbabilities, config: TrialConfig, kept: int = 0) -> Evaluation:
    """Return the best decoder's predictions, with the loss of the raw probabilities."""
    assert config.phases
    decoders = candidates(config.phases.windows, config.phases.online, config.strict_viterbi)
    result, predictions = sweep(trial, decoders, METRICS[config.metric], kept)
    loss = METRICS["log_loss"].of(predictions["val"])
    return Evaluation(predictions, np.nan if loss is None else loss, result, trial)
