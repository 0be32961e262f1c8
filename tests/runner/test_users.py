"""Users who share the queue and the timing lock, whether or not they play fair."""

import json
import os
import select
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from engine.base import locks
from engine.runner import queue
from engine.system import notices, timing_lock
from engine.system.machine_folder import machine_folder
from engine.system.notices import read_notices
from engine.system.timing_lock import TimingLock

GPU = "GPU-1"
MARIA, OMAR = 54321, 54322
FIRST_IN_LINE = f"hsx.queue.{0:020}.{0:016}"

# It imports first, since the interpreter's files may be closed to the new user.
ANOTHER_USER = """
import os, sys, time
from engine.runner import queue
from engine.runner.queue import join_queue
from engine.system.machine_folder import machine_folder
from engine.system.notices import Content, Notice, read_notices
from engine.system.timing_lock import TimingLock

queue._busy_gpus = set
os.setgroups([])
os.setgid(int(sys.argv[1]))
os.setuid(int(sys.argv[1]))
os.umask(0o077)
for line in sys.stdin:
    print(repr(eval(line)), flush=True)
"""


@pytest.fixture(autouse=True)
def folder(monkeypatch):
    """The shared folder. Other users cannot enter `tmp_path`."""
    with tempfile.TemporaryDirectory() as parent:
        Path(parent).chmod(0o1777)
        monkeypatch.setenv("HSX_LOCKS", f"{parent}/locks")
        monkeypatch.setenv("HSX_CACHE", f"{parent}/cache")
        monkeypatch.setattr(timing_lock, "_allowance", timing_lock.Allowance())
        yield machine_folder()


@pytest.fixture
def busy(monkeypatch):
    """The GPUs that show load."""
    gpus = {GPU}
    monkeypatch.setattr(queue, "_busy_gpus", lambda: gpus)
    return gpus


