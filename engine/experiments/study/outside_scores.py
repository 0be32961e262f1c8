"""Verdicts on scores that other training code produced."""

import math
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

from engine.base import limits
from engine.base.errors import BadInput, suggest
from engine.experiments.study.statistics import Evidence, Rules, compare
from engine.records.run import Comparison
from engine.spec.sections import BASELINE, FIRST_SEEDS

SeedScores = Mapping[Any, float] | Iterable[float]
"""A variant's scores by seed. A list counts its seeds from 0. NaN marks a seed that diverged."""

LARGEST_SCORE = 1e15


def judge(
    scores: Mapping[str, SeedScores],
    margin: float,
    max_seeds: int,
    against: str | None,
    lower_is_better: bool = False,
) -> dict[str, Comparison]:
    """Compare every variant with `against`, else with the baseline, else with the first.

    The reference comes first. A difference is always the variant's score less the reference's.
    """
    if not isinstance(scores, Mapping) or len(scores) < 2:
        raise BadInput("verdicts need the scores of at least two variants, by name")
    baselines = [name for name in scores if str(name).lower() == BASELINE]
    reference = next(iter(baselines or scores)) if against is None else against
    if reference not in scores:
        raise BadInput(f"there is no variant '{reference}'; {suggest(reference, map(str, scores))}")
    if not 0 <= margin < math.inf:
        raise BadInput(f"the margin must be a number of 0 or more, not {margin}")
    if max_seeds < FIRST_SEEDS:
        raise BadInput(f"max_seeds must be {FIRST_SEEDS} or more, the fewest that give a verdict")

    places: dict[Hashable, int] = {}
    evidence = {name: _evidence(name, scores[name], places) for name in (reference, *scores)}
    if len(evidence) * len(places) > limits.SCORE_CELLS:
        raise BadInput(
            f"{len(evidence):,} variants x {len(places):,} seeds is over the limit of "
            f"{limits.SCORE_CELLS:,} for verdicts"
        )
    base = evidence[reference].scores
    for name, own in evidence.items():
        if own.scores and base and base.keys().isdisjoint(own.scores):
            raise BadInput(
                f"{name} shares no seed with {reference}. Scores are compared in pairs, so give "
                "both the same seeds; independent runs may simply be numbered 0, 1, 2"
            )
    values = sorted({x for own in evidence.values() for x in own.scores.values()})
    if values and values[0] >= 0 and values[-1] <= 1 <= margin:
        raise BadInput(
            f"all scores lie between 0 and 1, so any two are within a margin of {margin:g}; give "
            "the margin in their unit, such as 0.01, or give the scores as percentages"
        )
    rules = Rules(margin, max_seeds, _resolution(values))
    if not lower_is_better:
        return compare(evidence, reference, rules)
    negated = {
        name: replace(own, scores={seed: -score for seed, score in own.scores.items()})
        for name, own in evidence.items()
    }
    return {name: _mirrored(each) for name, each in compare(negated, reference, rules).items()}


def _mirrored(found: Comparison) -> Comparison:
    """The same verdict, with the figures of the negated scores."""
    figures = {
        "score": found.score and -found.score,
        "delta": found.delta and -found.delta,
        "interval": found.interval and (-found.interval[1], -found.interval[0]),
    }
    return found.model_copy(update=figures)


def _evidence(name: str, scores: SeedScores, places: dict[Hashable, int]) -> Evidence:
    """`places` numbers the seeds, which may have any names, as they are met."""
    try:
        pairs = scores.items() if hasattr(scores, "items") else enumerate(scores)
        numbers = {places.setdefault(seed, len(places)): float(score) for seed, score in pairs}
    except (TypeError, ValueError):
        raise BadInput(f"the scores of {name} must be numbers, by seed or in a list") from None
    finite = {seed: score for seed, score in numbers.items() if math.isfinite(score)}
    if any(abs(score) > LARGEST_SCORE for score in finite.values()):
        raise BadInput(f"{name} has a score beyond {LARGEST_SCORE:g}; NaN marks a diverged seed")
    return Evidence(finite, diverged=len(numbers) - len(finite))


def _resolution(values: list[float]) -> float:
    """Take the step between possible scores to be the smallest one seen, up to 1% of a score."""
    steps = [after - before for before, after in pairwise(values)]
    return min([*steps, max(map(abs, values), default=0.0) / 100])
