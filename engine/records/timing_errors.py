"""How far one video's predicted boundaries and durations lie from the true ones."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from engine.records.segments import Labels, SegmentArray, touching

Floats = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Cuts:
    """The times of the places before, between and after a video's labelled frames.

    Segments count only labelled frames. A cut at which unlabelled ones were taken out spans them.
    """

    earliest: Floats
    latest: Floats

    @classmethod
    def of(cls, labelled: Labels, times: Floats) -> "Cuts":
        """`labelled` has the numbers of those frames, and `times` ends with the video's end."""
        starts, stops = times[labelled], times[labelled + 1]
        return cls(np.concatenate([starts[:1], stops]), np.concatenate([starts, stops[-1:]]))

    def distance(self, one: Labels, other: Labels) -> Floats:
        gap = self.earliest[np.maximum(one, other)] - self.latest[np.minimum(one, other)]
        return np.maximum(gap, 0)

    def lengths(self, segments: SegmentArray) -> Floats:
        """Each segment's labelled time."""
        elapsed = np.concatenate([[0], np.cumsum(self.earliest[1:] - self.latest[:-1])])
        return elapsed[segments[:, 1]] - elapsed[segments[:, 0]]


@dataclass(frozen=True, eq=False)
class TimingErrors:
    """Each array has a value for each phase. Errors are in the unit of the video's times."""

    boundary_sums: Floats
    boundaries: Floats
    """The number of true starts and ends, without the video's own two ends."""
    durations: Floats
    """The difference, either way, between the predicted and the true time in all."""
    is_true: NDArray[np.bool_]
    missed: int
    """The number of true segments without a partner."""
    extra: int
    """The number of predicted segments without a partner."""

    def in_seconds(self, fps: float) -> "TimingErrors":
        """Convert errors that count frames."""
        return replace(self, boundary_sums=self.boundary_sums / fps, durations=self.durations / fps)

    @property
    def boundary_error(self) -> float:
        """It is NaN for a video in which no phase begins or ends."""
        count = self.boundaries.sum()
        return float(self.boundary_sums.sum() / count) if count else np.nan

    @property
    def duration_error(self) -> float:
        """A phase that is only predicted adds to the sum but not to the count, so never helps."""
        return float(self.durations.sum() / max(1, self.is_true.sum()))

    @property
    def boundary_by_phase(self) -> Floats:
        return self.boundary_sums / np.where(self.boundaries > 0, self.boundaries, np.nan)

    @property
    def duration_by_phase(self) -> Floats:
        return np.where(self.is_true, self.durations, np.nan)


def timing_errors(
    truth: SegmentArray, predicted: SegmentArray, cuts: Cuts, phases: int
) -> TimingErrors:
    """Each boundary of a missed segment costs that segment's limit, and none costs more.

    The limit is the segment's length, or the mean length of the true segments if that is more. So
    to miss a phase is never better than to find it, and a brief phase is not cheap to miss.
    """
    lengths, own = cuts.lengths(truth), truth[:, 2]
    limits = np.maximum(lengths, lengths.sum() / max(1, len(truth)))
    found, partners = _pair_up(truth, predicted, cuts, limits)
    errors = np.repeat(limits[:, None], 2, axis=1)  # (true segments, start and end)
    errors[found] = np.minimum(
        errors[found], cuts.distance(truth[found, :2], predicted[partners, :2])
    )
    is_inside = (truth[:, :2] > 0) & (truth[:, :2] < len(cuts.latest) - 1)
    true_time = np.bincount(own, lengths, phases)
    return TimingErrors(
        boundary_sums=np.bincount(own, (errors * is_inside).sum(axis=1), phases).astype(float),
        boundaries=np.bincount(own, is_inside.sum(axis=1), phases).astype(float),
        durations=np.abs(np.bincount(predicted[:, 2], cuts.lengths(predicted), phases) - true_time),
        is_true=np.bincount(own, minlength=phases) > 0,
        missed=len(truth) - len(found),
        extra=len(predicted) - len(found),
    )


def _pair_up(
    truth: SegmentArray, predicted: SegmentArray, cuts: Cuts, limits: Floats
) -> tuple[Labels, Labels]:
    """Pair segments of one phase that come within the limit of each other, the closest first."""
    reach = np.column_stack(
        [
            cuts.latest.searchsorted(cuts.earliest[truth[:, 0]] - limits, "right") - 1,
            cuts.earliest.searchsorted(cuts.latest[truth[:, 1]] + limits),
            truth[:, 2],
        ]
    )
    trues, others = touching(reach, predicted)
    order = (
        cuts.distance(truth[trues, :2], predicted[others, :2]).sum(axis=1).argsort(kind="stable")
    )
    partners: dict[int, int] = {}
    taken: set[int] = set()
    for true, other in zip(trues[order].tolist(), others[order].tolist(), strict=True):
        if true not in partners and other not in taken:
            partners[true] = other
            taken.add(other)
    return np.array([*partners], dtype=int), np.array([*partners.values()], dtype=int)
