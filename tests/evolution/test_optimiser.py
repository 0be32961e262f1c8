import numpy as np
import pytest

from benchmarks.search_table import OBJECTIVES, evaluations_needed, read_table, synthetic_table
from engine.evolution.choices import ChoiceSpace
from engine.evolution.forecast import MOST_FITTED
from engine.evolution.history import Settings
from engine.evolution.optimiser import SearchOptimiser
from engine.evolution.surrogate import Surrogate


def scores(genome):
    genes = np.array(genome, dtype=float)
    return {"accuracy": 50 + 10 * np.sin(genes).mean(), "cost": 1 + genes.sum()}


@pytest.mark.parametrize("strategy", ["guided", "paper", "random"])
def test_a_small_space_is_exhausted_without_repeats_or_barred_genomes(strategy):
    space = ChoiceSpace(["012"] * 3, lambda genome: None if genome[0] == "2" else {})
    optimiser = SearchOptimiser(space, Settings(OBJECTIVES, strategy, population=4))
    seen = []
    while batch := list(filter(None, [optimiser.ask() for _ in range(3)])):
        for proposal in reversed(batch):
            seen.append(proposal.child.genome)
            optimiser.tell(proposal, None if len(seen) % 5 == 1 else scores(seen[-1]))
    assert sorted(seen) == [(a, b, c) for a in "01" for b in "012" for c in "012"]


@pytest.mark.parametrize("strategy", ["guided", "paper"])
def test_one_slow_candidate_holds_up_no_other(strategy):
    optimiser = SearchOptimiser(
        ChoiceSpace(["0123"] * 6), Settings(OBJECTIVES, strategy, population=4)
    )
    optimiser.ask()
    for _ in range(16):
        proposal = optimiser.ask()
        optimiser.tell(proposal, scores(proposal.child.genome))
    assert proposal.generation == 4
    assert any(child.parents for child in optimiser.history.children)


def test_the_surrogate_stays_small_in_a_long_search(monkeypatch):
    space = ChoiceSpace(["0123"] * 10)
    earlier = SearchOptimiser(space, Settings(OBJECTIVES, "random"))
    later = SearchOptimiser(space, Settings(OBJECTIVES, "guided"))
    for _ in range(1_000):
        proposal = earlier.ask()
        later.replay(proposal)
        later.tell(proposal, scores(proposal.child.genome))
    sizes = []

    def counted(inputs, targets):
        sizes.append(len(targets))
        return Surrogate(inputs, targets)

    monkeypatch.setattr("engine.evolution.forecast.Surrogate", counted)
    assert later.ask().candidate == 1_000
    assert sizes == [MOST_FITTED, MOST_FITTED]


def test_guided_needs_under_half_of_the_papers_evaluations_on_a_made_up_table():
    table = synthetic_table(7)
    guided, paper = (
        np.median([evaluations_needed(table, name, seed, limit=300) for seed in range(3)])
        for name in ("guided", "paper")
    )
    assert guided < min(paper, 300) / 2


@pytest.mark.parametrize(("optimiser", "target"), [("guided", 48), ("guided-5", 64)])
def test_guided_meets_its_target_on_nas_bench_macro(real_data, optimiser, target):
    table = read_table(real_data / "nas-bench-macro.json", "mean_acc", "flops")
    needed = [evaluations_needed(table, optimiser, seed, limit=100) for seed in range(7)]
    assert np.median(needed) <= target
