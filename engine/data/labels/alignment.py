"""Lay an annotation on its video's frames, and refuse one that does not fit them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from engine.data.labels.annotation import Annotation, Span
from engine.errors import BadInput
from engine.phases.segments import UNLABELLED, Labels

# People round times: a frame this much before a boundary was meant to be on it.
ROUNDING_SECONDS = 0.0051
# Tools disagree a little on where a video ends. Labels may overrun it by this much.
SLACK_SECONDS = 1.0
SLACK_FRAMES = 3
SLACK_SHARE = 0.001


@dataclass(frozen=True, eq=False)
class Clock:
    """A video's frames, and when each appears."""

    name: str
    frames: int
    times: NDArray[np.float64] | None
    """(frames + 1,): seconds from the first frame, then the video's end. None if not known."""
    rate_option: str = "phases.folder_fps"
    label_rate_option: str = "phases.label_fps"
    """What the user sets to make the times known, and to say how labels count frames."""

    @classmethod
    def steady(cls, name: str, frames: int, fps: float | None) -> "Clock":
        return cls(name, frames, np.arange(frames + 1) / fps if fps else None)


def align(
    annotation: Annotation,
    clock: Clock,
    index_of: Callable[[str], int],
    label_fps: float | None = None,
) -> Labels:
    """The phase of each of the video's frames. `annotation` comes from `fitted`."""
    if annotation.unit == "frames" and label_fps is None:
        positions = np.arange(clock.frames, dtype=np.float64)
    else:
        times = _times(annotation, clock)
        positions = times[:-1] + np.minimum(ROUNDING_SECONDS, np.diff(times) / 2)
        if annotation.unit == "frames" and label_fps:
            positions *= label_fps

    labels = np.full(clock.frames, UNLABELLED, dtype=np.int16)
    for span in annotation.spans:
        start, stop = positions.searchsorted([span.start, span.stop])
        labels[start:stop] = index_of(span.phase)
    return labels


def fitted(annotation: Annotation, clock: Clock, label_fps: float | None = None) -> Annotation:
    """The reading of the file that fits the video, checked for overlaps and for its end."""
    if label_fps and annotation.unit == "frames":
        times = _times(annotation, clock)
        name = f"{clock.name}, at {label_fps:g} a second,"
        clock = replace(clock, name=name, frames=round(times[-1] * label_fps))
    readings = (annotation, *annotation.other_readings)
    reading = next((one for one in readings if _ends_with_video(one, clock)), annotation)
    if reading is annotation:
        _refuse_unclear_unit(annotation, clock)
    _refuse_overlaps(reading)
    if reading.unit == "frames":
        _check_last_frame(reading, clock)
    elif reading.last.stop > (seconds := _times(reading, clock)[-1]) + SLACK_SECONDS:
        raise _error(
            reading,
            reading.last,
            f"ends at {reading.last.stop:g} s, but {clock.name} lasts {seconds:.2f} s; "
            "check that the labels are this video's, and in seconds",
        )
    return reading


def _ends_with_video(reading: Annotation, clock: Clock) -> bool:
    if reading.unit == "frames":
        return reading.last.stop == clock.frames
    if clock.times is None:
        return False
    return bool(abs(reading.last.stop - clock.times[-1]) < SLACK_SECONDS)


def _refuse_unclear_unit(annotation: Annotation, clock: Clock) -> None:
    if not any(other.unit == "seconds" for other in annotation.other_readings):
        return
    end = annotation.last.stop - 1
    fits_as_seconds = clock.times is None or end <= clock.times[-1] + SLACK_SECONDS
    if fits_as_seconds and end < clock.frames / 2 - 1:
        raise _error(
            annotation,
            annotation.last,
            f"{end:g} could be a frame or a second of {clock.name}; head the columns "
            "'start_frame,end_frame,phase' or 'start_s,end_s,phase'",
        )


def _refuse_overlaps(annotation: Annotation) -> None:
    lasting = sorted(span for span in annotation.spans if span.stop > span.start)
    for earlier, later in pairwise(lasting):
        shared = earlier.stop - later.start
        if shared > ROUNDING_SECONDS:
            one_frame = annotation.unit == "frames" and shared == 1
            advice = "a segment includes its end frame" if one_frame else "a frame has one phase"
            raise _error(
                annotation,
                later,
                f"'{later.phase}' overlaps '{earlier.phase}' ({earlier.place}); "
                f"{advice}, so end the one before the other starts",
            )


def _check_last_frame(annotation: Annotation, clock: Clock) -> None:
    listed = annotation.end
    slack = max(SLACK_FRAMES, SLACK_SHARE * clock.frames)
    too_short = annotation.complete and listed < clock.frames - slack
    if too_short or listed > clock.frames + slack:
        raise _error(
            annotation,
            annotation.last,
            f"ends at frame {listed - 1 + annotation.first_frame:.0f}, but {clock.name} has "
            f"{clock.frames} frames; check that the labels are this video's, or set "
            f"{clock.label_rate_option} if they count frames at another rate",
        )


def _times(annotation: Annotation, clock: Clock) -> NDArray[np.float64]:
    if clock.times is None:
        raise BadInput(
            f"{annotation.path}: to place these labels, hsx needs the frame rate of "
            f"{clock.name}; give it with {clock.rate_option}"
        )
    return clock.times


def _error(annotation: Annotation, span: Span, problem: str) -> BadInput:
    return BadInput(f"{annotation.path} {span.place}: {problem}")
