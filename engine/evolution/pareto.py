"""Fronts, their knees and their hypervolumes. Every row is a point and lower is better."""

import moocore
import numpy as np

from engine.evolution.objectives import Array, normalise


def front_of(losses: Array) -> list[int]:
    """Return the rows that no other row dominates. Equal rows are all kept."""
    if len(losses) == 0:
        return []
    if losses.shape[1] == 1:
        return np.flatnonzero(losses[:, 0] == losses.min()).tolist()
    return np.flatnonzero(moocore.is_nondominated(losses, keep_weakly=True)).tolist()


def knee_of(losses: Array) -> int:
    """Return the front's row that bulges farthest toward the ideal, on the front's own scale."""
    front = front_of(losses)
    scaled = normalise(losses[front])
    # On a tie, as on a front of two, the row that is best in the first objective.
    return front[np.lexsort((scaled[:, 0], scaled.sum(axis=1).round(9)))[0]]


def hypervolume(points: Array, reference: float) -> float:
    """Return the volume that `points` dominate, up to `reference` on every axis."""
    if len(points) == 0:
        return 0.0
    if points.shape[1] == 1:
        return max(0.0, reference - float(points.min()))
    return float(moocore.hypervolume(points, ref=np.full(points.shape[1], reference)))
