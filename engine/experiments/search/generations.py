"""From a search's ended trials to its candidates' measures and its generations' rows."""

from collections.abc import Sequence
from statistics import median
from typing import Any

from engine.experiments.search.ranking import (
    as_first_measured,
    effects,
    front_volume,
    rank_candidates,
)
from engine.records.run import Run, Trial
from engine.records.search import Candidate, Generation, Measures
from engine.records.selection import best_variant

FULL, SCALED, FINAL = "-full", "-scaled", "-final"
"""What follows a candidate's id in the ids of its later trials."""


def failure_of(trials: Sequence[Trial]) -> str | None:
    for trial in trials:
        if trial.outcome is None:
            twin = "scaled up: " if trial.id.endswith(SCALED) else ""
            return twin + (trial.error or trial.status)
    return None


def measures_of(trials: Sequence[Trial]) -> Measures:
    """`trials` is a finished training, and its scaled twin if there is one."""
    own, *twins = [trial.outcome for trial in trials if trial.outcome]
    values = {"accuracy": own.val_accuracy, "params": own.params, **own.measured}
    for twin in twins:
        values["scaled_accuracy_change"] = (twin.val_accuracy or 0) - (own.val_accuracy or 0)
        before, after = own.measured.get("latency_ms"), twin.measured.get("latency_ms")
        if before and after:
            values["scaled_cost_change"] = 100 * (after / before - 1)
    return Measures.model_validate({"epochs": trials[0].planned_epochs, **values})


def summarise_generation(run: Run, index: int) -> Generation:
    """As things stood after this generation, whatever later ones have finished meanwhile."""
    so_far = [
        as_first_measured(found) if (found.promoted_in or 0) > index else found
        for found in run.candidates.values()
        if found.generation <= index
    ]
    finished = [found for found in so_far if found.status == "finished"]
    table = rank_candidates(finished, run.spec.search.weights)
    yardsticks = [found.first for found in finished if found.generation == finished[0].generation]
    errors = [100 - (found.first.accuracy or 0) for found in finished if found.generation == index]
    is_full = table.epochs == run.spec.search.full_epochs(run.spec.train.epochs)
    return Generation(
        index=index,
        front=[found.id for found in table.front],
        hypervolume=front_volume(table, yardsticks) if is_full else None,
        best_error=min(errors, default=None),
        median_error=median(errors) if errors else None,
        worst_error=max(errors, default=None),
        train_seconds=sum(_seconds(run, found, index) for found in so_far),
        epochs=table.epochs,
    )


def _seconds(run: Run, candidate: Candidate, index: int) -> float:
    is_promoted = candidate.promoted_in is not None and candidate.promoted_in <= index
    suffixes = ("", SCALED, FULL, FULL + SCALED) if is_promoted else ("", SCALED)
    trials = filter(None, (run.trials.get(candidate.id + suffix) for suffix in suffixes))
    return sum(epoch.seconds for trial in trials for epoch in trial.epochs)


def headline(run: Run) -> str:
    best = run.candidates.get((best_variant(run) or "").removesuffix(FINAL))
    if best and best.roles and best.test_accuracy is not None:
        return f"{best.roles[0]} {best.id}: {best.test_accuracy:.2f}% test"
    table = rank_candidates(run.candidates.values(), run.spec.search.weights)
    if not table.front:
        return ""
    return f"front of {len(table.front)}, best {table.front[0].accuracy:.2f}% val"


def search_document(run: Run) -> dict[str, Any]:
    """What a search adds to the JSON document. A fitness compares only within one `epochs`."""
    weights = run.spec.search.weights
    table = rank_candidates(run.candidates.values(), weights)
    merit = rank_candidates(run.candidates.values(), weights, first=True).fitness | table.fitness
    trials = run.trials_by_variant()
    entries = {
        name: {
            **found.model_dump(mode="json", exclude={"arrival", "clock"}),
            "fitness": merit.get(name),
            "train_seconds": sum(e.seconds for trial in trials.get(name, []) for e in trial.epochs),
        }
        for name, found in run.candidates.items()
    }
    return {
        "objectives": [goal.name for goal in table.objectives],
        "front": [entries[found.id] for found in table.front],
        "finalists": [entries[name] for name, found in run.candidates.items() if found.roles],
        "generations": [generation.model_dump(mode="json") for generation in run.generations],
        "effects": [vars(effect) for effect in effects(run.candidates.values(), table.front)],
        "candidates": list(entries.values()),
    }
