"""A space of fixed length, in which each place holds one of a few options."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from random import Random

from engine.evolution.operators import crossover, mutation_sites
from engine.evolution.space import Description

Choices = tuple[str, ...]


@dataclass(frozen=True)
class ChoiceSpace:
    options: Sequence[Sequence[str]]
    """The options at each place."""
    exact_costs: Callable[[Choices], Mapping[str, float] | None] = lambda _: {}
    """Gives the objectives that are known without training, or None for a barred genome."""
    repair: Callable[[Choices], Choices] = lambda genome: genome
    """Maps all the genomes that describe the same network to one canonical genome."""

    def sample(self, random: Random) -> Choices:
        return self.repair(tuple(random.choice(options) for options in self.options))

    def cross(self, first: Choices, second: Choices, points: int, random: Random) -> Choices:
        return self.repair(tuple(crossover(first, second, points, random)[0]))

    def mutate(
        self, genome: Choices, rate: float, must: bool, random: Random
    ) -> tuple[Choices, list[str]]:
        genes = list(genome)
        sites = mutation_sites(len(genes), rate, must, random)
        for site in sites:
            others = [option for option in self.options[site] if option != genes[site]]
            genes[site] = random.choice(others or self.options[site])
        return self.repair(tuple(genes)), ["replacement"] * len(sites)

    def describe(self, genome: Choices) -> Description | None:
        costs = self.exact_costs(genome)
        if costs is None:
            return None
        one_hot = [
            float(gene == option)
            for gene, options in zip(genome, self.options, strict=True)
            for option in options
        ]
        return Description(genome, one_hot, list(costs.values()), costs)
