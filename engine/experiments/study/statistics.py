"""Paired comparisons of variants with their baseline."""

import math
from collections.abc import Mapping
from statistics import fmean, variance

from engine.records.run import Comparison, Verdict

ERROR_RATE = 0.05
POWER = 0.8
MOST_SEEDS = 1000


def compare(
    scores: Mapping[int, float], baseline: Mapping[int, float], family: int, resolution: float
) -> Comparison:
    """Compare two sets of scores, each by seed, as one of `family` comparisons in a study.

    The interval is the paired t interval with Bonferroni's correction. It uses only this variant's
    differences, so variants may differ in variance. `resolution` is the step between two possible
    scores: what one test example is worth.
    """
    score = fmean(scores.values()) if scores else None
    differences = [own - baseline[seed] for seed, own in scores.items() if seed in baseline]
    pairs = len(differences)
    if pairs < 2:
        delta = differences[0] if differences else None
        return Comparison(score=score, delta=delta, pairs=pairs)

    delta = fmean(differences)
    # Scores come in steps, so differences can agree by chance. That is no proof of zero spread:
    # rounding two scores to a step alone has this variance.
    spread = math.sqrt(max(variance(differences), resolution**2 / 6))
    margin = _margin(spread, pairs, family)
    low, high = delta - margin, delta + margin
    verdict: Verdict = "better" if low > 0 else "worse" if high < 0 else "inconclusive"
    needed = _seeds_needed(delta, spread, pairs, family) if verdict == "inconclusive" else None
    return Comparison(
        score=score,
        delta=delta,
        interval=(low, high),
        verdict=verdict,
        pairs=pairs,
        seeds_needed=needed,
    )


def _margin(spread: float, pairs: int, family: int) -> float:
    return _t_quantile(1 - ERROR_RATE / (2 * family), pairs) * spread / math.sqrt(pairs)


def _seeds_needed(delta: float, spread: float, pairs: int, family: int) -> int | None:
    """The fewest seeds that would give a verdict four times in five, if the estimates are right."""
    for seeds in range(pairs + 1, MOST_SEEDS + 1):
        allowance = _t_quantile(POWER, seeds) * spread / math.sqrt(seeds)
        if _margin(spread, seeds, family) + allowance <= abs(delta):
            return seeds
    return None


def _t_quantile(probability: float, pairs: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(pairs - 1, probability))
