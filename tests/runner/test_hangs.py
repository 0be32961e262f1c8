"""Runs that hang or are stopped by a signal."""

import os
import re
import shutil
import time
from contextlib import closing, suppress

import psutil
import pytest

from engine.runner import local, queue
from engine.spec import Spec
from engine.store import folder as folder_module
from engine.store.folder import RunFolder
from engine.store.index import find_run
from engine.store.reading import load_run
from engine.training.jobs import LatencyJob
from tests.runner.observing import have_ended, until

HANGS_WITH_THE_INTERPRETERS_LOCK = """
import ctypes, os, pathlib
from torch import nn

class Net(nn.Sequential):
    def __init__(self, num_classes):
        super().__init__(nn.Flatten(), nn.Linear(192, 8), nn.ReLU(), nn.Linear(8, num_classes))

    def forward(self, x):
        if len(x) == 37:
            pathlib.Path(os.environ["HUNG"]).touch()
            ctypes.PyDLL(None).sleep(600)
        return super().forward(x)
"""


@pytest.fixture
def coordinator_of():
    """Finds a run's coordinator once it has a worker. Both are killed after the test."""
    started = []

    def find(folder):
        [pid] = until(lambda: re.findall(r"starts in process (\d+)\n", folder.log.read_text()))
        coordinator = psutil.Process(int(pid))
        started.extend([coordinator, *until(coordinator.children)])
        return coordinator

    yield find
    for process in started:
        with suppress(psutil.Error):
            process.kill()


def test_a_worker_that_holds_the_interpreters_lock_dies_with_its_coordinator(
    hsx, tiny_study, runs, tmp_path, monkeypatch, coordinator_of
):
    monkeypatch.setenv("HUNG", str(tmp_path / "hung"))
    (tmp_path / "net.py").write_text(HANGS_WITH_THE_INTERPRETERS_LOCK)
    settings = [f"model.name={tmp_path}/net.py:Net", "swap.to=", "seeds=1", "train.batch_size=37"]
    hsx("run", tiny_study, *(f"--set={each}" for each in settings), "--detach")
    coordinator = coordinator_of(find_run(runs, "last"))
    until((tmp_path / "hung").exists)
    [worker] = coordinator.children()
    coordinator.kill()
    until(lambda: have_ended([worker.pid]), seconds=60)


def test_stop_kills_a_coordinator_that_does_not_answer_but_not_through_a_copy_of_its_folder(
    hsx, tiny_study, runs, tmp_path, monkeypatch, coordinator_of
):
    monkeypatch.setattr(folder_module, "SECONDS_BEFORE_KILLING", 0.1)
    monkeypatch.setattr(psutil.Process, "resume", lambda self: None)
    hsx("run", tiny_study, "--set", "train.epochs=9999", "--set", "workers=1", "--detach")
    folder = find_run(runs, "last")
    coordinator = coordinator_of(folder)
    worker = coordinator.children()[0]
    coordinator.suspend()
    worker.suspend()

    # The lock of the one seems held from another machine; the other's is the very same file.
    copy = RunFolder(shutil.copytree(folder.path, tmp_path / "copy" / folder.id))
    linked = shutil.copytree(folder.path, tmp_path / "linked" / folder.id, copy_function=os.link)
    lock = copy.claim()
    assert not copy.stop(patience=0.2)
    assert not RunFolder(linked).stop(patience=0.2)
    os.close(lock)
    assert coordinator.status() == psutil.STATUS_STOPPED

    assert folder.stop()
    until(lambda: have_ended([coordinator.pid, worker.pid]), seconds=60)
    assert load_run(folder).status == hsx.json("ls")[0]["status"] == "stopped"


@pytest.fixture
def own_queue(tmp_path, monkeypatch):
    monkeypatch.setenv("HSX_LOCKS", str(tmp_path))


@pytest.mark.usefixtures("own_queue")
def test_a_run_with_no_sign_of_life_is_passed_over_until_it_gives_one():
    ahead, behind = queue.join_queue("a"), queue.join_queue("b")
    ahead.claim(["cpu:0"], active_at=time.monotonic() - queue.PATIENCE - 1)
    assert behind.taken(["cpu:0"]) == ({}, {"a"})
    ahead.claim(["cpu:0"])
    assert behind.taken(["cpu:0"]) == ({"cpu:0": "a"}, set())


@pytest.mark.usefixtures("own_queue")
def test_a_run_whose_trials_all_hang_lets_the_next_have_its_devices(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(local, "TETHER", ["sh", "-c", "exec sleep 600"])
    monkeypatch.setattr(queue, "PATIENCE", 0.2)
    spec = Spec(device="cpu", threads=len(os.sched_getaffinity(0)))
    hung, waiting = (local.LocalPool(spec, RunFolder(tmp_path), queue.join_queue(n)) for n in "ab")
    with closing(hung), closing(waiting):
        hung.arrange(1)
        hung.submit(LatencyJob("latency", {}, None))
        until(lambda: hung.poll(0.01) or "latency took no step" in caplog.text)
        hung._renew_entry()
        assert waiting.arrange(1) is None
    assert "run a seems hung or stopped" in caplog.text
