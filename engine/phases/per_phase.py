"""Each phase's precision, recall and Jaccard index, in percent."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class PhaseScores:
    """A score is None where it would divide by zero, as precision does if never predicted."""

    frames: int
    precision: float | None
    recall: float | None
    jaccard: float | None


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


def _percent(part: int, whole: int) -> float | None:
    return float(100 * part / whole) if whole else None
