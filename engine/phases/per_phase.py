"""Each phase's or class's precision, recall, F1 and Jaccard index, in percent."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from engine.records.class_counts import ClassCounts, Confusion


@dataclass(frozen=True)
class PhaseScores:
    """A score is None where it would divide by zero, as precision does if never predicted."""

    frames: int
    precision: float | None
    recall: float | None
    jaccard: float | None


def per_phase(counts: Confusion) -> list[PhaseScores]:
    """Each phase's scores, from a confusion matrix."""
    own = ClassCounts.of(counts)
    scores = map(or_none, (own.precision, own.recall, own.jaccard))
    return [PhaseScores(*each) for each in zip(own.true.tolist(), *scores, strict=True)]


def or_none(scores: NDArray[np.float64]) -> list[float | None]:
    """List the scores, with None for those that are undefined."""
    return [None if math.isnan(score) else score for score in scores.tolist()]
