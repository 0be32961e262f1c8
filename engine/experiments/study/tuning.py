"""Letting a variant pick its recipe on validation data, before its seeds."""

from statistics import mode
from typing import Any

from engine.base import limits
from engine.records.events import Tuned
from engine.records.run import Run, Trial, Variant
from engine.records.selection import mean_scores
from engine.spec import Spec, Train


def probe_seed(spec: Spec) -> int:
    """A seed that no study reaches. On one of its own, the winning probe's luck would count."""
    return spec.seed + limits.TRIALS


def probes_in_order(probes: list[Trial]) -> list[Trial]:
    """Put one variant's probes in the order of its recipes, whose index ends their ids."""
    return sorted(probes, key=lambda probe: (len(probe.id), probe.id))


def probe_score(run: Run, probe: Trial) -> float | None:
    return mean_scores([probe], "val").get(run.metric.name)


def choose_recipe(run: Run, variant: str, probes: list[Trial]) -> Tuned | None:
    """Choose the best probe, and of equals the first. Returns None if none finished.

    Each fold chooses from its own validation scores, since the others' include its test data.
    """
    metric, outcomes = run.metric, {n: x.outcome for n, x in enumerate(probes) if x.outcome}
    if not outcomes:
        return None
    scores = [[fold.val for fold in x.folds] or [x.val] for x in outcomes.values()]
    by_fold = []
    for own in zip(*scores, strict=True):
        by_recipe = {n: x.get(metric.name) for n, x in zip(outcomes, own, strict=True)}
        best = metric.best(outcomes, by_recipe.get)
        by_fold.append(next(iter(outcomes)) if best is None else best)
    return Tuned(variant=variant, chosen=mode(by_fold), by_fold=by_fold if by_fold[1:] else [])


def tuned_values(variant: Variant, recipe: Train) -> dict[str, Any]:
    """The values that `recipe` gives to the settings that the variant tunes."""
    keys = variant.tuning.keys if variant.tuning else []
    return {key: getattr(recipe, key.removeprefix("train.")) for key in keys}


def edges(variant: Variant) -> dict[str, str]:
    """The tuned numbers whose chosen value is the `lowest` or `highest` that was tried.

    A lowest value of zero is no edge, since nothing lies beyond it.
    """
    if variant.tuning is None or variant.awaits_tuning:
        return {}
    found = {}
    for key, value in tuned_values(variant, variant.train).items():
        tried = {tuned_values(variant, recipe)[key] for recipe in variant.tuning.recipes}
        if type(value) in (int, float) and len(tried) > 1:
            if value == max(tried):
                found[key] = "highest"
            elif value == min(tried) and value != 0:
                found[key] = "lowest"
    return found
