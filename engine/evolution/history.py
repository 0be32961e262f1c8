"""What a search has asked for and been told. Every strategy decides from this alone."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Generic, Literal

from engine.evolution.objectives import Array, Objective
from engine.evolution.operators import SelectionMethod
from engine.evolution.space import Description, G


@dataclass(frozen=True)
class Settings:
    objectives: Sequence[Objective]
    strategy: Literal["guided", "paper", "random"] = "guided"
    seed: int = 0
    population: int = 10
    generations: int | None = None
    mutation_rate: float = 0.055
    crossover_rate: float = 0.9
    crossover_points: int = 3
    selection: SelectionMethod = "rank"
    tournament_size: int = 3
    archive_size: int = 10
    screens: bool = False
    """Whether guided gives new candidates a short schedule, and only the promising the full one."""


@dataclass(frozen=True)
class Child(Generic[G]):
    genome: G
    parents: tuple[int, ...] = ()
    operators: tuple[str, ...] = ()


@dataclass(frozen=True)
class Proposal(Generic[G]):
    """One training to run."""

    candidate: int
    """The candidate's number, from 0, in the order of first proposals."""
    child: Child[G]
    generation: int
    is_promotion: bool = False
    """Whether this is the full schedule of a candidate that was screened."""


@dataclass
class History(Generic[G]):
    children: list[Child[G]] = field(default_factory=list)
    descriptions: list[Description] = field(default_factory=list)
    keys: set[Hashable] = field(default_factory=set)
    results: dict[int, Array | None] = field(default_factory=dict)
    """The losses of each candidate's first training, in order of arrival; None for a failure."""
    promoted: dict[int, Array | None] = field(default_factory=dict)
    """The losses of each promotion; None until they arrive, and for a failure."""
    pending: set[int] = field(default_factory=set)
    shares_of_limit: dict[int, float] = field(default_factory=dict)
    """Each candidate's measured cost over the limit on it. Above 1, it was not trained."""

    def over_the_limit(self) -> set[int]:
        return {number for number, share in self.shares_of_limit.items() if share > 1}

    def succeeded(self) -> dict[int, Array]:
        return {number: losses for number, losses in self.results.items() if losses is not None}
