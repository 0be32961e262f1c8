"""Making children that are valid and new."""

from collections.abc import Sequence
from random import Random
from typing import Generic

from engine.evolution.history import Child, History, Settings
from engine.evolution.space import Description, G, SearchSpace

SAMPLING_ATTEMPTS = 2_000
MUTATION_ATTEMPTS = 30


class Breeder(Generic[G]):
    def __init__(self, space: SearchSpace[G], history: History[G], settings: Settings) -> None:
        self.space = space
        self.history = history
        self.settings = settings

    def describe_if_new(self, genome: G) -> Description | None:
        description = self.space.describe(genome)
        return None if description is None or description.key in self.history.keys else description

    def newcomer(self, random: Random) -> Child[G] | None:
        """Sample an unseen genome, or return None if the space seems to hold no more."""
        for _ in range(SAMPLING_ATTEMPTS):
            genome = self.space.sample(random)
            if self.describe_if_new(genome):
                return Child(genome, (), ("random",))
        return None

    def mate(self, parents: Sequence[int], random: Random) -> Child[G]:
        """Cross two candidates, or copy a single one."""
        first, last = (self.history.children[parents[end]].genome for end in (0, -1))
        if parents[0] == parents[-1]:
            return Child(first, (parents[0],))
        genome = self.space.cross(first, last, self.settings.crossover_points, random)
        return Child(genome, tuple(parents), ("crossover",))

    def mutant(self, child: Child[G], must: bool, random: Random) -> Child[G]:
        rate = self.settings.mutation_rate
        genome, operators = self.space.mutate(child.genome, rate, must, random)
        return Child(genome, child.parents, (*child.operators, *operators))

    def offspring(self, parents: Sequence[int], random: Random) -> Child[G] | None:
        """Cross and mutate the parents. A child that was already seen is mutated again."""
        child = self.mutant(self.mate(parents, random), False, random)
        for _ in range(MUTATION_ATTEMPTS):
            if self.describe_if_new(child.genome):
                return child
            mutant = self.mutant(child, True, random)
            if self.space.describe(mutant.genome):
                child = mutant
        return None
