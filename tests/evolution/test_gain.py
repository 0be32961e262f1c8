import numpy as np
import pytest

from engine.evolution.gain import Posterior, expected_gain
from engine.evolution.pareto import hypervolume


@pytest.mark.parametrize("objectives", [1, 2, 3])
def test_expected_gain_is_the_mean_gain_of_sampled_outcomes(objectives):
    random = np.random.default_rng(0)
    front = random.uniform(0.3, 0.9, (4, objectives))
    mean, deviation = np.log(np.full(objectives, 0.35)), 0.3
    outcomes = np.exp(random.normal(mean, deviation, (3_000, objectives)))
    sampled = np.mean([hypervolume(np.vstack([front, point]), 1) for point in outcomes])
    posterior = Posterior(mean[None], np.full((1, objectives), deviation**2))
    [gain] = expected_gain(posterior, front, np.zeros(objectives), np.ones(objectives), random)
    assert gain == pytest.approx(sampled - hypervolume(front, 1), rel=0.1)
