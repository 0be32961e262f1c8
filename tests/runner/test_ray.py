"""Real Ray clusters, in a network namespace that has nothing but loopback."""

import fcntl
import os
import secrets
import signal
import socket
import struct
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from engine.store.index import find_run
from engine.store.reading import load_run
from tests.runner.observing import have_ended, scores, until

pytest.importorskip("ray")

# With process ids of its own too, so that no part of a cluster can outlive the test.
UNSHARE = ["unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"]
INSIDE = "HSX_TEST_IN_NAMESPACE" in os.environ
RAY = str(Path(sys.executable).with_name("ray"))
ADDRESS = "127.0.0.2:6379"
SEARCH = """
kind = "search"
train = { epochs = 6, lr = 0.02 }  # At the highest rates that evolve, a candidate may diverge.
search = { population = 4, generations = 2, epochs = 6, max_params = 20_000, max_flops = 200_000 }
"""
NETS = """
from torch import nn
from widths import HIDDEN

def mlp(num_classes):
    return nn.Sequential(nn.Flatten(), nn.Linear(192, HIDDEN), nn.Linear(HIDDEN, num_classes))
"""

inside_only = pytest.mark.skipif(not INSIDE, reason="the first test here runs it in a namespace")


@pytest.mark.slow
@pytest.mark.skipif(INSIDE, reason="this is the namespace")
def test_the_tests_below_pass_in_a_namespace():
    if subprocess.run(" ".join([*UNSHARE, "true"]), shell=True, capture_output=True).returncode:
        pytest.skip("this user cannot make a network namespace")
    environment = os.environ | {
        "HSX_TEST_IN_NAMESPACE": "1",
        "HSX_CHECKPOINT_SECONDS": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }
    command = [*UNSHARE, sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=500)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "1 skipped" in done.stdout


@pytest.fixture
def loopback():
    assert [name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))] == []
    set_flags, up = 0x8914, 1
    with socket.socket() as control:
        fcntl.ioctl(control, set_flags, struct.pack("16sH22x", b"lo", up))


def start_node(*options, cache, hidden=()):
    """A node with one CPU and its own cache. It sees an empty folder in place of each `hidden`."""
    hide = "".join(f"mount -t tmpfs none {folder} && " for folder in hidden)
    node = subprocess.Popen(
        ["unshare", "--mount", "sh", "-c", f'{hide}exec "$@"', "sh", RAY, "start", *options,
         "--num-cpus=1", "--object-store-memory=200000000", "--disable-usage-stats", "--block"],
        env=os.environ | {"HSX_CACHE": str(cache), "PYTHONUNBUFFERED": "1"},
        stdout=subprocess.PIPE,
        text=True,
    )  # fmt: skip
    assert any("Ray runtime started" in line for line in node.stdout)
    return psutil.Process(node.pid)


def kill(node):
    for process in [node, *node.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(signal.SIGKILL)


@inside_only
def test_runs_go_on_when_a_node_dies_and_a_study_scores_as_a_local_one(
    hsx, tiny_study, runs, tmp_path, loopback
):
    project = tmp_path / "project"
    project.mkdir()
    (project / "nets.py").write_text(NETS)
    (project / "widths.py").write_text("HIDDEN = 24")
    study = [tiny_study, "--set", "train.epochs=30", "--set", f"model.others={project}/nets.py:mlp"]
    local = hsx.json("run", *study, "--set", "workers=1", "--headless")
    assert "no Ray cluster answers" in hsx("run", *study, "--ray", ADDRESS, status=2).stderr
    home = os.environ["HSX_CACHE"]
    options = ["--head", "--node-ip-address=127.0.0.2", "--include-dashboard=false"]
    head = start_node(*options, cache=home)

    def run_and_lose_a_node(name, *spec):
        cache = tmp_path / name
        options = [f"--address={ADDRESS}", "--node-ip-address=127.0.0.3"]
        node = start_node(*options, cache=cache, hidden=[home, runs, project])
        hsx("run", *spec, "--ray", ADDRESS, "--detach")
        folder = find_run(runs, "last")

        def node_is_past_a_checkpoint():
            assert folder.is_alive(), folder.log.read_text()
            return list(cache.glob("scratch/*/checkpoint.safetensors"))

        until(node_is_past_a_checkpoint)
        kill(node)
        assert list(cache.glob("images/*/train.npy"))
        document = hsx.json("watch", "last")
        assert "its Ray worker was lost" in folder.log.read_text()
        assert all(trial.losses and trial.outcome for trial in load_run(folder).trials.values())
        assert list(folder.path.glob("trials/*/weights.safetensors"))
        return document

    assert scores(run_and_lose_a_node("first", *study)) == scores(local)
    (tmp_path / "search.toml").write_text(SEARCH)
    assert len(run_and_lose_a_node("second", tmp_path / "search.toml")["generations"]) == 2
    kill(head)


@inside_only
def test_a_local_cluster_stops_resumes_and_leaves_nothing_behind(
    hsx, tiny_study, runs, tmp_path, loopback
):
    (tmp_path / "engine.py").write_text("raise SystemExit('the wrong engine')")
    before = set(psutil.pids())
    settings = ["--set", "train.epochs=30", "--set", "workers=1", "--set", "swap.to="]
    hsx("run", tiny_study, *settings, "--ray", "local", "--detach", cwd=tmp_path)
    folder = find_run(runs, "last")
    until(lambda: list(folder.path.glob("trials/*/checkpoint*")) or not folder.is_alive())
    hsx("stop", "last")
    assert load_run(folder).status == "stopped", folder.log.read_text()
    until(lambda: have_ended(set(psutil.pids()) - before))
    assert hsx.json("resume", "last", "--headless")["status"] == "finished"
