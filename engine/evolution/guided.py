"""The guided strategy: breed many children, and train the one that promises the most."""

from collections.abc import Iterator
from random import Random
from typing import Generic

import numpy as np

from engine.evolution.breeding import Breeder
from engine.evolution.forecast import Forecast
from engine.evolution.gain import Posterior
from engine.evolution.history import Child
from engine.evolution.limit import LimitForecast
from engine.evolution.objectives import fitness
from engine.evolution.operators import selection_odds
from engine.evolution.pareto import front_of
from engine.evolution.space import Description, G

RANDOM_STARTS = 5
BROOD = 160
NEWCOMER_SHARE = 0.15
REFINEMENTS = 2
REFINED = 8
MUTANTS_EACH = 8
SCREENINGS_PER_PROMOTION = 3
CHEAPEST_PARENTS = 2
SAFE_MARGIN = 1.0
"""In standard deviations of the forecast of a limited cost."""


class GuidedStrategy(Generic[G]):
    def __init__(self, breeder: Breeder[G]) -> None:
        self.breeder = breeder
        self.history = breeder.history
        self.settings = breeder.settings

    def child(self, random: Random) -> Child[G] | None:
        refused = len(self.history.over_the_limit())
        limit = LimitForecast(self.history) if refused else None
        if (
            len(self.history.children) < RANDOM_STARTS + refused
            or len(self.history.succeeded()) < 2
        ):
            return self._newcomer_within(limit, random) if limit else None
        forecast = Forecast(self.history, self.settings, random)
        # A candidate that is still training is taken to land where it is predicted to.
        rivals = forecast.estimated
        if waiting := sorted(self.history.pending - self.history.results.keys()):
            expected = forecast.predict([self.history.descriptions[number] for number in waiting])
            rivals = np.vstack([rivals, np.exp(expected.log_mean)])

        unseen: dict[object, tuple[Child[G], Description]] = {}
        brood = self._brood(forecast, random)
        for _ in range(1 + REFINEMENTS):
            for child in brood:
                if description := self.breeder.describe_if_new(child.genome):
                    # One new network may come with several settings of its training genes.
                    unseen.setdefault((description.key, *description.traits), (child, description))
            if not unseen:
                return None
            children, described = zip(*unseen.values(), strict=True)
            worth = forecast.worth(forecast.predict(described), described, rivals)
            worth = worth * limit.chance(described) if limit else worth
            best = [children[row] for row in np.argsort(-worth, kind="stable")[:REFINED]]
            brood = (self.breeder.mutant(child, True, random) for child in best * MUTANTS_EACH)
        return best[0]

    def _newcomer_within(self, limit: LimitForecast, random: Random) -> Child[G] | None:
        """Take a random genome that will likely be within the limit.

        If none will, mutants of the cheapest candidates lead toward it, and the likeliest is taken.
        """
        shares = self.history.shares_of_limit
        brood = [Child(self.breeder.space.sample(random), (), ("random",)) for _ in range(BROOD)]
        cheapest = sorted(shares, key=shares.__getitem__)[:CHEAPEST_PARENTS]
        for parent in random.choices(cheapest, k=BROOD):
            brood.append(self.breeder.mutant(self.breeder.mate([parent], random), True, random))
        new = [(x, found) for x in brood if (found := self.breeder.describe_if_new(x.genome))]
        if not new:
            return None
        margins = limit.margin([found for _, found in new])
        return new[int(np.minimum(margins, SAFE_MARGIN).argmax())][0]

    def _brood(self, forecast: Forecast, random: Random) -> Iterator[Child[G]]:
        """Breed children. Half of the parents come from the front, and half from selection."""
        settings = self.settings
        merit = fitness(forecast.estimated, settings.objectives)
        odds = selection_odds(merit, settings.selection, settings.tournament_size)
        front = front_of(forecast.estimated)
        odds[front] += 1 / len(front)
        parents = random.choices(forecast.numbers, odds.tolist(), k=2 * BROOD)
        for couple in zip(parents[::2], parents[1::2], strict=True):
            if random.random() < NEWCOMER_SHARE:
                yield Child(self.breeder.space.sample(random), (), ("random",))
                continue
            is_crossed = random.random() < settings.crossover_rate / 2
            child = self.breeder.mate(couple if is_crossed else couple[:1], random)
            yield self.breeder.mutant(child, len(child.parents) == 1, random)

    def promotion(self, is_closing: bool, random: Random) -> int | None:
        """Choose a screened candidate to train on the full schedule, if one is due."""
        history = self.history
        screened = len(history.succeeded())
        allowed = screened // SCREENINGS_PER_PROMOTION
        if is_closing:
            allowed = min(screened, allowed + self.settings.population)
        elif len(history.children) < min(self.settings.population, 2 * RANDOM_STARTS):
            return None
        elif screened:
            allowed = max(1, allowed)  # So that even the first generation has a front.
        if len(history.promoted) >= allowed:
            return None

        forecast = Forecast(history, self.settings, random)
        numbers = forecast.numbers
        failed = history.promoted.keys() - forecast.full.keys() - history.pending
        viable = [row for row, number in enumerate(numbers) if number not in failed]
        front = [viable[place] for place in front_of(forecast.estimated[viable])]
        rows = [row for row in front if numbers[row] not in history.promoted]
        if not rows:
            return None
        posterior = Posterior(
            forecast.posterior.log_mean[rows], forecast.posterior.log_variance[rows]
        )
        under_way = [row for row, number in enumerate(numbers) if number in history.pending]
        described = [history.descriptions[numbers[row]] for row in rows]
        worth = forecast.worth(posterior, described, forecast.estimated[under_way])
        return numbers[rows[int(worth.argmax())]]
