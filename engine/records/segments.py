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

SegmentArray = NDArray[np.integer]
"""(segments, 3): the fields of each `Segment`."""


class Segment(NamedTuple):
    start: int
    stop: int
    """The first frame after the segment."""
    phase: int


def segment_array(labels: Labels, background: int | None = None) -> SegmentArray:
    """The runs of one phase, in order. Unlabelled frames and the background lie between them."""
    is_edge = np.ones(len(labels) + 1, dtype=bool)
    is_edge[1:-1] = labels[1:] != labels[:-1]
    edges = np.flatnonzero(is_edge)
    phases = labels[edges[:-1]]
    runs = np.array([edges[:-1], edges[1:], phases], dtype=np.int64).T
    left_out = UNLABELLED if background is None else background
    return runs[(phases != UNLABELLED) & (phases != left_out)]


def to_segments(labels: Labels) -> list[Segment]:
    """The runs of one phase, in order. Unlabelled frames are the gaps between them."""
    return list(map(Segment._make, segment_array(np.asarray(labels)).tolist()))


def to_labels(segments: Iterable[tuple[int, int, int]], frames: int) -> Labels:
    labels = np.full(frames, UNLABELLED, dtype=np.int64)
    for start, stop, phase in segments:
        labels[start:stop] = phase
    return labels


def touching(spans: SegmentArray, segments: SegmentArray) -> tuple[Labels, Labels]:
    """The places of each span and segment of one phase that share a frame, in order of the spans.

    The spans may overlap each other.
    """
    firsts = segments[:, 1].searchsorted(spans[:, 0], "right")
    counts = segments[:, 0].searchsorted(spans[:, 1]) - firsts
    owners = np.repeat(np.arange(len(spans)), counts)
    touched = np.arange(len(owners)) + (firsts + counts - counts.cumsum())[owners]
    is_alike = spans[owners, 2] == segments[touched, 2]
    return owners[is_alike], touched[is_alike]


def best_overlaps(truth: SegmentArray, predicted: SegmentArray) -> NDArray[np.float64]:
    """For each true segment, the highest IoU in percent among the predicted ones that claim it.

    A predicted segment claims only its best match, and each true segment is claimed once, so the
    order of the claims does not change the number of hits.
    """
    claimants, claimed = touching(predicted, truth)
    ends = predicted[claimants], truth[claimed]
    earlier, later = np.minimum(*ends), np.maximum(*ends)
    overlaps = 100 * (earlier[:, 1] - later[:, 0]) / (later[:, 1] - earlier[:, 0])
    best_first = np.lexsort((-overlaps, claimants))
    claims = best_first[np.diff(claimants, prepend=-1) > 0]
    best = np.zeros(len(truth))
    np.maximum.at(best, claimed[claims], overlaps[claims])
    return best
