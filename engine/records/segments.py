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


def to_labels(segments: Iterable[tuple[int, int, int]], frames: int) -> Labels:
    labels = np.full(frames, UNLABELLED, dtype=np.int64)
    for start, stop, phase in segments:
        labels[start:stop] = phase
    return labels


def best_overlaps(truth: list[Segment], predicted: list[Segment]) -> NDArray[np.float64]:
    """For each true segment, the highest IoU in percent among the predicted ones that claim it.

    A predicted segment claims only its best match, and each true segment is claimed once, so the
    order of the claims does not change the number of hits.
    """
    best = np.zeros(len(truth))
    starts, stops, phases = np.array(truth, dtype=int).reshape(-1, 3).T
    for start, stop, phase in predicted:
        touched = slice(stops.searchsorted(start, "right"), starts.searchsorted(stop))
        shared = np.minimum(stops[touched], stop) - np.maximum(starts[touched], start)
        union = np.maximum(stops[touched], stop) - np.minimum(starts[touched], start)
        overlaps = 100 * shared * (phases[touched] == phase) / union
        if len(overlaps):
            match = touched.start + overlaps.argmax()
            best[match] = max(best[match], overlaps.max())
    return best