@pytest.fixture
def user():
    """Starts a process of another user, and returns a function that evaluates a line in it."""
    if os.geteuid() != 0:
        pytest.skip("only root can start a process of another user")

    def start(uid):
        command = [sys.executable, "-c", ANOTHER_USER, str(uid)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        child = stack.enter_context(subprocess.Popen(command, text=True, **pipes))
        stack.callback(child.kill)

        def evaluate(line, *, wait=True):
            print(line, file=child.stdin, flush=True)
            return child.stdout.readline().strip() if wait else child.stdout

        return evaluate

    with ExitStack() as stack:
        yield start


@pytest.fixture
def plant(folder):
    """Writes a locked file at the head of the queue."""

    def write(content):
        (folder / FIRST_IN_LINE).write_text(content)
        stack.callback(os.close, locks.try_hold(folder / FIRST_IN_LINE))

    with ExitStack() as stack:
        yield write


def claim(**fields):
    return json.dumps({"run": "a", "claims": ["*"], "active_at": time.monotonic()} | fields)


@pytest.mark.usefixtures("busy")
def test_users_wait_for_each_others_gpus_in_order_but_not_for_cores(user):
    maria = user(MARIA)
    maria("(first := join_queue('a'))")
    second = queue.join_queue("b")
    assert second.taken([GPU, "cpu:0"]) == ({GPU: f"a of user {MARIA}"}, set())
    maria("first.claim(['GPU-2'])")
    assert second.taken([GPU]) == ({}, set())
    assert maria(f"join_queue('c').taken([{GPU!r}])[0]") == repr({GPU: "b of user root"})


def test_a_dead_entry_holds_nothing_and_only_its_owner_deletes_it(user, folder):
    maria = user(MARIA)
    maria("os.close(join_queue('a').descriptor)")
    [dead] = folder.iterdir()
    assert queue.join_queue("b").taken([GPU]) == ({}, set())
    assert dead.exists()
    maria("read_notices('queue')")
    assert not dead.exists()


def test_a_user_who_leaves_a_gpu_idle_is_passed_over_but_not_the_next_in_line(
    user, busy, monkeypatch
):
    user(MARIA)("[join_queue('a') for _ in range(3)]")
    user(OMAR)("join_queue('b')")
    entry = queue.join_queue("c")
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(queue, "time", clock)
    monkeypatch.setattr(queue, "PATIENCE", 600)

    def holder_at(minute):
        clock.monotonic = lambda: 60 * minute
        return entry.taken([GPU])[0].get(GPU)

    marias, omars = f"a of user {MARIA}", f"b of user {OMAR}"
    assert [holder_at(0), holder_at(60)] == [marias, marias]
    busy.clear()
    holders = [holder_at(minute) for minute in (61, 65, 67, 68, 72, 74)]
    assert holders == [marias, marias, omars, omars, omars, None]


@pytest.mark.parametrize(
    "content",
    [
        lambda: "",
        lambda: "[" * 50_000,
        lambda: claim(claims=7),
        lambda: claim(run="a" * 100_000),
        lambda: claim(active_at=time.monotonic() + 10**6),
        lambda: claim(active_at=float("nan")),
    ],
    ids=["empty", "nested", "mistyped", "huge", "postdated", "undated"],
)
def test_a_bad_entry_holds_nothing(plant, content):
    plant(content())
    assert queue.join_queue("b").taken([GPU])[0] == {}


def test_a_runs_id_is_shown_short_and_without_control_codes(plant):
    plant(claim(run="\x1b[2J\n" + "a" * 99))
    assert queue.join_queue("b").taken([GPU])[0] == {GPU: "??2J?" + "a" * 27}


@pytest.mark.parametrize("link", [os.symlink, os.link, lambda _, path: os.mkfifo(path)])
def test_links_and_fifos_are_neither_read_nor_written_nor_deleted(folder, link):
    private = folder.parent / "private"
    private.write_text(content := claim())
    held = locks.try_hold(private)
    link(private, folder / FIRST_IN_LINE)
    entry = queue.join_queue("b")
    replaced = entry.path
    replaced.unlink()
    link(private, replaced)
    entry.claim([GPU])
    assert entry.taken([GPU]) == ({}, set())
    os.close(held)
    assert [each.content.run for each in read_notices("queue")] == ["b"]
    entry.withdraw()
    assert private.read_text() == content
    assert set(folder.iterdir()) == {folder / FIRST_IN_LINE, replaced}


def test_a_run_keeps_its_place_when_a_cleaner_deletes_the_folder(folder):
    first, second = queue.join_queue("a"), queue.join_queue("b")
    shutil.rmtree(folder)
    second.claim([GPU])
    first.claim([GPU])
    assert (first.taken([GPU])[0], second.taken([GPU])[0]) == ({}, {GPU: "a"})


def test_a_run_joins_on_a_full_disk_and_shows_once_there_is_room(monkeypatch, folder, caplog):
    def fail(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as full:
        full.setattr(notices.os, "write", fail)
        first = queue.join_queue("a")
    assert "No space left" in caplog.text
    assert not list(folder.iterdir())
    second = queue.join_queue("b")
    first.claim([GPU])
    assert second.taken([GPU])[0] == {GPU: "a"}


def test_a_user_who_is_shut_out_of_the_folder_still_queues_their_own_runs(user, folder):
    folder.chmod(0o700)
    maria = user(MARIA)
    assert maria("join_queue('a') and join_queue('b').taken(['cpu:0'])[0]") == "{'cpu:0': 'a'}"


def test_another_users_link_in_place_of_the_folder_is_not_followed(user, folder, tmp_path, caplog):
    folder.rmdir()
    user(MARIA)(f"os.symlink({str(tmp_path)!r}, {str(folder)!r})")
    queue.join_queue("a")
    assert not list(tmp_path.iterdir())
    assert "set HSX_LOCKS" in caplog.text


def test_another_users_trial_pauses_while_latency_is_measured_on_its_gpu(user, folder, caplog):
    maria = user(MARIA)
    maria(f"(lock := TimingLock({GPU!r}, lambda: None))")
    done = folder.parent / "done"
    is_done = f"lambda: os.path.exists({str(done)!r})"
    steps = f"[lock.give_way() or time.sleep(0.01) for _ in iter({is_done}, True)] and 0"
    answer = maria(steps, wait=False)
    with closing(TimingLock(GPU, lambda: None)) as lock:
        with lock.alone():
            done.touch()
            assert not select.select([answer], [], [], 0.2)[0]
        assert answer.readline()
    assert caplog.text == ""


@pytest.mark.parametrize(("device", "disturbed"), [(GPU, True), ("GPU-2", False), ("cpu", False)])
def test_a_user_who_never_yields_cannot_stall_another(user, monkeypatch, caplog, device, disturbed):
    monkeypatch.setattr(timing_lock, "LONGEST_WAIT_FOR_OTHER_USERS", 0.1)
    monkeypatch.setattr(timing_lock, "SHARE_OF_TIME_FOR_OTHER_USERS", 1e-6)
    monkeypatch.setattr(timing_lock.leases, "PATIENCE", 10**6)
    topics = [f"{name}.{part}" for name in (GPU, "cpu-0") for part in ("door", "room")]
    user(MARIA)(f"[Notice.post(each, Content(active_at=time.monotonic())) for each in {topics}]")
    with closing(TimingLock(device, lambda: None)):
        assert timing_lock._allowance.covers_a_pause() != disturbed
    with closing(TimingLock(device, lambda: None)) as next_jobs:
        next_jobs.give_way()
        assert next_jobs._seconds_waited == 0
        with next_jobs.alone():
            pass
    assert ("may be too high" in caplog.text) == disturbed


def test_the_allowance_for_other_users_is_ten_seconds_and_a_tenth_of_the_time(monkeypatch):
    now = waited = 0
    monkeypatch.setattr(timing_lock, "time", SimpleNamespace(monotonic=lambda: now))
    allowance = timing_lock.Allowance()
    while now < 1000:
        can_wait = allowance.left() >= 1
        now += 1
        if can_wait:
            allowance.spend(1)
            waited += 1
    assert waited == pytest.approx(10 + 1000 / 10, abs=1)
