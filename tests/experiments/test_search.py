"""The search against stand-in workers, whose measurements follow from the job alone."""

import json
import zlib
from contextlib import closing, suppress
from pathlib import Path

import pytest

from engine.base.errors import BadInput
from engine.experiments.inputs import RunInputs
from engine.experiments.plan import make_plan
from engine.experiments.scheduler import Scheduler
from engine.experiments.search.candidates import find_candidate, study_of
from engine.genomes.genome import parse_genome, plan_genome, total_cost
from engine.records.data import DataInfo
from engine.records.events import DataPrepared, TrialEnded
from engine.records.run import Outcome, Run
from engine.results.document import document
from engine.spec.reading import load_spec
from engine.store.folder import RunFolder
from engine.store.journal import Journal, write_database
from engine.store.reading import load_run
from engine.training.jobs import InputFiles

DATA = DataInfo(
    video=False,
    classes=list("0123456789"),
    shape=[3, 8, 8],
    counts={"train": 100, "val": 10, "test": 10},
    mean=[0.5] * 3,
    std=[0.5] * 3,
    fingerprint="",
)
SMALL = ["kind=search", "search.population=4", "search.generations=3", "search.max_depth=4"]


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr("os.fsync", lambda descriptor: None)
    monkeypatch.setattr("engine.evolution.guided.BROOD", 12)
    monkeypatch.setattr("engine.evolution.guided.MUTANTS_EACH", 1)


def new_run(path, *settings):
    path.mkdir(exist_ok=True)
    folder = RunFolder(path)
    spec = make_plan(load_spec("default", [*SMALL, *settings])).spec
    write_database(folder, Run(id="run", created=0, spec=spec))
    with closing(Journal(folder)) as journal:
        journal.record(DataPrepared(data=DATA))
    return folder


def cost_of(job):
    return total_cost(plan_genome(parse_genome(job.config.network.genome), (3, 8, 8), 10))


def measure(job):
    luck = zlib.crc32(json.dumps(job.config.network.genome, sort_keys=True).encode()) % 50
    if luck % 7 == 0 and not job.config.is_tested:
        return TrialEnded(trial=job.id, status="failed", error="out of luck")
    cost = cost_of(job)
    outcome = Outcome(
        test={"accuracy": 77} if job.config.is_tested else {},
        val={"accuracy": luck + job.config.train.epochs},
        best_epoch=1,
        train_seconds=1,
        params=cost.params,
        measured={"latency_ms": cost.flops / 1e6, "memory_mb": cost.traffic / 1e3},
    )
    return TrialEnded(trial=job.id, status="finished", outcome=outcome)


class Killed(Exception):
    pass


def conduct(folder, workers=1, events=10**6, measure=measure):
    """Jobs end in the order of their ids. The coordinator dies after recording `events` events."""
    trained = []
    with closing(Journal(folder)) as journal, suppress(Killed):
        record, left = journal.record, iter(range(events))

        def mortal(event):
            if next(left, None) is None:
                raise Killed
            record(event)

        journal.record = mortal
        search = Scheduler(journal, RunInputs(DATA, InputFiles(Path(), None)))
        running = []
        while True:
            while len(running) < workers and (job := search.next_job()):
                running.append(job)
            if not running:
                assert search.experiment.fraction_done() == 1
                break
            running.sort(key=lambda job: list(journal.run.trials).index(job.id))
            job = running.pop(0)
            journal.record(measure(job))
            trained.append(job)
            search.job_ended(job)
    return trained


def results(folder):
    whole = document(load_run(folder))
    return [whole[key] for key in ("candidates", "generations", "front", "finalists")]


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize(
    "setting", ["search.weights.scalability=0.1", "search.strategy=paper", "search.strategy=random"]
)
def test_a_search_that_dies_again_and_again_equals_an_uninterrupted_one(tmp_path, setting, workers):
    whole, broken = (new_run(tmp_path / name, setting) for name in ("whole", "broken"))
    expected = [job.id for job in conduct(whole, workers)]
    trained = []
    for attempt in range(60):
        trained += [job.id for job in conduct(broken, workers, events=1 + attempt % 7)]
    trained += [job.id for job in conduct(broken, workers)]
    assert trained == expected
    assert results(broken) == results(whole)


def test_guided_screens_everyone_promotes_some_and_tests_only_the_finalists(tmp_path):
    folder = new_run(
        tmp_path, "search.epochs=6", "search.max_flops=900000", "search.weights.flops=1"
    )
    jobs = conduct(folder, workers=2)
    run = load_run(folder)
    by_epochs = {n: [job for job in jobs if job.config.train.epochs == n] for n in (2, 6, 10)}
    assert len({str(job.config.network.genome["blocks"]) for job in by_epochs[2]}) == 12
    assert 0 < len(by_epochs[6]) < 12
    assert [job for job in jobs if job.config.role == "finalist"] == by_epochs[10]
    for job in jobs:
        assert run.candidates[job.id[:5]].metrics["flops"] == cost_of(job).flops <= 900_000
    tested = [found for found in run.candidates.values() if run.test_score(found)]
    assert sorted(role for found in tested for role in found.roles) == ["fittest", "knee"]
    volumes = [generation.hypervolume for generation in run.generations]
    assert len(volumes) == 3 and volumes == sorted(volumes)
    assert run.generations[-1].front == [entry["id"] for entry in document(run)["front"]]


def test_a_failed_candidate_is_recorded_and_the_search_goes_on(tmp_path):
    folder = new_run(tmp_path, "search.strategy=paper", "search.generations=8")
    conduct(folder)
    candidates = load_run(folder).candidates
    assert len(candidates) == 32
    assert {found.error for found in candidates.values()} == {None, "out of luck"}
    parents = {parent for found in candidates.values() for parent in found.parents}
    assert {candidates[parent].status for parent in parents} == {"finished"}


