"""A search's candidates, ranked: fitness, front, knee, and what goes with better results."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from engine.evolution.objectives import Array, Objective, fitness, to_losses
from engine.evolution.pareto import front_of, hypervolume, knee_of
from engine.genomes.activations import label_of
from engine.records.metrics import ACCURACY, METRICS, Metric
from engine.records.run import Run
from engine.records.search import Candidate, Measures
from engine.spec.search import Weights

FEWEST_TO_COMPARE = 3


def objective(name: str, weight: float = 1.0) -> Objective:
    metric = METRICS[name]
    is_loss = metric.function is not None and not metric.higher_is_better
    return Objective(name, weight, metric.higher_is_better or is_loss, metric.ideal, is_loss)


def objectives_of(weights: Weights, metric: Metric = ACCURACY) -> list[Objective]:
    return [objective(name, weight) for name, weight in weights.by_measure(metric.name).items()]


def losses_of(results: Iterable[Measures], objectives: Sequence[Objective]) -> Array:
    return to_losses((each.metrics for each in results), objectives)


@dataclass(frozen=True)
class Ranking:
    metric: Metric
    """The run's metric, by which a candidate counts as accurate."""
    epochs: int
    """The budget that is ranked."""
    objectives: list[Objective]
    ranked: list[Candidate]
    """The fittest first."""
    fitness: dict[str, float]
    front: list[Candidate]
    """The non-dominated, the most accurate first."""
    knee: Candidate | None
    rivals: list[Candidate] = field(default_factory=list)
    """What stands for the rivals that had this budget. They have no part in the ranking."""

    def holder(self, role: str) -> Candidate | None:
        """The candidate that has this role: `fittest`, `knee` or `accurate`."""
        if role == "knee" or not self.ranked:
            return self.knee
        if role == "accurate":
            return self.metric.best(self.ranked, lambda found: found.score(self.metric))
        return self.ranked[0]


def rank_run(run: Run, weights: Weights | None = None, *, first: bool = False) -> Ranking:
    """Rank a search's candidates by its metric, and by its own weights unless given others."""
    weights = weights or run.spec.search.weights
    ranking = rank_candidates(run.candidates.values(), weights, run.metric, first=first)
    peers = [x for x in run.rivals.values() if x.metrics and x.epochs == ranking.epochs]
    return replace(ranking, rivals=[rival.as_candidate() for rival in peers])


def rank_candidates(
    candidates: Iterable[Candidate],
    weights: Weights,
    metric: Metric = ACCURACY,
    *,
    first: bool = False,
) -> Ranking:
    """Rank the candidates that had the longest schedule, or with `first` all on their first.

    The weights need not be the run's own. Terms that the run did not measure are left out.
    """
    finished = [found for found in candidates if found.status == "finished"]
    if first:
        finished = [as_first_measured(found) for found in finished]
    epochs = max((found.epochs for found in finished), default=0)
    peers = [found for found in finished if found.epochs == epochs]
    objectives = [
        goal
        for goal in objectives_of(weights, metric)
        if all(goal.name in found.metrics for found in peers)
    ] or [objective(metric.name, weight=0)]
    if not peers:
        return Ranking(metric, epochs, objectives, [], {}, [], None)
    losses = losses_of(peers, objectives)
    merit = dict(
        zip([found.id for found in peers], fitness(losses, objectives).tolist(), strict=True)
    )
    return Ranking(
        metric,
        epochs,
        objectives,
        ranked=sorted(peers, key=lambda found: -merit[found.id]),
        fitness=merit,
        front=sorted(
            (peers[row] for row in front_of(losses)),
            key=lambda found: -metric.sign * found.score(metric),
        ),
        knee=peers[knee_of(losses)],
    )


def as_first_measured(candidate: Candidate) -> Candidate:
    return (
        candidate.model_copy(update=vars(candidate.screening)) if candidate.screening else candidate
    )


def front_volume(table: Ranking, yardsticks: Sequence[Measures]) -> float:
    """The front's hypervolume in the unit cube, on scales that stay put while a search runs.

    A score's axis is its distance from 100, over 100 (200 for a change). A cost or a loss has no
    worst value, so it becomes cost / (cost + typical), where typical is the median of `yardsticks`.
    """
    if not table.front:
        return 0.0
    points = losses_of(table.front, table.objectives)
    typical = np.median(losses_of(yardsticks, table.objectives), axis=0)
    for axis, goal in enumerate(table.objectives):
        if goal.is_maximised:
            points[:, axis] /= 200 if goal.name.endswith("change") else 100
        else:
            points[:, axis] /= points[:, axis] + max(typical[axis], 1e-12)
    return hypervolume(points, 1.0)


@dataclass(frozen=True)
class Effect:
    """How the candidates that have a block, or an activation somewhere, differ from the rest."""

    name: str
    count: int
    on_front: int
    score: float
    """The score less the rest's, after allowing for FLOPs. It is an association, not a cause."""
    standard_error: float


def ingredients(candidate: Candidate) -> set[str]:
    genome = candidate.genome
    if "blocks" in genome:
        return {block["type"] for block in genome["blocks"][:-1]}
    return {f"{label_of(activation)}@{cell}" for cell, activation in genome.items()}


def effects(
    candidates: Iterable[Candidate], front: Iterable[Candidate], metric: Metric = ACCURACY
) -> list[Effect]:
    """The best first. Each comes from a regression of the score on the ingredient and log FLOPs."""
    finished = [found for found in candidates if found.status == "finished"]
    contents = [ingredients(found) for found in finished]
    front_contents = [ingredients(found) for found in front]
    scores = np.array([found.first.score(metric) for found in finished], dtype=float)
    size = np.log([max(found.metrics.get("flops", 1), 1) for found in finished])
    found_effects = []
    for name in sorted(set().union(*contents)):
        has = np.array([name in content for content in contents], dtype=float)
        if min(has.sum(), (1 - has).sum()) < FEWEST_TO_COMPARE:
            continue
        design = np.column_stack([has, np.ones_like(has), size - size.mean()])
        solver = np.linalg.pinv(design, rcond=1e-9)
        fit = solver @ scores
        variance = ((scores - design @ fit) ** 2).sum() / (len(has) - design.shape[1])
        error = float(np.sqrt(variance * (solver[0] ** 2).sum()))
        on_front = sum(name in content for content in front_contents)
        found_effects.append(Effect(name, int(has.sum()), on_front, float(fit[0]), error))
    return sorted(found_effects, key=lambda effect: -metric.sign * effect.score)
