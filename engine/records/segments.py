"""A video's phases in two forms: one label a frame, or runs of equal labels."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

UNLABELLED = -1

Labels = NDArray[np.integer]
"""(frames,): each frame's phase, as an index into the list of phases, or `UNLABELLED`."""

Probabilities = NDArray[np.floating]
"""(frames, phases)"""


class Segment(NamedTuple):
    start: int
    stop: int
    """The first frame after the segment."""
    phase: int


def to_segments(labels: Labels) -> list[Segment]:
    """The runs of one phase, in order. Unlabelled frames are the gaps between them."""
    if len(labels) == 0:
        return []
    changes = (np.flatnonzero(np.diff(labels)) + 1).tolist()
    starts = [0, *changes]
    runs = map(Segment, starts, [*changes, len(labels)], labels[starts].tolist())
    return [run for run in runs if run.phase != UNLABELLED]


def to_labels(segments: Iterable[Segment], frames: int) -> Labels:
    labels = np.full(frames, UNLABELLED, dtype=np.int64)
    for start, stop, phase in segments:
        labels[start:stop] = phase
    return labels
