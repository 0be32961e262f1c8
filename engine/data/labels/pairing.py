"""Fit predictions and true labels to each other where there is no video to give the frames."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from engine.base import limits
from engine.base.errors import BadInput
from engine.data.labels.alignment import fitted
from engine.data.labels.annotation import Annotation
from engine.data.labels.clock import SLACK_FRAMES, Clock
from engine.data.labels.probability_tables import ProbabilityTable
from engine.data.labels.timing import Timing

Prediction = ProbabilityTable | Annotation
# Predictions and labels whose ends differ by more than this share may count at different rates.
UNEQUAL_ENDS = 0.1


@dataclass(frozen=True)
class Fitted:
    """This holds one video's predictions and labels, each in the reading that fits the other."""

    predicted: Prediction
    truth: Annotation
    clock: Clock


def fit(
    path: Path, predicted: Prediction, truth: Annotation, fps: float | None, label_fps: float | None
) -> Fitted:
    """Fit predictions and labels together. `fps` is for predictions that give no rate."""
    timing = Timing.steady(fps) if fps else None
    own = predicted.timing
    if own and not (timing and own.agrees_with(timing)):
        if timing:
            truth = truth.noting("times are placed by the predictions' own seconds, not by --fps")
        timing = own

    counted_at = label_fps or (truth.fps if timing else None)
    frames = _length(predicted, truth, timing, counted_at)
    if frames > limits.VIDEO_FRAMES:
        raise BadInput(f"{path}: with its labels it spans {frames:,} frames; check their units")
    clock = Clock.steady(path.name, frames, fps)
    clock = replace(clock, rate_option="--fps", label_rate_option="--fps and --label-fps")
    if own is not None and timing is own:
        clock = replace(clock, times=own.seconds_at(np.arange(frames + 1, dtype=np.float64)))

    _refuse_unclear_units(predicted, truth, clock)
    truth = fitted(truth, clock, label_fps)
    if isinstance(predicted, Annotation):
        predicted = fitted(predicted, clock)
    truth = truth.noting(*_notes_on_ends(predicted, truth, clock, timing, label_fps or truth.fps))
    return Fitted(predicted, truth, clock)


def _refuse_unclear_units(predicted: Prediction, truth: Annotation, clock: Clock) -> None:
    """Refuse two files without a unit if, read as frames, they last under a second."""
    guessed = isinstance(predicted, Annotation) and predicted.unit_is_guessed
    if guessed and truth.unit_is_guessed and clock.times is not None and clock.times[-1] < 1:
        raise truth.error(
            truth.last,
            "its numbers could be frames or seconds, and as frames last under a second; head "
            "the columns 'start_frame,end_frame,phase' or 'start_s,end_s,phase'",
        )


def _length(
    predicted: Prediction, truth: Annotation, timing: Timing | None, label_fps: float | None
) -> int:
    """Infer the video's number of frames from its predictions and labels."""
    true = _end(truth, timing, label_fps)
    if isinstance(predicted, ProbabilityTable):
        listed = int(predicted.frames[-1]) + 1
        step = int(np.diff(predicted.frames).max(initial=1))
        return min(max(listed, true), listed + step - 1)
    own = _end(predicted, timing)
    if true in (_end(other, timing) for other in predicted.other_readings):
        return true
    placed = [one for one in truth.other_readings if timing or one.unit == "frames"]
    if predicted.complete or own in (_end(one, timing, label_fps) for one in placed):
        return own
    return max(own, true)


def _end(annotation: Annotation, timing: Timing | None, label_fps: float | None = None) -> int:
    """Return an annotation's end in predicted frames, or 1 if the rate for that is unknown."""
    end = annotation.end
    if annotation.unit == "frames" and label_fps is None:
        return int(end)
    seconds = end / label_fps if annotation.unit == "frames" and label_fps else end
    return max(1, round(min(timing.frame_at(seconds), 2**53))) if timing else 1


def _notes_on_ends(
    predicted: Prediction,
    truth: Annotation,
    clock: Clock,
    timing: Timing | None,
    label_fps: float | None,
) -> list[str]:
    """Return a note if the two files end far apart, or if neither says where the video ends."""
    hard = predicted if isinstance(predicted, Annotation) else None
    open_ended = [math.isinf(one.last.stop) for one in (truth, hard) if one]
    if open_ended == [True, True]:
        return [
            "nothing says where the video ends, so only frames up to the last change count; "
            "add a row with no phase after the video's last frame"
        ]
    if any(open_ended):
        return []
    true = _end(truth, timing, label_fps)
    own = _end(hard, timing) if hard else clock.frames
    if abs(true - own) <= max(SLACK_FRAMES, UNEQUAL_ENDS * clock.frames):
        return []
    side = "before" if true < own else "after"
    return [
        f"the end comes well {side} that of the predictions; if it should not, check --fps and "
        "--label-fps"
    ]
