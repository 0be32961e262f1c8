"""What a search trades off, and the weighted fitness that ranks the trade-offs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Measurements = Mapping[str, float]


@dataclass(frozen=True)
class Objective:
    name: str
    weight: float = 1.0
    is_score: bool = False
    """Whether it is a score, which depends on training. Anything else is a cost."""
    ideal: float = 0.0
    """The best possible value."""
    is_loss: bool = False
    """Whether it is a score that is minimised, as every cost is. Other scores are maximised."""

    @property
    def is_maximised(self) -> bool:
        return self.is_score and not self.is_loss

    def loss(self, value: float) -> float:
        """Return the distance of `value` from the ideal."""
        return self.ideal - value if self.is_maximised else value - self.ideal


def to_losses(results: Iterable[Measurements], objectives: Sequence[Objective]) -> Array:
    """Return the losses as (results, objectives). Lower is better everywhere."""
    rows = [[goal.loss(scores[goal.name]) for goal in objectives] for scores in results]
    return np.array(rows, dtype=float).reshape(-1, len(objectives))


def normalise(losses: Array) -> Array:
    """Scale each column from 0 at its best to 1 at its worst. A constant column becomes 0.5."""
    if len(losses) == 0:
        return losses
    span = np.ptp(losses, axis=0)
    return np.divide(losses - losses.min(axis=0), span, np.full(losses.shape, 0.5), where=span > 0)


def fitness(losses: Array, objectives: Sequence[Objective]) -> Array:
    """Return each row's weighted sum of the normalised objectives. Higher is better."""
    return (1 - normalise(losses)) @ np.array([goal.weight for goal in objectives])
