"""What each independent part of a test set contributes to a score.

A unit is a group if the data has groups, and otherwise an image or a whole video.
"""

import numpy as np
from numpy.typing import NDArray

from engine.records.metrics import Metric
from engine.records.predictions import Predictions
from engine.records.segments import Labels

MOST_RESCORINGS = 200
"""More units than this are left out in as many random blocks, where each takes a rescoring."""


def scores_by_unit(metric: Metric, predictions: Predictions) -> NDArray[np.float32] | None:
    """The jackknife's pseudo-values, whose mean is the score.

    A large group moves a score more than a small one, and an image of a rare class may move it
    more than one of a common class. So a unit's share follows from how the score changes without
    it. Returns None if the score is undefined without some unit.
    """
    if predictions.is_video:
        predictions = predictions.take(np.array(predictions.with_labels))
    if (whole := metric.of(predictions)) is None:
        return None
    groups = np.arange(len(predictions)) if predictions.groups is None else predictions.groups
    units = np.unique(groups, return_inverse=True)[1]
    if not units.any():
        return np.array([whole], np.float32)
    is_mean = metric.terms or metric.by_video
    without = (_means_without if is_mean else _rescored_without)(metric, predictions, units)
    if not np.isfinite(without).all():
        return None
    return (whole + (len(without) - 1) * (without.mean() - without)).astype(np.float32)


def _means_without(metric: Metric, predictions: Predictions, units: Labels) -> NDArray[np.floating]:
    terms_of = metric.terms or metric.by_video
    assert terms_of
    if metric.terms and predictions.is_video:
        units = np.repeat(units, [len(truth) for truth, _ in predictions.labelled])
    terms = terms_of(predictions)
    sums, counts = np.bincount(units, np.nan_to_num(terms)), np.bincount(units, ~np.isnan(terms))
    with np.errstate(invalid="ignore", divide="ignore"):
        return (sums.sum() - sums) / (counts.sum() - counts)


def _rescored_without(
    metric: Metric, predictions: Predictions, units: Labels
) -> NDArray[np.floating]:
    """The blocks are the same for every trial, so that their values can be paired."""
    count = int(units.max()) + 1
    if count > MOST_RESCORINGS:
        units, count = np.random.default_rng(0).permutation(count)[units], MOST_RESCORINGS
    rests = (predictions.take(np.flatnonzero(units % count != block)) for block in range(count))
    return np.array([metric.of(rest) for rest in rests], dtype=np.float64)
