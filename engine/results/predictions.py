"""What a trained network says of a new image or video. Free of torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from engine.results.tables import Column, Row, Table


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
    """Both frames are the file's own, counted from 0, and the end is included."""
    start_seconds: float | None
    end_seconds: float | None
    """Both are None if neither the file nor the run has a frame rate."""
    phase: str
    confidence: float
    """The phase's mean probability over the segment, before smoothing."""


@dataclass(frozen=True)
class VideoPrediction:
    file: str
    decoder: str
    segments: list[PredictedSegment]


def predictions_table(found: Sequence[ImagePrediction | VideoPrediction]) -> Table:
    """One video gives a label file. With several, a first column names each segment's video."""
    rows: list[Row] = []
    for each in found:
        if isinstance(each, ImagePrediction):
            rows.append(
                {"file": each.file, "class": each.label, "confidence": round(each.confidence, 4)}
            )
        else:
            video = {"video": Path(each.file).name} if len(found) > 1 else {}
            rows += [video | vars(segment) for segment in each.segments]
    known = [key for key in rows[0] if any(row[key] is not None for row in rows)]
    return Table([Column(key, key) for key in known], rows)
