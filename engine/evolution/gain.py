"""The hypervolume that a candidate is expected to add to a front."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from engine.evolution.objectives import Array

PROBES = 512


@dataclass(frozen=True)
class Posterior:
    """Log-normal predictions of losses. Both arrays are (candidates, objectives)."""

    log_mean: Array
    log_variance: Array


def expected_gain(
    posterior: Posterior, front: Array, ideal: Array, reference: Array, random: np.random.Generator
) -> Array:
    """Compute each candidate's gain, as a share of the box from `ideal` to `reference`.

    The first objective is integrated exactly. The others are probed by a Latin hypercube, so the
    cost grows only in proportion to the number of objectives.
    """
    others = len(reference) - 1
    strata = random.permuted(np.tile(np.arange(PROBES) + 0.5, (others, 1)), axis=1).T / PROBES
    probes = ideal[1:] + strata * (reference - ideal)[1:]  # (probes, others)

    covers = np.ones((PROBES, len(front)), dtype=bool)
    for axis in range(others):
        covers &= front[:, axis + 1] <= probes[:, [axis]]
    to_beat = np.where(covers, front[:, 0], np.inf).min(axis=1, initial=reference[0])
    levels, level_of_probe = np.unique(to_beat, return_inverse=True)

    deviation = np.sqrt(np.maximum(posterior.log_variance, 1e-18))
    mean, spread = posterior.log_mean[:, [0]], deviation[:, [0]]
    margin = (np.log(levels) - mean) / spread
    improvement = levels * ndtr(margin) - np.exp(mean + spread**2 / 2) * ndtr(margin - spread)

    gains = improvement[:, level_of_probe]  # (candidates, probes)
    for axis in range(1, others + 1):
        room = np.log(probes[:, axis - 1]) - posterior.log_mean[:, [axis]]
        gains *= ndtr(room / deviation[:, [axis]])
    return gains.mean(axis=1) / (reference - ideal)[0]
