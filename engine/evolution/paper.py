"""The paper's strategy: SPEA3 keeps the archive, and the weighted fitness picks the parents."""

from random import Random
from typing import Generic

import numpy as np

from engine.evolution.archive import update_archive
from engine.evolution.breeding import Breeder
from engine.evolution.history import Child
from engine.evolution.objectives import fitness
from engine.evolution.operators import selection_odds
from engine.evolution.space import G


class PaperStrategy(Generic[G]):
    """Starts a generation whenever a population's worth of results is in, so no worker waits."""

    def __init__(self, breeder: Breeder[G]) -> None:
        self.breeder = breeder
        self.archive: list[int] = []
        self.pool: list[int] = []
        self.odds: list[float] = []
        self.results_used = 0

    def child(self, random: Random) -> Child[G] | None:
        settings = self.breeder.settings
        while len(self.breeder.history.results) >= self.results_used + settings.population:
            self._next_generation()
        if not self.pool:
            return None
        count = 2 if random.random() < settings.crossover_rate else 1
        return self.breeder.offspring(random.choices(self.pool, self.odds, k=count), random)

    def _next_generation(self) -> None:
        history, settings = self.breeder.history, self.breeder.settings
        self.results_used += settings.population
        arrived = list(history.results.items())[: self.results_used]
        known = {number: losses for number, losses in arrived if losses is not None}
        population = [number for number, _ in arrived[-settings.population :] if number in known]
        if not population:
            return
        together = self.archive + population
        losses = np.array([known[number] for number in together])
        kept = update_archive(losses, len(self.archive), settings.archive_size)
        self.archive = [together[row] for row in kept]
        self.pool = list(dict.fromkeys(self.archive + population))
        everyone = fitness(np.array(list(known.values())), settings.objectives)
        by_number = dict(zip(known, everyone, strict=True))
        pooled = np.array([by_number[number] for number in self.pool])
        self.odds = selection_odds(pooled, settings.selection, settings.tournament_size).tolist()