def test_a_search_in_which_everything_fails_ends_early_and_can_be_resumed(tmp_path):
    folder = new_run(tmp_path, "search.generations=5")
    with pytest.raises(RuntimeError, match="every candidate failed; c0000: no driver"):
        conduct(
            folder, measure=lambda job: TrialEnded(trial=job.id, status="failed", error="no driver")
        )
    assert len(load_run(folder).candidates) == 12
    conduct(folder)
    assert "no driver" not in {found.error for found in load_run(folder).candidates.values()}


def test_a_budget_of_trainings_is_spent_exactly(tmp_path):
    folder = new_run(tmp_path, "search.generations=auto", "search.trainings=17")
    assert sum(not job.config.is_tested for job in conduct(folder, workers=3)) == 17


def test_a_budget_of_minutes_counts_across_a_stop_but_not_the_pause(tmp_path, monkeypatch):
    now = [0]
    monkeypatch.setattr("time.monotonic", lambda: now[0])

    def slowly(job):
        now[0] += 10
        return measure(job)

    folder = new_run(tmp_path, "search.generations=auto", "search.minutes=2")
    jobs = conduct(folder, events=19, measure=slowly)
    now[0] += 1_000
    jobs += conduct(folder, measure=slowly)
    # The training that was under way at the stop may go uncharged.
    assert sum(not job.config.is_tested for job in jobs) in (12, 13)


def test_waiting_for_a_device_is_not_charged_to_the_minutes(tmp_path, monkeypatch):
    now = [0]
    monkeypatch.setattr("time.monotonic", lambda: now[0])
    with closing(Journal(new_run(tmp_path, "search.minutes=1"))) as journal:
        search = Scheduler(journal, RunInputs(DATA, InputFiles(Path(), None)))
        now[0] += 3_600
        assert search.next_job() and search.next_job()


def test_a_start_genome_comes_first_and_can_become_a_study(tmp_path):
    blocks = [{"type": "Conv", "filters": 5}, {"type": "SRU"}, {"type": "CBAM"}]
    (tmp_path / "mine.json").write_text(json.dumps(blocks))
    folder = new_run(tmp_path / "run", f"search.start={tmp_path}/mine.json")
    conduct(folder)
    run = load_run(folder)
    [baseline] = make_plan(study_of(run, find_candidate(run, "0"))).variants
    assert parse_genome(baseline.network.genome).blocks == parse_genome(blocks).blocks
    with pytest.raises(BadInput, match=r"it uses SRU; add that to search\.blocks"):
        new_run(tmp_path / "other", f"search.start={tmp_path}/mine.json", "search.blocks=Conv")


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("search.max_params=5", "found no network within"),
        ("search.blocks=Convv", "did you mean 'Conv'"),
        ("search.min_depth=9", "over max_depth"),
        ("search.screening_epochs=9", "over the full schedule"),
        ("data.source=needle", "on video"),
    ],
)
def test_a_search_that_cannot_run_is_refused_before_it_starts(tmp_path, setting, message):
    with pytest.raises(BadInput, match=message):
        new_run(tmp_path, setting)


def within_the_limit(job):
    """A worker that reads a millisecond for a million multiply-adds, and keeps to the limit."""
    latency, limit = cost_of(job).flops / 1e6, job.config.max_latency_ms
    if limit and latency > limit:
        return TrialEnded(trial=job.id, status="too slow", error="slow", refused_latency_ms=latency)
    return measure(job)


@pytest.mark.parametrize("events", [10**6, 17, 40])
def test_neither_a_candidate_over_the_latency_limit_nor_its_twin_trains(tmp_path, events):
    settings = ["search.max_latency_ms=0.2", "search.weights.scalability=0.1", "search.trainings=8"]
    folder = new_run(tmp_path, *settings, "search.generations=auto")
    conduct(folder, workers=2, events=events, measure=within_the_limit)
    conduct(folder, workers=2, measure=within_the_limit)
    run = load_run(folder)
    slow = {name for name, found in run.candidates.items() if found.metrics["flops"] > 200_000}
    assert slow == {name for name, found in run.candidates.items() if found.status == "too slow"}
    assert slow and all(len(run.trials_by_variant()[name]) == 1 for name in slow)
    assert run.variants and slow.isdisjoint(each.candidate for each in run.variants.values())
    assert sum(not x.scaled and x.role != "finalist" for x in run.trials.values()) == 8 + len(slow)


def test_guided_learns_to_keep_within_the_latency_limit(tmp_path):
    refused = {}
    for strategy in ("guided", "random"):
        settings = ["search.max_latency_ms=0.05", "search.generations=6"]
        folder = new_run(tmp_path / strategy, *settings, f"search.strategy={strategy}")
        with suppress(BadInput):  # Random draws may never meet it.
            conduct(folder, measure=within_the_limit)
        refused[strategy] = sum(x.status == "too slow" for x in load_run(folder).trials.values())
    assert refused["guided"] < refused["random"] / 2


def test_a_latency_limit_that_nothing_meets_names_the_fastest_candidate(tmp_path):
    folder = new_run(tmp_path, "search.max_latency_ms=1e-9")
    with pytest.raises(BadInput, match="no network is within") as refusal:
        conduct(folder, measure=within_the_limit)
    fastest = min(load_run(folder).candidates.values(), key=lambda found: found.metrics["flops"])
    assert fastest.id in str(refusal.value)


def test_a_search_that_finds_no_network_says_so(tmp_path, monkeypatch):
    folder = new_run(tmp_path)
    monkeypatch.setattr("engine.evolution.breeding.SAMPLING_ATTEMPTS", 0)
    with pytest.raises(BadInput, match="found no network"):
        conduct(folder)
