"""What the optimiser needs to know about the things that it evolves."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import Protocol, TypeVar

G = TypeVar("G")


@dataclass(frozen=True)
class Description:
    """Everything that is known about a genome before it is trained."""

    key: Hashable
    """Equal for genomes that are the same network."""
    traits: Sequence[float]
    """For the surrogate. A change of 1 is about one gene's worth."""
    sizes: Sequence[float]
    """For the surrogate: positive measures of size, which it takes on a log scale."""
    costs: Mapping[str, float]
    """The objectives that are known exactly, by name."""
    effort: float = 1.0
    """Proportional to the time that a training is expected to take."""


class SearchSpace(Protocol[G]):
    def sample(self, random: Random) -> G: ...

    def cross(self, first: G, second: G, points: int, random: Random) -> G: ...

    def mutate(self, genome: G, rate: float, must: bool, random: Random) -> tuple[G, list[str]]:
        """The mutant and the operators applied: at least one if it `must` change."""
        ...

    def describe(self, genome: G) -> Description | None:
        """None if the genome breaks a cap, and so must not be trained."""
        ...
