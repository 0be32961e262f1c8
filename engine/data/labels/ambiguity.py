"""Refuse labels that fit their video in two ways, and ask for what would tell the two apart."""

import math

import numpy as np

from engine.data.labels.annotation import Annotation
from engine.data.labels.clock import SLACK_SECONDS, Clock

USUAL_LABEL_RATES = (1, 2, 3, 4, 5, 10, 15, 24, 25, 30)
SLOWEST_USUAL_FPS = 24
SLOWEST_FPS = 5


def refuse_unclear_unit(annotation: Annotation, clock: Clock) -> None:
    """Refuse whole numbers without a unit if they could be either frames or seconds."""
    if not annotation.unit_is_guessed:
        return
    end = annotation.last_frame
    if clock.times is not None or math.isinf(annotation.last.stop):
        seconds = _longest_duration(clock)
    else:  # Formats that count from 1 are known to count frames, so they get some trust.
        seconds = clock.frames / SLOWEST_FPS if annotation.first_frame else math.inf
    fits_as_seconds = 0 < end <= seconds + SLACK_SECONDS
    if fits_as_seconds and end < clock.frames / 2 - 1:
        in_frames, in_seconds = "start_frame,end_frame,phase", "start_s,end_s,phase"
        if annotation.format in ("frame table", "table of starts"):
            in_frames, in_seconds = "frame,phase", "start_s,phase"
        raise annotation.error(
            annotation.last,
            f"{end:g} could be a frame or a second of {clock.name}; head the columns "
            f"'{in_frames}' or '{in_seconds}'",
        )


def refuse_rival(annotation: Annotation, clock: Clock) -> None:
    if annotation.rival is None:
        return
    fewer, more = sorted(_labelled(one, clock) for one in (annotation, annotation.rival))
    if more - fewer > max(clock.slack, annotation.held):
        raise annotation.error(
            annotation.last,
            f"the rows label {more:,} frames of {clock.name} if each holds until the next, and "
            f"{fewer:,} if they leave gaps; write segments under 'start_frame,end_frame,phase'",
        )


def refuse_other_rate(annotation: Annotation, clock: Clock) -> None:
    """Refuse a table that stops early if it could cover the whole video at a lower rate."""
    rows = annotation.sampled_until
    if rows is None or rows >= clock.frames - clock.slack - annotation.held:
        return
    seconds = _longest_duration(clock)
    if rows - 1 > seconds + SLACK_SECONDS and not _is_resampled(annotation, clock, rows):
        return
    raise annotation.error(
        annotation.last,
        f"the table ends at frame {rows - 1}, but {clock.name} has {clock.frames} frames; if it "
        f"counts at another rate, such as one row a second, set {clock.label_rate_option}, and "
        f"if the rest is unlabelled, add a row for frame {clock.frames - 1} with no phase",
    )


def note_early_end(annotation: Annotation, clock: Clock) -> Annotation:
    """Add a note if the frame numbers stop early in the video."""
    if annotation.unit != "frames" or annotation.timing:
        return annotation
    as_seconds = min(_longest_duration(clock) + SLACK_SECONDS, clock.frames / 4)
    listed = annotation.sampled_until or clock.frames
    if 1 < annotation.end <= as_seconds or listed + annotation.held < clock.frames / 2:
        return annotation.noting(
            "the frame numbers stop early in the video; if they count at another rate, "
            f"set {clock.label_rate_option}"
        )
    return annotation


def _is_resampled(annotation: Annotation, clock: Clock, rows: int) -> bool:
    """Tell whether there are as many rows as the video has frames at a usual lower rate."""
    if not annotation.unbroken:
        return False
    rows -= int(annotation.spans[0].start == 1)
    lengths = [clock.frames / max(2, round(clock.frames / rows))]
    if clock.times is None:
        lengths.append(min(rows, clock.frames / 4))
    else:
        lengths += [np.ptp(clock.times) * rate for rate in USUAL_LABEL_RATES]
    return any(
        abs(rows - length) <= max(1, length * (0.01 if 2 * length <= clock.frames else 0.002))
        for length in lengths
        if length < 0.98 * clock.frames
    )


def _longest_duration(clock: Clock) -> float:
    return clock.frames / SLOWEST_USUAL_FPS if clock.times is None else float(clock.times[-1])


def _labelled(annotation: Annotation, clock: Clock) -> int:
    return int(sum(max(0, min(span.stop, clock.frames) - span.start) for span in annotation.spans))
