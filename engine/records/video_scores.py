"""The scores of each video that has labels, and of each phase within it.

A function returns (videos,) or (videos, phases) values, with NaN where a score does not apply.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from rapidfuzz.distance import Levenshtein

from engine.records.predictions import Predictions
from engine.records.timing_errors import Floats, TimingErrors


def defined_mean(values: ArrayLike, axis: int | None = None) -> Floats:
    """The mean of the values that are not NaN. Where there are none it is NaN, with no warning."""
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis) / np.count_nonzero(~np.isnan(values), axis)


def accuracies(predictions: Predictions) -> Floats:
    """These are shares, from 0 to 1."""
    return np.array([np.mean(x == y) for x, y in predictions.labelled])


def edit_scores(predictions: Predictions) -> Floats:
    """These are shares, from 0 to 1."""
    orders = ([side[:, 2].tolist() for side in pair] for pair in predictions.segments)
    return np.array([Levenshtein.normalized_similarity(*pair) for pair in orders])


def segment_hits(overlap: int, predictions: Predictions) -> tuple[Floats, Floats]:
    """The true segments that are hit at an IoU of `overlap` percent, and those of both sides."""
    hits = [np.count_nonzero(each >= overlap) for each in predictions.overlaps]
    counts = [len(truth) + len(predicted) for truth, predicted in predictions.segments]
    return np.array(hits, dtype=float), np.array(counts, dtype=float)


def segmental_f1(hits: Floats, counts: Floats) -> Floats:
    """It is a share, and 1 if neither side has segments."""
    return np.where(counts > 0, 2 * hits / np.maximum(counts, 1), 1)


def phase_scores(name: str, predictions: Predictions) -> Floats:
    """The `ClassCounts` score of that name, for the phases that each video's labels hold."""
    counts = predictions.phase_counts
    return np.where(counts.true > 0, getattr(counts, name), np.nan)


def mean_over_phases(name: str, predictions: Predictions) -> Floats:
    """A video in which none of its phases is predicted has a precision of 0."""
    return np.nan_to_num(defined_mean(phase_scores(name, predictions), axis=1))


def errors(name: str, in_seconds: bool, predictions: Predictions) -> Floats:
    """The property of `TimingErrors` that has this name."""
    found: Sequence[TimingErrors] = (
        predictions.errors_in_seconds if in_seconds else predictions.errors_in_frames
    )
    return np.array([getattr(each, name) for each in found], dtype=float)
