"""What a run on video stores beyond a run on images."""

from collections.abc import Iterable
from typing import Literal

from engine.records.base import Record
from engine.records.predictions import Pair
from engine.records.segments import to_labels

Segments = list[tuple[int, int, int]]
"""(start, end, phase) in predicted frames, half-open. Unlabelled frames lie in no segment."""


class Video(Record):
    """A validation or test video and its true phases."""

    name: str
    split: Literal["val", "test"]
    frames: int
    fps: float
    """Predicted frames a second."""
    truth: Segments

    def pair(self, predicted: Segments) -> Pair:
        return to_labels(self.truth, self.frames), to_labels(predicted, self.frames)


class Timeline(Record):
    raw: Segments
    smoothed: Segments


class PhaseResult(Record):
    """A trial's segmentation: of the validation videos as it trains, of all at its end."""

    decoder: str
    """The decoder that validation chose: `raw`, `centred_w8`, `causal_w8` or `viterbi`."""
    fold_decoders: list[str] = []
    """With folds, the one that each chose for its test videos. `decoder` is the kept fold's."""
    val_sweep: dict[str, float]
    """The run's metric on the validation videos, by decoder."""
    test_sweep: dict[str, float] = {}
    metrics: dict[str, float] = {}
    """The test scores with the chosen decoder, under the keys of `hsx score`."""
    raw_metrics: dict[str, float] = {}
    """The test scores without smoothing."""
    confusion: list[list[int]] = []
    """The number of test frames, by true phase and then by predicted phase."""
    background: int | None = None
    """The phase that forms no segments. Earlier runs have it only in their spec."""
    timelines: dict[str, Timeline]
    """The predicted segments, by the name of the video."""

    def videos_of(self, split: str, videos: Iterable[Video]) -> list[Video]:
        """Those that it has timelines for. A fold in training validates on others' test videos."""
        held = [video for video in videos if video.name in self.timelines]
        return [video for video in held if split == (video.split if self.metrics else "val")]
