"""Whole studies by two users on one made-up GPU."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

from engine.store.folder import RunFolder
from engine.store.index import find_run
from engine.store.reading import load_run
from engine.system.timing_lock import machine_wide_name
from tests.gpus import driver
from tests.gpus.mock import Card, gpus  # noqa: F401
from tests.gpus.test_whole_runs import STUDY, finished, used
from tests.runner.observing import until

# ruff: noqa: F811

MARIA = 54321


@pytest.fixture
def public():
    """A folder for both users, since only its owner can enter `tmp_path`."""
    if os.geteuid() != 0:
        pytest.skip("only root can start a process of another user")
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o1777)
        yield Path(name)
        for lock in Path(name).glob("runs/*/lock"):
            RunFolder(lock.parent).stop(patience=5)


def copy_of_python(prefix):
    """The interpreter may lie in root's home, which is closed to other users."""
    library = Path(sysconfig.get_path("stdlib"))
    unneeded = shutil.ignore_patterns("site-packages", "test", "config-*", "*.opt-?.pyc")
    shutil.copytree(library, prefix / sys.platlibdir / library.name, ignore=unneeded)
    for shared in library.parent.glob("libpython*.so.*"):
        shutil.copy(shared, prefix / sys.platlibdir)
    (prefix / "bin").mkdir()
    return shutil.copy(sys.executable, prefix / "bin")


@pytest.fixture
def as_maria(gpus, public, monkeypatch):
    """Runs Python as a second user, who sees the same GPUs and has her own cache and runs."""
    monkeypatch.setenv("HSX_LOCKS", str(public / "locks"))
    monkeypatch.setenv(driver.FOLDER, str(shutil.copytree(driver.folder(), public / "gpus")))
    gpus._folder = driver.folder()
    driver.folder().chmod(0o755)
    (driver.folder() / "tried").touch()
    (driver.folder() / "tried").chmod(0o666)
    python = copy_of_python(public / "python")
    environment = os.environ | {
        "HOME": str(public / "home"),
        "USER": "maria",
        "LOGNAME": "maria",
        "TMPDIR": str(public),
        "HSX_CACHE": str(public / "cache"),
        "HSX_RUNS": str(public / "runs"),
        "LD_LIBRARY_PATH": str(public / "python" / sys.platlibdir),
        "PYTHONPATH": os.pathsep.join([os.environ["PYTHONPATH"], sysconfig.get_path("purelib")]),
    }

    def run(*arguments):
        identity = {"user": MARIA, "group": MARIA, "extra_groups": [], "umask": 0o077}
        return subprocess.run([python, *arguments], env=environment, cwd=public, **identity)

    if run("-c", "import engine, pynvml").returncode:
        pytest.skip("hsx is installed where other users cannot read it")
    return run


def test_two_users_take_turns_on_one_gpu_and_lose_no_trial(
    gpus, hsx, runs, public, as_maria, make_images
):
    spec = public / "study.toml"
    spec.write_text(STUDY.format(data=make_images(public / "pets", each=12)))
    gpus.install(Card(load=90, processes=1))  # so that both are in line before either starts
    assert as_maria(hsx.path, "run", spec, "--detach").returncode == 0
    hsx("run", spec, "--detach")
    hers, ours = find_run(public / "runs", "last"), find_run(runs, "last")
    waiting = f"waiting for cuda:0, in use by run {hers.id} of user {MARIA}"
    until(lambda: waiting in load_run(ours).progress.model_dump_json())

    gpus.install(Card())
    until(lambda: len(gpus.tried()) == 2, seconds=400)
    assert used(load_run(hers), "status") == {"finished"}
    until(lambda: {load_run(each).status for each in (hers, ours)} <= {"finished", "failed"})
    for root in (public / "runs", runs):
        assert used(finished(root), "device") == {"cuda:0"}
    assert "HSX_LOCKS" not in hers.log.read_text() + ours.log.read_text()


def test_jobs_that_each_call_their_gpu_cuda_0_have_their_own_timing_locks(gpus, monkeypatch):
    gpus.install(Card(), Card())
    for number in (0, 1):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", str(number))
        assert machine_wide_name.__wrapped__("cuda:0") == f"GPU-{number}"
