"""What a trained network says of a new image or video. Free of torch."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ImagePrediction:
    file: str
    label: str
    confidence: float
    """The label's probability."""
    probabilities: dict[str, float]


@dataclass(frozen=True)
class PredictedSegment:
    start_frame: int
    end_frame: int
    """Both count the file's own frames, from 0, with the end included."""
    start_seconds: float
    end_seconds: float
    phase: str
    confidence: float
    """The phase's mean probability over the segment, before smoothing."""


@dataclass(frozen=True)
class VideoPrediction:
    file: str
    decoder: str
    segments: list[PredictedSegment]
