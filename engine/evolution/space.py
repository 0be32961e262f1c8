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
    """A key that is equal for genomes that are the same network."""
    traits: Sequence[float]
    """Features for the surrogate, scaled so that changing one gene moves them by about 1."""
    sizes: Sequence[float]
    """Positive measures of size, which the surrogate takes on a log scale."""
    costs: Mapping[str, float]
    """The objectives that are known exactly, by name."""
    effort: float = 1.0
    """A number proportional to the expected training time."""


class SearchSpace(Protocol[G]):
    def sample(self, random: Random) -> G: ...

    def cross(self, first: G, second: G, points: int, random: Random) -> G: ...

    def mutate(self, genome: G, rate: float, must: bool, random: Random) -> tuple[G, list[str]]:
        """Return the mutant and the operators applied: at least one if it `must` change."""
        ...

    def describe(self, genome: G) -> Description | None:
        """Describe the genome, or return None if it breaks a cap and must not be trained."""
        ...
