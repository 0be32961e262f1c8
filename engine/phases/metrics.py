"""Frame and segment scores, in percent. Unlabelled frames are cut out before anything is scored."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein

from engine.records.segments import UNLABELLED, Labels, Segment, to_segments

OVERLAPS = (10, 25, 50)

Pair = tuple[Labels, Labels]
"""One video's true and predicted labels."""


@dataclass(frozen=True)
class Scores:
    """Pooled over all videos, or with `_per_video` a mean over videos, as `edit` always is."""

    accuracy: float
    accuracy_per_video: float
    edit: float
    f1_10: float
    f1_10_per_video: float
    f1_25: float
    f1_25_per_video: float
    f1_50: float
    f1_50_per_video: float


@dataclass(frozen=True)
class PhaseScores:
    """A score is None where it would divide by zero, as precision does if never predicted."""

    frames: int
    precision: float | None
    recall: float | None
    jaccard: float | None


def score(videos: Sequence[Pair], background: int | None = None) -> Scores:
    """`background` counts towards accuracy, but forms no segments for edit and F1."""
    labelled = _labelled(videos)
    right = np.array([np.count_nonzero(truth == predicted) for truth, predicted in labelled])
    frames = np.array([len(truth) for truth, _ in labelled])
    segments = [
        (_foreground(truth, background), _foreground(predicted, background))
        for truth, predicted in labelled
    ]
    shares = {
        "accuracy": right.sum() / frames.sum(),
        "accuracy_per_video": np.mean(right / frames),
        "edit": np.mean([_edit(truth, predicted) for truth, predicted in segments]),
    }

    counts = np.array([len(truth) + len(predicted) for truth, predicted in segments])
    hits = np.array([_hits(truth, predicted) for truth, predicted in segments])
    for overlap, hits_by_video in zip(OVERLAPS, hits.T, strict=True):
        shares[f"f1_{overlap}"] = _f1(hits_by_video.sum(), counts.sum())
        shares[f"f1_{overlap}_per_video"] = np.mean(list(map(_f1, hits_by_video, counts)))
    return Scores(**{name: 100 * float(share) for name, share in shares.items()})


def confusion(videos: Sequence[Pair], phases: int) -> NDArray[np.int64]:
    """Frames by true phase (rows) and predicted phase (columns)."""
    counts = np.zeros((phases, phases), dtype=np.int64)
    for truth, predicted in _labelled(videos):
        np.add.at(counts, (truth, predicted), 1)
    return counts


def per_phase(counts: NDArray[np.int64] | Sequence[Sequence[int]]) -> list[PhaseScores]:
    """Each phase's scores, from a confusion matrix."""
    matrix = np.asarray(counts)
    totals = zip(matrix.diagonal(), matrix.sum(axis=1), matrix.sum(axis=0), strict=True)
    return [
        PhaseScores(
            frames=int(true),
            precision=_percent(right, predicted),
            recall=_percent(right, true),
            jaccard=_percent(right, true + predicted - right),
        )
        for right, true, predicted in totals
    ]


def _labelled(videos: Sequence[Pair]) -> list[Pair]:
    masks = [truth != UNLABELLED for truth, _ in videos]
    return [
        (truth[mask], predicted[mask])
        for (truth, predicted), mask in zip(videos, masks, strict=True)
        if mask.any()
    ]


def _foreground(labels: Labels, background: int | None) -> list[Segment]:
    return [segment for segment in to_segments(labels) if segment.phase != background]


def _edit(truth: list[Segment], predicted: list[Segment]) -> float:
    return Levenshtein.normalized_similarity(
        [segment.phase for segment in truth], [segment.phase for segment in predicted]
    )


def _hits(truth: list[Segment], predicted: list[Segment]) -> list[int]:
    """For each of `OVERLAPS`, how many true segments a predicted one claims.

    A predicted segment claims only its best match, and each true segment is claimed once, so the
    order of the claims does not change their number.
    """
    if not truth:
        return [0] * len(OVERLAPS)
    starts, stops, phases = np.array(truth).T
    best_claim = np.zeros(len(truth))
    for start, stop, phase in predicted:
        touched = slice(stops.searchsorted(start, "right"), starts.searchsorted(stop))
        shared = np.minimum(stops[touched], stop) - np.maximum(starts[touched], start)
        union = np.maximum(stops[touched], stop) - np.minimum(starts[touched], start)
        overlaps = 100 * shared * (phases[touched] == phase) / union
        if len(overlaps):
            match = touched.start + overlaps.argmax()
            best_claim[match] = max(best_claim[match], overlaps.max())
    return [int(np.count_nonzero(best_claim >= overlap)) for overlap in OVERLAPS]


def _f1(hits: int, segments: int) -> float:
    """`segments` counts the true and the predicted. With none of either, nothing is wrong."""
    return 2 * hits / segments if segments else 1.0


def _percent(part: int, whole: int) -> float | None:
    return float(100 * part / whole) if whole else None
