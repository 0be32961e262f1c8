import threading
import time
from contextlib import ExitStack, closing

import pytest

from engine.base import leases
from engine.system.notices import Content, Notice, read_notices
from engine.system.timing_lock import TimingLock

DISTURBED = "without the others on test standing still"


@pytest.fixture(autouse=True)
def _own_locks(tmp_path, monkeypatch):
    monkeypatch.setenv("HSX_LOCKS", str(tmp_path))


@pytest.fixture
def worker():
    """Makes the `TimingLock` of a worker. One that the test leaves alone is as good as hung."""
    with ExitStack() as stack:
        yield lambda: stack.enter_context(closing(TimingLock("test", lambda: None)))


def time_a_network(timing_lock):
    timing_lock.give_way()
    with timing_lock.alone():
        timing_lock.hold_on()


def test_others_take_no_step_while_one_is_alone_and_go_on_afterwards():
    steps, stepped, finish = [], threading.Event(), threading.Event()

    def train():
        with closing(TimingLock("test", lambda: None)) as timing_lock:
            while not finish.is_set():
                timing_lock.give_way()
                time.sleep(0.002)
                steps.append(1)
                stepped.set()

    other = threading.Thread(target=train)
    other.start()
    stepped.wait()
    with closing(TimingLock("test", lambda: None)) as timing_lock, timing_lock.alone():
        before = len(steps)
        stepped.clear()
        time.sleep(0.05)
        during = len(steps) - before
    went_on = stepped.wait(30)
    finish.set()
    other.join()
    assert during == 0
    assert went_on


@pytest.mark.parametrize("hung_while", ["computing", "waiting", "timing"])
def test_a_hung_worker_is_waited_for_once_and_each_timing_beside_it_is_logged(
    worker, monkeypatch, caplog, hung_while
):
    monkeypatch.setattr(leases, "PATIENCE", 0.05)
    hung = worker()
    with ExitStack() as hang:
        if hung_while == "waiting":
            hung.close()
            hang.callback(Notice.post("test.door", Content(active_at=time.monotonic())).withdraw)
        elif hung_while == "timing":
            hang.enter_context(hung.alone())
        for _ in range(3):
            with closing(worker()) as candidate:
                time_a_network(candidate)
        assert caplog.text.count("going on without waiting") == 1
        assert caplog.text.count(DISTURBED) == 3
    hung.close()
    monkeypatch.setattr(leases, "PATIENCE", 600)
    caplog.clear()
    time_a_network(worker())
    assert caplog.text == ""


def test_a_worker_that_wakes_from_a_hang_takes_its_turn_again(worker, monkeypatch, caplog):
    monkeypatch.setattr(leases, "PATIENCE", 0.05)
    sleeper = worker()
    with closing(worker()) as other:
        time_a_network(other)
    woke_at = time.monotonic()
    sleeper.give_way()
    assert read_notices("test.room")[0].content.active_at >= woke_at
    monkeypatch.setattr(leases, "PATIENCE", 600)
    caplog.clear()
    time_a_network(sleeper)
    assert caplog.text == ""


def test_a_timing_that_the_others_gave_up_waiting_for_is_logged(worker, monkeypatch, caplog):
    monkeypatch.setattr(leases, "PATIENCE", 0.05)
    with worker().alone():
        worker().close()
    assert DISTURBED in caplog.text


def test_a_lease_that_is_renewed_outlasts_the_patience(monkeypatch, tmp_path):
    monkeypatch.setattr(leases, "PATIENCE", 0.05)
    holder, waiter = leases.Lease(tmp_path / "lock"), leases.Lease(tmp_path / "lock")
    holder.acquire()
    validities = []

    def work_on():
        validities.append(holder.is_valid())
        holder.renew()
        time.sleep(0.02)
        if len(validities) == 10:
            holder.release()

    waiter.acquire(waiting=work_on)
    waiter.release()
    assert validities == [True] * 10
