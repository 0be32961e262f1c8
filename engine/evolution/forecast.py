"""Predicting any genome's full-schedule losses from the results so far."""

from collections.abc import Sequence
from random import Random

import numpy as np

from engine.evolution.gain import Posterior, expected_gain
from engine.evolution.history import History, Settings
from engine.evolution.objectives import Array, fitness
from engine.evolution.pareto import front_of
from engine.evolution.space import Description
from engine.evolution.surrogate import Encoder, Features, Surrogate

MOST_FITTED = 160
"""The most results that the surrogates are fitted to, which bounds the cost of an ask."""
REFERENCE = 1.1
EFFORT_POWER = 0.5
SCHEDULE_VARIANCE = 0.03**2
"""The least variance of the change that a longer schedule makes to a log loss."""


def _working_set(losses: Array, settings: Settings) -> list[int]:
    """Choose the rows to fit to: the front, the fittest and the latest results."""
    if len(losses) <= MOST_FITTED:
        return list(range(len(losses)))
    third = MOST_FITTED // 3
    front = sorted(front_of(losses), key=lambda row: losses[row, 0])
    spread = front[:: -(-len(front) // third)]
    fittest = np.argsort(-fitness(losses, settings.objectives), kind="stable")[:third].tolist()
    latest = range(len(losses) - 1, len(losses) - MOST_FITTED, -1)
    return list(dict.fromkeys([*spread, *fittest, *latest]))[:MOST_FITTED]


def _clip_outliers(values: Array) -> Array:
    """Clip high outliers, since the exact loss of a diverged training means nothing."""
    lower, upper = np.quantile(values, [0.25, 0.75])
    return np.minimum(values, upper + 1.5 * (upper - lower)) if upper > lower else values


class Forecast:
    """Predictions of full-schedule losses, fitted to a search's history.

    One surrogate per objective predicts a first training. Where that was a short screening,
    another predicts what the full schedule changes, so results of unequal budgets never meet.

    Losses here are shifted up by a small floor, which keeps their logarithms finite.
    """

    def __init__(self, history: History, settings: Settings, random: Random) -> None:
        self.history = history
        self.objectives = settings.objectives
        self.probe_seed = random.getrandbits(32)
        succeeded = history.succeeded()
        everyone = list(succeeded)
        all_losses = np.array(list(succeeded.values()))
        rows = _working_set(all_losses, settings)
        self.numbers = [everyone[row] for row in rows]
        self.floor = 0.02 * np.median(all_losses, axis=0) + 1e-9
        self.exact = history.descriptions[0].costs.keys()

        known = succeeded.keys() | history.over_the_limit()
        failed = [number for number in history.results if number not in known]
        described = self._describe(self.numbers + failed[-MOST_FITTED // 8 :])
        self.encode = Encoder(described)
        self.first = self._fit_first(self.encode(described), np.log(all_losses[rows] + self.floor))
        self.change: dict[int, Surrogate] = {}

        inputs = self.encode(self._describe(self.numbers))
        self.screened = self._screened(inputs, np.log(all_losses[rows] + self.floor), settings)
        measured = history.promoted if settings.screens else succeeded
        self.full = {n: losses + self.floor for n, losses in measured.items() if losses is not None}
        if settings.screens:
            self._fit_change(inputs)
        self.posterior = self._to_full_schedule(
            Posterior(self.screened, np.zeros_like(self.screened)), inputs
        )
        self.estimated = np.exp(self.posterior.log_mean)
        """The full-schedule losses of `numbers`: measured where they can be, else predicted."""
        for row, number in enumerate(self.numbers):
            self.estimated[row] = self.full.get(number, self.estimated[row])

    def _describe(self, numbers: Sequence[int]) -> list[Description]:
        return [self.history.descriptions[number] for number in numbers]

    def _fit_first(self, inputs: Features, logs: Array) -> dict[int, Surrogate]:
        """Fit the surrogates. Rows of `inputs` past `logs` failed, and get the worst score."""
        surrogates = {}
        failures = len(inputs.traits) - len(logs)
        for axis, goal in enumerate(self.objectives):
            if goal.is_score:
                targets = _clip_outliers(logs[:, axis])
                surrogates[axis] = Surrogate(inputs, np.append(targets, [targets.max()] * failures))
            elif goal.name not in self.exact:
                surrogates[axis] = Surrogate(inputs[range(len(logs))], logs[:, axis])
        return surrogates

    def _screened(self, inputs: Features, logs: Array, settings: Settings) -> Array:
        """Shrink the scores of short trainings halfway to the surrogate's, as they are noisy."""
        for axis, surrogate in self.first.items():
            if settings.screens and self.objectives[axis].is_score:
                logs[:, axis] = (logs[:, axis] + surrogate.predict(inputs)[0]) / 2
        return logs

    def _fit_change(self, inputs: Features) -> None:
        rows = [row for row, number in enumerate(self.numbers) if number in self.full]
        if not rows:
            return
        changes = np.log([self.full[self.numbers[row]] for row in rows]) - self.screened[rows]
        for axis, goal in enumerate(self.objectives):
            if goal.is_score:
                self.change[axis] = Surrogate(inputs[rows], _clip_outliers(changes[:, axis]))

    def _to_full_schedule(self, first: Posterior, inputs: Features) -> Posterior:
        mean, variance = first.log_mean.copy(), first.log_variance.copy()
        for axis, surrogate in self.change.items():
            shift, uncertainty = surrogate.predict(inputs)
            mean[:, axis] += shift
            variance[:, axis] += np.maximum(uncertainty, SCHEDULE_VARIANCE)
        return Posterior(mean, variance)

    def predict(self, descriptions: Sequence[Description]) -> Posterior:
        inputs = self.encode(descriptions)
        mean = np.zeros((len(descriptions), len(self.objectives)))
        variance = np.zeros_like(mean)
        for axis, goal in enumerate(self.objectives):
            if axis in self.first:
                mean[:, axis], variance[:, axis] = self.first[axis].predict(inputs)
            else:
                losses = [goal.loss(found.costs[goal.name]) for found in descriptions]
                mean[:, axis] = np.log(np.array(losses) + self.floor[axis])
        return self._to_full_schedule(Posterior(mean, variance), inputs)

    def worth(self, posterior: Posterior, described: Sequence[Description], others: Array) -> Array:
        """Return the hypervolume that each adds to `others` and the front, discounted by effort."""
        points = np.vstack([others, *self.full.values()])
        in_view = np.vstack([self.estimated, np.exp(posterior.log_mean)])
        ideal, nadir = in_view.min(axis=0), in_view.max(axis=0)
        # The farther the reference on an axis, the less a step along it changes a volume.
        weights = np.array([goal.weight for goal in self.objectives])
        reach = REFERENCE * np.sqrt(weights.max() / weights)
        reference = ideal + reach * np.maximum(nadir - ideal, 1e-3 * nadir)
        random = np.random.default_rng(self.probe_seed)
        gains = expected_gain(posterior, points[front_of(points)], ideal, reference, random)
        return gains / np.array([found.effort for found in described]) ** EFFORT_POWER
