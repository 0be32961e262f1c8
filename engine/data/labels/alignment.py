"""Lay an annotation on its video's frames, and refuse one that does not fit them."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from engine.base.errors import BadInput
from engine.data.labels.ambiguity import (
    note_early_end,
    refuse_other_rate,
    refuse_rival,
    refuse_unclear_unit,
)
from engine.data.labels.annotation import Annotation
from engine.data.labels.clock import ROUNDING_SECONDS, SLACK_DRIFT, SLACK_SECONDS, Clock
from engine.data.labels.overlaps import settled
from engine.data.labels.stated_rate import rate_settled
from engine.data.labels.timing import Timing
from engine.records.segments import UNLABELLED, Labels


def align(
    annotation: Annotation,
    clock: Clock,
    index_of: Callable[[str], int],
    label_fps: float | None = None,
) -> Labels:
    """Return the phase of each of the video's frames. `annotation` comes from `fitted`."""
    label_fps = label_fps or annotation.fps
    if annotation.unit == "frames" and label_fps is None:
        positions = np.arange(clock.frames, dtype=np.float64)
    else:
        times = clock.known_times(annotation.path)
        positions = times[:-1] + np.minimum(ROUNDING_SECONDS, np.diff(times) / 2)
        if annotation.unit == "frames" and label_fps:
            positions = (positions - times[0]) * label_fps

    labels = np.full(clock.frames, UNLABELLED, dtype=np.int16)
    for span in annotation.named:
        start, stop = positions.searchsorted([span.start, span.stop])
        labels[start:stop] = index_of(span.phase)
    return labels


def fitted(annotation: Annotation, clock: Clock, label_fps: float | None = None) -> Annotation:
    """Return the reading of the file that fits the video, with one phase for each frame."""
    annotation = rate_settled(annotation, clock, label_fps)
    label_fps = label_fps or annotation.fps
    _check_timing(annotation, clock, label_fps)
    counts_at_own_rate = bool(label_fps) and annotation.unit == "frames"
    lengths = [clock.frames]
    readings = [annotation, *annotation.other_readings]
    if label_fps and counts_at_own_rate:
        exact = round(float(np.ptp(clock.known_times(annotation.path))) * label_fps, 6)
        name = f"{clock.name}, at {label_fps:g} a second,"
        clock = replace(clock, name=name, frames=round(exact))
        # The video's last part of a second may or may not have got a label.
        lengths = [clock.frames, math.floor(exact), math.ceil(exact)]
        from_one = [one for one in readings if one.first_frame and one.end in lengths]
        readings = from_one or readings
    fitting = (one for end in lengths for one in readings if _ends_with_video(one, clock, end))
    reading = next(fitting, annotation)
    if reading is annotation:
        refuse_unclear_unit(annotation, clock)
    refuse_rival(reading, clock)
    if not counts_at_own_rate:
        refuse_other_rate(reading, clock)
        reading = note_early_end(reading, clock)
    reading = settled(reading)
    if reading.unit == "frames":
        _check_last_frame(reading, clock)
    elif reading.end > (seconds := clock.known_times(reading.path)[-1]) + SLACK_SECONDS:
        raise reading.error(
            reading.last,
            f"ends at {reading.end:g} s, but {clock.name} lasts {seconds:.2f} s; "
            "check that the labels are this video's, and in seconds",
        )
    elif clock.times is not None and clock.times[0] > ROUNDING_SECONDS:
        return reading.noting(
            f"seconds are those of a player, whose picture starts at {clock.times[0]:.2f} s"
        )
    return reading


def _ends_with_video(reading: Annotation, clock: Clock, frames: int) -> bool:
    if reading.unit == "frames":
        return reading.last.stop == frames
    if clock.times is None:
        return False
    return bool(abs(reading.last.stop - clock.times[-1]) < SLACK_SECONDS)


def _check_timing(annotation: Annotation, clock: Clock, label_fps: float | None) -> None:
    """Refuse frame numbers whose times in the file disagree with the video's rate."""
    timing = annotation.timing
    if timing is None or annotation.unit != "frames" or label_fps or clock.times is None:
        return
    ends_with_video = abs(annotation.end - clock.frames) <= clock.slack + annotation.held
    if annotation.format in ("frame table", "one-hot table") and ends_with_video:
        # Its times may be a camera's.
        return
    frames = np.arange(len(clock.times), dtype=np.float64)
    own = [Timing(frames, clock.times - start) for start in (0, clock.times[0])]
    if not any(timing.agrees_with(one, drift=SLACK_DRIFT) for one in own):
        raise BadInput(
            f"{annotation.path}: its frames run at {timing.fps:.4g} fps, but "
            f"{clock.name} runs at {own[0].fps:.4g}; give the frames' rate with "
            f"{clock.label_rate_option}, or remove the columns that do not fit the video"
        )


def _check_last_frame(annotation: Annotation, clock: Clock) -> None:
    listed = annotation.end
    too_short = annotation.complete and listed < clock.frames - clock.slack
    if too_short or listed > clock.frames + clock.slack:
        raise annotation.error(
            annotation.last,
            f"ends at frame {annotation.last_frame:.0f}, but {clock.name} has "
            f"{clock.frames} frames; check that the labels are this video's, or set "
            f"{clock.label_rate_option} if they count frames at another rate",
        )
