"""Summaries of a search's trials: each candidate's metrics, and each generation's row."""

from collections.abc import Sequence
from statistics import median

from engine.experiments.search.ranking import (
    as_first_measured,
    front_volume,
    objective,
    rank_candidates,
    rank_run,
)
from engine.records.guessing import (
    no_better_than_guess,
)
from engine.records.metrics import Metric
from engine.records.run import Run, Trial
from engine.records.score_text import (
    name_suffix,
    score_text,
)
from engine.records.search import Candidate, Generation
from engine.records.selection import best_variant

LARGEST_CHANGE = 100.0
"""No percentage can change by more points, and the optimiser relies on that bound."""


def failure_of(trials: Sequence[Trial]) -> str | None:
    for trial in trials:
        if trial.outcome is None:
            twin = "scaled up: " if trial.scaled else ""
            return twin + (trial.error or trial.status)
    return None


def metrics_of(trials: Sequence[Trial], metric: Metric) -> dict[str, float]:
    """`trials` holds a finished training, and its scaled twin if there is one."""
    own, *twins = [trial.outcome for trial in trials if trial.outcome]
    metrics = {**own.val, "params": own.params, **own.measured}
    for twin in twins:
        gain = metric.sign * (twin.val[metric.name] - own.val[metric.name]) / metric.point
        metrics["scaled_accuracy_change"] = max(-LARGEST_CHANGE, min(gain, LARGEST_CHANGE))
        before, after = own.measured.get("latency_ms"), twin.measured.get("latency_ms")
        if before and after:
            metrics["scaled_cost_change"] = 100 * (after / before - 1)
    return metrics


def summarise_generation(run: Run, index: int) -> Generation:
    """Summarise the search as it stood after this generation, leaving out later results."""
    so_far = [
        as_first_measured(found) if (found.promoted_in or 0) > index else found
        for found in run.candidates.values()
        if found.generation <= index
    ]
    finished = [found for found in so_far if found.status == "finished"]
    table = rank_candidates(finished, run.spec.search.weights, run.metric)
    yardsticks = [found.first for found in finished if found.generation == finished[0].generation]
    scores = [found.first.score(run.metric) for found in finished if found.generation == index]
    errors = [objective(run.metric.name).loss(score) for score in scores]
    trials = run.trials_by_variant()
    is_full = table.epochs == run.spec.search.full_epochs(run.spec.train.epochs)
    return Generation(
        index=index,
        front=[found.id for found in table.front],
        hypervolume=front_volume(table, yardsticks) if is_full else None,
        best_error=min(errors, default=None),
        median_error=median(errors) if errors else None,
        worst_error=max(errors, default=None),
        train_seconds=sum(_seconds(trials.get(found.id, []), found, index) for found in so_far),
        epochs=table.epochs,
    )


def _seconds(trials: list[Trial], candidate: Candidate, index: int) -> float:
    is_promoted = candidate.promoted_in is not None and candidate.promoted_in <= index
    counted = [trial for trial in trials if is_promoted or trial.role == "screening"]
    return sum(epoch.seconds for trial in counted for epoch in trial.epochs)


def headline(run: Run) -> str:
    if best := run.variants.get(best_variant(run) or ""):
        role = run.candidates[best.candidate or ""].roles[0]
        score = f"{score_text(run.metric, best.comparison.score)} test{name_suffix(run.metric)}"
        doubt = ", no better than guessing" * (best.name in no_better_than_guess(run))
        verdicts = [
            f", {found.verdict} against {rival.name}"
            for rival in run.rivals.values()
            if (found := rival.comparisons.get(best.name)) and found.verdict
        ]
        return f"{role} {best.candidate}: {score}{''.join(verdicts)}{doubt}"
    table = rank_run(run)
    if not table.front:
        return ""
    score = score_text(run.metric, table.front[0].score(run.metric))
    return f"front of {len(table.front)}, best {score} val{name_suffix(run.metric)}"
