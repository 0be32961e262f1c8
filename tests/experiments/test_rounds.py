"""Which trials a study asks for, of a pool that makes scores up and ends jobs in any order."""

import random

import pytest

from engine.experiments.plan import make_plan
from engine.records.events import TrialEnded
from engine.records.run import Outcome
from engine.records.selection import default_trial
from engine.results.document import document
from engine.runner.coordinator import Coordinator, Stopped
from engine.runner.pool import JobEnded
from engine.spec.reading import load_spec
from engine.store.folder import RunFolder
from engine.store.journal import write_database
from engine.store.reading import load_run
from tests.runner.test_dispatch import PlayedPool

EFFECTS = {"": 0.0, "gelu": -6.0, "mish": -0.5, "elu": 0.1}
ASKED = ["seeds=auto", "max_seeds=20", "swap.to=gelu,mish,elu"]


class ScoringPool(PlayedPool):
    """A score follows from the config. The best rate is 0.1 for the baseline, and else 0.01."""

    def __init__(self, workers=1, stop_after=None, effects=EFFECTS, lost=lambda config: None):
        self.workers, self.stop_after, self.effects, self.lost = workers, stop_after, effects, lost
        self.running, self.order = [], random.Random(workers)

    def submit(self, job):
        self.running.append(job)

    def poll(self, timeout):
        if self.stop_after == 0:
            raise Stopped
        self.stop_after = self.stop_after and self.stop_after - 1
        job = self.running.pop(self.order.randrange(len(self.running)))
        if job.id == "latency":
            return [JobEnded(job.id)]
        config = job.config
        if self.lost(config) == "failed":
            return [JobEnded(job.id, "crash", "the cause")]
        if self.lost(config) == "diverged":
            return [TrialEnded(trial=job.id, status="diverged", error="NaN"), JobEnded(job.id)]
        name = next(iter(config.network.swaps.values()), "")
        noise = random.Random(f"{name} {config.seed}")
        val = 80 + noise.gauss(0, 1) + 5 * (config.train.lr == (0.01 if name else 0.1))
        test = {"accuracy": 80 + self.effects[name] + noise.gauss(0, 0.35)}
        outcome = Outcome(
            val={"accuracy": val},
            test=test if config.is_tested else {},
            best_epoch=1,
            train_seconds=1,
            params=1,
        )
        return [TrialEnded(trial=job.id, status="finished", outcome=outcome), JobEnded(job.id)]

    def has_room(self):
        return len(self.running) < self.workers


@pytest.fixture
def conduct(tiny_study, runs, monkeypatch):
    def conduct(name, pool, settings=ASKED):
        folder = RunFolder(runs / name)
        if not folder.path.exists():
            folder.path.mkdir(parents=True)
            write_database(folder, make_plan(load_spec(tiny_study, settings)).as_run(name))
        monkeypatch.setattr(Coordinator, "_open_pool", lambda self: pool)
        Coordinator(folder, None, None).conduct()
        return load_run(folder)

    return conduct


def seeds(run):
    return {name: len(trials) for name, trials in run.trials_by_variant().items()}


def result(run):
    return sorted(run.trials), [(x.comparison, x.train) for x in run.variants.values()]


def test_seeds_go_only_to_open_variants_and_the_reference_keeps_up(conduct):
    run = conduct("a", ScoringPool())
    counts = seeds(run)
    assert counts["gelu@all"] == 3 < counts["mish@all"] < 20
    assert counts["baseline"] == max(counts.values())
    verdicts = [each.comparison.verdict for each in run.variants.values()]
    assert verdicts[:2] == [None, "worse"]
    assert "inconclusive" not in verdicts


def test_a_fixed_number_of_seeds_is_kept(conduct):
    assert set(seeds(conduct("a", ScoringPool(), [*ASKED, "seeds=4"])).values()) == {4}


def test_a_variant_that_max_seeds_could_not_settle_is_given_up(conduct):
    run = conduct("a", ScoringPool(), [*ASKED, "margin=0.01", "max_seeds=6"])
    assert run.variants["elu@all"].comparison.verdict == "inconclusive"
    assert seeds(run)["elu@all"] < 6


@pytest.mark.parametrize(("workers", "stop_after"), [(2, 5), (3, 7), (16, 11)])
def test_trials_and_verdicts_are_the_same_with_any_workers_and_stops(conduct, workers, stop_after):
    settings = [*ASKED, "tune.train.lr=0.01,0.1"]
    expected = result(conduct("plain", ScoringPool(), settings))
    stops = 0
    while (run := conduct("hit", ScoringPool(workers, stop_after), settings)).status == "stopped":
        stops += 1
    assert stops >= 2
    assert result(run) == expected


def test_test_scores_decide_the_seeds_but_not_the_exported_network(conduct):
    one = conduct("a", ScoringPool())
    other = conduct("b", ScoringPool(effects={"": 0, "gelu": 0.5, "mish": 9, "elu": -9}))
    assert seeds(one) != seeds(other)
    assert default_trial(one).id == default_trial(other).id


def test_each_variant_trains_its_seeds_with_the_rate_that_it_picked(conduct):
    run = conduct("a", ScoringPool(), ["tune.train.lr=0.001,0.01,0.1", "swap.to=gelu"])
    rates = [{x.config.train.lr for x in own} for own in run.trials_by_variant().values()]
    assert rates == [{0.1}, {0.01}]
    baseline, variant = (each["tuning"] for each in document(run)["variants"])
    assert (baseline["edges"], variant["edges"]) == ({"train.lr": "highest"}, {})
    assert "edge of the list" in document(run)["verdict_notes"][-1]
    assert {probe["seed"] for probe in variant["probes"]}.isdisjoint(range(100_000))


def test_a_variant_whose_probes_all_diverge_is_unstable(conduct):
    pool = ScoringPool(lost=lambda config: config.network.swaps and "diverged")
    run = conduct("a", pool, ["tune.train.lr=0.01,0.1", "swap.to=gelu"])
    assert (run.status, seeds(run)) == ("finished", {"baseline": 2, "gelu@all": 0})
    assert run.variants["gelu@all"].comparison.verdict == "unstable"


@pytest.mark.parametrize("seed", [3, 100_000], ids=["a seed", "a probe"])
def test_a_resume_after_a_failure_ends_as_if_there_had_been_none(conduct, seed):
    def lost(config):
        return "failed" * (config.seed == seed and "mish" in config.network.swaps.values())

    settings = [*ASKED, "tune.train.lr=0.01,0.1"]
    failed = conduct("a", ScoringPool(lost=lost), settings)
    assert seeds(failed)["mish@all"] == (4 if seed == 3 else 0)
    resumed, plain = conduct("a", ScoringPool()), conduct("b", ScoringPool(), settings)
    assert seeds(resumed)["mish@all"] > 4
    assert resumed.variants["mish@all"].train == plain.variants["mish@all"].train


def test_against_names_the_variant_that_the_others_are_compared_with(conduct):
    run = conduct("a", ScoringPool(), [*ASKED, "against=gelu@all"])
    verdicts = [each.comparison.verdict for each in run.variants.values()]
    assert verdicts == ["better", None, "better", "better"]
    assert "beats gelu@all's" in document(run)["conclusion"]
