"""One trial's videos under any decoder, for the phase view."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from engine.base.errors import BadInput
from engine.data.labels.vocabulary import Vocabulary
from engine.phases.decoders import RAW, Decoder
from engine.phases.probabilities import TrialProbabilities, read_probabilities
from engine.phases.sweep import decode_split
from engine.records.folds import fold_count
from engine.records.metrics import score, video_accuracy
from engine.records.predictions import Predictions
from engine.records.run import Run, Trial
from engine.records.segments import UNLABELLED, Segment, to_segments
from engine.results.phases import known_fps
from engine.store.folder import RunFolder
from engine.training.jobs import PROBABILITIES


@dataclass(frozen=True, eq=False)
class Decoded:
    """The predictions of one decoder, with their scores."""

    predictions: Predictions

    @cached_property
    def accuracies(self) -> list[float | None]:
        """Each video's accuracy, or None for one without labels."""
        return [video_accuracy(pair) for pair in self.predictions.pairs]

    @cached_property
    def scores(self) -> dict[str, float]:
        return score(self.predictions) if self.predictions.labelled else {}

    def mistakes(self, video: int) -> list[Segment]:
        """A video's stretches of labelled frames that are all wrong."""
        truth, predicted = self.predictions.pairs[video]
        return to_segments(np.where((truth != UNLABELLED) & (truth != predicted), 0, UNLABELLED))


class Decodings:
    """One trial's predictions on a split, by decoder.

    Any decoder works if the trial kept its probabilities. Otherwise only the two timelines in the
    record do: the raw one, and that of the decoder which validation chose.
    """

    def __init__(self, folder: RunFolder, run: Run, trial: Trial, split: str) -> None:
        assert trial.phases and run.data
        self.trial, self.result, self.split = trial, trial.phases, split
        self.phases = run.data.classes
        self.chosen = Decoder.named(self.result.decoder)
        self.videos = self.result.videos_of(split, run.videos.values())
        self._probabilities: TrialProbabilities | None = None
        with suppress(BadInput):
            found = read_probabilities(folder.trial(trial.id) / PROBABILITIES)
            held = [(video.name, len(video.truth)) for video in found.of_split(split)]
            if held == [(video.name, video.frames) for video in self.videos]:
                self._probabilities = found
        self._background, self._fps = _background(run, self._probabilities), known_fps(run)
        self._folds = fold_count(run)
        self._decoded: dict[Decoder, Decoded] = {}

    def fold(self, video: int) -> str:
        """Name the fold that predicted a video. It is empty without folds, or if that is lost."""
        if self._folds == 1:
            return ""
        if not self.result.metrics and self.trial.epochs:
            fold = self.trial.epochs[-1].fold
        elif self._probabilities:
            fold = self._probabilities.of_split(self.split)[video].fold
        else:
            return ""
        return f"fold {fold + 1}/{self._folds}"

    def can_decode(self, decoder: Decoder) -> bool:
        return self._probabilities is not None or decoder in (RAW, self.chosen)

    def under(self, decoder: Decoder) -> Decoded:
        if decoder not in self._decoded:
            self._decoded[decoder] = Decoded(self._predictions(decoder))
        return self._decoded[decoder]

    def _predictions(self, decoder: Decoder) -> Predictions:
        if self._probabilities and decoder != self.chosen:
            return decode_split(self._probabilities, self.split, decoder)
        pairs = []
        for video in self.videos:
            timeline = self.result.timelines[video.name]
            predicted = timeline.raw if decoder == RAW else timeline.smoothed
            pairs.append(video.pair(predicted))
        return Predictions(pairs, background=self._background, fps=self._fps)


def _background(run: Run, probabilities: TrialProbabilities | None) -> int | None:
    if probabilities:
        return probabilities.background
    assert run.data
    try:
        return Vocabulary(run.data.classes, {}).background(run.spec.phases.background)
    except BadInput:  # It was given by its id in a mapping file, which the run does not keep.
        return None
