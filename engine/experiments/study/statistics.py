"""Verdicts on paired differences that hold however seeds are added.

`docs/methods.md` gives the method. Its constants come from simulation, which the tests repeat.
"""

import math
from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import fmean

import numpy as np

from engine.experiments.study.variance import (
    PRIOR_DEGREES,
    Floats,
    UnitNoise,
    VariancePool,
    pool_variance,
)
from engine.records.run import Comparison, Verdict
from engine.spec.sections import FIRST_SEEDS

ERROR_RATE = 0.05
MOST_SEEDS = 1000
STANDARD_ERRORS_FOR_POWER = 0.84
"""An estimate falls short of its true value by more than this one time in five."""


@dataclass(frozen=True)
class Evidence:
    """What is known of one variant."""

    scores: Mapping[int, float]
    """Its test score by seed."""
    diverged: int = 0
    """The number of its other seeds, which diverged."""
    units: Mapping[int, Floats] = field(default_factory=dict)
    """By seed, each test image's, group's or video's share of the score, where that is known."""
    is_fixed: bool = False
    """Whether every seed gives the same predictions, since nothing is trained or drawn."""
    is_chance: bool = False
    """Whether a part of its network is random and untrained, so that its scores mean nothing."""

    @property
    def tried(self) -> int:
        return len(self.scores) + self.diverged


@dataclass(frozen=True)
class Rules:
    margin: float
    max_seeds: int
    resolution: float
    """The step between two possible scores: what one test example is worth."""
    sign: int = 1
    """It is -1 if a lower score is better."""
    references: int = 1
    """With how many references the variants are compared in turn. All intervals hold together."""


@dataclass(frozen=True)
class _Noise:
    """The noise in one variant's mean difference, which gives its interval for any pairs."""

    variance: float
    """The variance of one paired difference over seeds."""
    extra_degrees: int
    """How far the degrees of freedom of that variance exceed the number of pairs."""
    family: int
    over_units: UnitNoise | None

    def standard_error(self, pairs: int) -> float:
        return math.sqrt(self.variance / pairs)

    def half_width(self, pairs: int) -> float:
        level = ERROR_RATE / (self.family * (8 + pairs**2 / 64))
        over_seeds = _t_quantile(level, pairs + self.extra_degrees) * self.standard_error(pairs)
        return math.hypot(over_seeds, self.over_test_sets(pairs))

    def over_test_sets(self, pairs: float) -> float:
        """The part of the half-width that comes from the draw of the test set."""
        if (noise := self.over_units) is None:
            return 0.0
        quantile = _t_quantile(ERROR_RATE / self.family, noise.units - 1)
        return quantile * math.sqrt(noise.variance(pairs))


def compare(
    variants: Mapping[str, Evidence], reference: str, rules: Rules
) -> dict[str, Comparison]:
    """Compare each variant with `reference`, so that all intervals hold together at 95%."""
    trained = {k: x.scores for k, x in variants.items() if not (x.is_fixed or x.is_chance)}
    pool = pool_variance(trained)
    base, found = variants[reference], {}
    family = (len(variants) - 1) * rules.references
    for name, own in variants.items():
        if name == reference or own.is_chance or base.is_chance:
            found[name] = Comparison()
        elif own.is_fixed and base.is_fixed and own.units.keys() & base.units.keys():
            found[name] = _compare_fixed(own, base, family, rules)
        else:
            shared = pool if {name, reference} <= pool.members else None
            found[name] = _compare(own, base, shared, family, rules)
        found[name].score = fmean(own.scores.values()) if own.scores else None
        found[name].any_stopping = True
    return found


