import numpy as np
import pytest

from engine.experiments.search.generations import metrics_of
from engine.experiments.search.ranking import effects, front_volume, rank_candidates
from engine.records.metrics import METRICS
from engine.records.run import Outcome, Trial
from engine.records.search import Candidate, Measures
from engine.spec.search import Weights


def candidate(name, blocks=(), epochs=3, screening=None, **metrics):
    genome = {"blocks": [{"type": kind} for kind in (*blocks, "FC")]}
    return Candidate(
        id=name,
        generation=0,
        genome=genome,
        status="finished",
        epochs=epochs,
        screening=screening,
        metrics=metrics,
    )


def test_fitness_is_the_papers_weighted_sum_and_a_constant_term_is_neutral():
    names = ("accuracy", "latency_ms", "robustness", "scaled_accuracy_change", "scaled_cost_change")
    rows = {"a": (50, 1, 10, 0, 10), "b": (90, 5, 30, 4, 50), "c": (80, 2, 20, 3, 40)}
    found = [candidate(n, memory_mb=7, **dict(zip(names, x, strict=True))) for n, x in rows.items()]
    weights = Weights(
        accuracy=0.4, efficiency=0.3, robustness=0.2, scalability=0.1,
        latency=0.8, memory=0.2, scaled_accuracy=0.7, scaled_cost=0.3,
    )  # fmt: skip
    expected = (
        0.4 * 0.75 + 0.3 * (0.8 * 0.75 + 0.2 * 0.5) + 0.2 * 0.5 + 0.1 * (0.7 * 0.75 + 0.3 * 0.25)
    )
    assert rank_candidates(found, weights).fitness["c"] == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(20))
def test_the_front_is_exactly_the_non_dominated_set_ties_included(seed):
    points = np.random.default_rng(seed).integers(1, 6, (30, 3)).tolist()
    found = [
        candidate(str(n), accuracy=100 - error, latency_ms=latency, memory_mb=memory)
        for n, (error, latency, memory) in enumerate(points)
    ]
    expected = {
        str(n)
        for n, point in enumerate(points)
        if not any(other != point and np.less_equal(other, point).all() for other in points)
    }
    assert {each.id for each in rank_candidates(found, Weights()).front} == expected


def test_results_of_different_budgets_are_never_ranked_together():
    screened = candidate("short", epochs=1, accuracy=99)
    promoted = candidate(
        "long", accuracy=60, screening=Measures(epochs=1, metrics={"accuracy": 40})
    )
    assert rank_candidates([screened, promoted], Weights()).ranked == [promoted]
    first = rank_candidates([screened, promoted], Weights(), first=True)
    assert [each.metrics["accuracy"] for each in first.ranked] == [99, 40]


def test_the_knee_is_where_the_front_bends_and_the_fittest_follows_the_weights():
    rows = {"tiny": (50, 1), "bend": (88, 2), "huge": (90, 10)}
    found = [candidate(n, accuracy=a, latency_ms=ms) for n, (a, ms) in rows.items()]
    ranking = rank_candidates(found, Weights(accuracy=1, efficiency=0.01))
    assert (ranking.holder("knee").id, ranking.holder("fittest").id) == ("bend", "huge")


def test_a_typical_cost_lies_halfway_along_its_axis_of_the_hypervolume():
    found = [candidate("a", accuracy=80, latency_ms=3)]
    assert front_volume(rank_candidates(found, Weights()), found) == pytest.approx(0.8 * 0.5)


@pytest.mark.parametrize("merit", [0, 5])
def test_a_block_gets_no_credit_for_the_size_of_the_networks_that_it_is_in(merit):
    found = [
        candidate(
            str(n),
            blocks=["DenseBlock"] * (n >= 6),
            flops=2**n,
            accuracy=40 + 3 * n + merit * (n >= 6),
        )
        for n in range(12)
    ]
    [effect] = effects(found, [])
    assert effect.score == pytest.approx(merit, abs=1e-9)


@pytest.mark.parametrize(("name", "scores"), [("macro_f1", (20, 70)), ("log_loss", (1.5, 0.5))])
def test_the_accuracy_axis_is_the_runs_metric(name, scores):
    found = [
        candidate("lazy", accuracy=90, latency_ms=3, **{name: scores[0]}),
        candidate("fair", accuracy=80, latency_ms=3, **{name: scores[1]}),
    ]
    ranking = rank_candidates(found, Weights(), METRICS[name])
    assert [each.id for each in ranking.front] == ["fair"]
    assert {ranking.holder(role).id for role in ("fittest", "knee", "accurate")} == {"fair"}
    assert ranking.objectives[0].is_score  # So the surrogates expect it to change with training.


def test_a_typical_log_loss_lies_halfway_along_its_axis_of_the_hypervolume():
    found = [candidate("a", log_loss=2.3, latency_ms=3)]
    ranking = rank_candidates(found, Weights(), METRICS["log_loss"])
    assert front_volume(ranking, found) == pytest.approx(0.5 * 0.5)


@pytest.mark.parametrize(("scaled", "gain"), [(1.9, 10), (2.05, -5), (0.5, 100)])
def test_a_twin_gains_a_point_for_each_hundredth_that_its_log_loss_falls(scaled, gain):
    outcomes = [
        Outcome(val={"log_loss": loss}, best_epoch=1, train_seconds=1, params=1)
        for loss in (2, scaled)
    ]
    trials = [Trial(id="", variant="", seed=0, planned_epochs=1, outcome=x) for x in outcomes]
    assert metrics_of(trials, METRICS["log_loss"])["scaled_accuracy_change"] == pytest.approx(gain)
