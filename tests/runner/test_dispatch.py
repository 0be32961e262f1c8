"""What the coordinator makes of faults, with a pool that plays them back."""

import errno
import time

import pytest

from engine.experiments.plan import make_plan
from engine.records.events import TrialEnded
from engine.records.run import Outcome, Run
from engine.runner.coordinator import Coordinator
from engine.runner.pool import JobEnded, fault_of
from engine.spec.reading import load_spec
from engine.store.folder import RunFolder
from engine.store.journal import write_database
from engine.store.reading import load_run

OUTCOME = Outcome(
    test={"accuracy": 50}, val={"accuracy": 50}, best_epoch=1, train_seconds=1, params=1
)


class PlayedPool:
    notes = ()

    def __init__(self, faults, neighbours=0):
        self.faults, self.neighbours, self.jobs, self.messages = faults, neighbours, [], []

    def submit(self, job):
        self.jobs.append(job)
        fault = self.faults[job.id].pop(0) if self.faults.get(job.id) else None
        if fault is None and job.id != "latency":
            self.messages.append(TrialEnded(trial=job.id, status="finished", outcome=OUTCOME))
        self.messages.append(JobEnded(job.id, fault, "the cause"))

    def poll(self, timeout):
        messages, self.messages = self.messages, []
        return messages

    def reduce_concurrency(self, job):
        self.neighbours -= 1
        return self.neighbours >= 0

    def has_room(self):
        return not self.messages

    def arrange(self, most_at_once): ...

    def describe(self):
        return "played"

    def close(self): ...


@pytest.fixture
def conduct(tiny_study, runs, monkeypatch):
    def conduct(pool):
        plan = make_plan(load_spec(tiny_study, ["swap.to="]))
        folder = RunFolder(runs / "a1")
        folder.path.mkdir(parents=True)
        variants = {variant.name: variant for variant in plan.variants}
        write_database(folder, Run(id="a1", created=time.time(), spec=plan.spec, variants=variants))
        monkeypatch.setattr(Coordinator, "_open_pool", lambda self: pool)
        Coordinator(folder, None, None).conduct()
        run = load_run(folder)
        return run, [trial.status for trial in run.trials.values()]

    return conduct


@pytest.mark.parametrize(("losses", "status"), [(3, "finished"), (4, "failed")])
def test_a_lost_trial_restarts_three_times_at_most(conduct, losses, status):
    run, statuses = conduct(PlayedPool({"v0-seed0": ["lost"] * losses}))
    assert (run.status, statuses) == ("finished", [status, "finished"])


def test_a_fault_of_the_device_never_counts_as_a_restart(conduct):
    _, statuses = conduct(PlayedPool({"v0-seed0": ["device"] * 9 + ["lost"] * 3}))
    assert statuses == ["finished", "finished"]


def test_a_trial_out_of_memory_is_tried_again_with_the_same_recipe_until_it_was_alone(conduct):
    pool = PlayedPool({"v0-seed0": ["out_of_memory"] * 9}, neighbours=2)
    run, statuses = conduct(pool)
    assert statuses == ["failed", "finished"]
    assert "lower train.batch_size" in run.trials["v0-seed0"].error
    assert [job.config for job in pool.jobs if job.id == "v0-seed0"] == [
        run.trials["v0-seed0"].config
    ] * 3


def test_a_full_disk_ends_the_run_and_keeps_what_was_finished(conduct):
    run, statuses = conduct(PlayedPool({"v0-seed1": [fault_of(OSError(errno.ENOSPC, "full"))]}))
    assert (run.status, statuses) == ("failed", ["finished", "queued"])
    assert "the disk is full" in run.error


def test_a_run_in_which_no_trial_finishes_has_failed(conduct):
    run, _ = conduct(PlayedPool({"v0-seed0": ["crash"], "v0-seed1": ["crash"]}))
    assert (run.status, run.error) == ("failed", "no trial finished: the cause")


@pytest.mark.parametrize(
    ("error", "crashes", "status"),
    [
        ("CUDA error: unspecified launch failure; enable device-side assertions", 1, "finished"),
        ("CUDA error: unspecified launch failure", 2, "failed"),
        ("CUDA error: device-side assert triggered", 1, "failed"),
    ],
)
def test_a_cuda_error_that_may_be_a_one_off_gets_one_more_try(conduct, error, crashes, status):
    pool = PlayedPool({"v0-seed0": ["crash"] * crashes})
    poll = pool.poll
    pool.poll = lambda timeout: [
        JobEnded(x.job, x.fault, error) if isinstance(x, JobEnded) else x for x in poll(timeout)
    ]
    assert conduct(pool)[1] == [status, "finished"]