def _compare(
    own: Evidence, base: Evidence, pool: VariancePool | None, family: int, rules: Rules
) -> Comparison:
    differences = [x - base.scores[seed] for seed, x in own.scores.items() if seed in base.scores]
    pairs, delta = len(differences), fmean(differences) if differences else None
    found = Comparison(delta=delta, pairs=pairs, verdict="inconclusive" if pairs > 1 else None)
    found.reference_diverged = base.diverged
    has_hope = bool(base.scores) or not base.diverged
    if delta is not None and pairs >= FIRST_SEEDS:
        variance, extra_degrees = float(np.var(differences, ddof=1)), -1
        if pool:
            variance = pool.moderated(variance, pairs)
            extra_degrees = min(PRIOR_DEGREES - 1, pool.degrees - pairs)
        # Scores come in steps, so differences can agree by chance. That is no proof of zero
        # spread: rounding two scores to a step alone has this variance.
        variance = max(variance, rules.resolution**2 / 6)
        noise = _Noise(variance, extra_degrees, family, _unit_noise(own, base))
        half_width = noise.half_width(pairs)
        found.interval = (delta - half_width, delta + half_width)
        found.covers = "seeds and test set" if noise.over_units else "seeds"
        found.verdict = _verdict(rules.sign * delta, half_width, rules.margin)
        if found.verdict == "inconclusive":
            # The distance from the estimate to the nearest point at which it would stay unsettled.
            room = max(abs(delta), rules.margin - abs(delta))
            found.seeds_needed = _seeds_needed(noise, room, pairs)
            kind = noise.standard_error(pairs)
            kinder = max(abs(delta) + kind, rules.margin - max(0.0, abs(delta) - kind))
            most_pairs = pairs + max(0, rules.max_seeds - own.tried)
            has_hope = noise.half_width(most_pairs) < kinder
            # While seed noise is the larger part, the estimate is too rough to blame the test set.
            floor = noise.over_test_sets(math.inf)
            found.test_set_limits = (room if floor > half_width / math.sqrt(2) else kinder) < floor
    # The seeds that survived cannot show that a variant is better, only that it is worse.
    if own.diverged and found.verdict != "worse":
        found.verdict, found.seeds_needed, found.test_set_limits = "unstable", None, False
    is_open = found.verdict in (None, "inconclusive")
    found.wants_seed = is_open and has_hope and own.tried < rules.max_seeds
    return found


def _compare_fixed(own: Evidence, base: Evidence, family: int, rules: Rules) -> Comparison:
    """One seed says all, and only the draw of the test set is left: a paired t interval."""
    shared = own.units.keys() & base.units.keys()
    seed = min(shared)
    delta, differences = own.scores[seed] - base.scores[seed], own.units[seed] - base.units[seed]
    found = Comparison(delta=delta, pairs=len(shared), verdict="inconclusive", covers="test set")
    if (units := len(differences)) > 1:
        # Agreement on every example is no proof that none could differ, so one is taken to.
        error = max(float(differences.std(ddof=1)) / math.sqrt(units), rules.resolution)
        half_width = _t_quantile(ERROR_RATE / family, units - 1) * error
        found.interval = (delta - half_width, delta + half_width)
        found.verdict = _verdict(rules.sign * delta, half_width, rules.margin)
    found.test_set_limits = found.verdict == "inconclusive"
    return found


def _verdict(delta: float, half_width: float, margin: float) -> Verdict:
    if abs(delta) > half_width:
        return "better" if delta > 0 else "worse"
    return "equivalent" if abs(delta) + half_width < margin else "inconclusive"


def _unit_noise(own: Evidence, base: Evidence) -> UnitNoise | None:
    """It takes two seeds and two units to tell the noise that lasts from the noise that passes."""
    differences = [x - base.units[seed] for seed, x in own.units.items() if seed in base.units]
    return UnitNoise.of(differences) if len(differences) > 1 and len(differences[0]) > 1 else None


def _seeds_needed(noise: _Noise, room: float, pairs: int) -> int | None:
    """The fewest seeds that would give a verdict four times in five, if the estimates are right."""

    def settles(seeds: int) -> bool:
        allowance = STANDARD_ERRORS_FOR_POWER * noise.standard_error(seeds)
        return noise.half_width(seeds) + allowance <= room

    options = range(pairs + 1, MOST_SEEDS + 1)
    place = bisect_left(options, True, key=settles)
    return options[place] if place < len(options) else None


def _t_quantile(level: float, degrees: int) -> float:
    """The value that Student's t exceeds in size with probability `level`."""
    from scipy.special import stdtrit

    return -float(stdtrit(degrees, level / 2))
