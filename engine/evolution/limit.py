"""Predicting which genomes will be within the limit on a cost that is only known by measuring."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr

from engine.evolution.history import History
from engine.evolution.objectives import Array
from engine.evolution.space import Description
from engine.evolution.surrogate import Encoder, Surrogate

MOST_FITTED = 160


class LimitForecast:
    def __init__(self, history: History) -> None:
        latest = sorted(history.shares_of_limit.items())[-MOST_FITTED:]
        described = [history.descriptions[number] for number, _ in latest]
        self._encode = Encoder(described)
        self._surrogate = Surrogate(self._encode(described), np.log([x for _, x in latest]))

    def margin(self, described: Sequence[Description]) -> Array:
        """By how many standard deviations each is expected to be within the limit."""
        mean, variance = self._surrogate.predict(self._encode(described))
        return -mean / np.sqrt(variance)

    def chance(self, described: Sequence[Description]) -> Array:
        return ndtr(self.margin(described))
