"""Whole runs, with real coordinators and workers."""

import os
import signal
import subprocess

import psutil
import pytest

from engine.store.index import find_run
from engine.store.reading import Follower
from tests.runner.observing import have_ended, scores, until

LONG = ("--set", "train.epochs=25")


def until_training(folder):
    """Returns once a trial has begun anew and is past its first checkpoint."""
    follower = Follower(folder)
    starts = set()

    def is_training():
        for event in follower.poll():
            if event.event == "start":
                starts.add(event.trial)
        assert follower.run.live, follower.run.error
        trials = [follower.run.trials[name] for name in starts]
        return any(len(trial.epochs) >= 3 and not trial.ended for trial in trials)

    until(is_training)


def coordinator_of(folder):
    [found] = [
        process
        for process in psutil.process_iter(["cmdline"])
        if {"engine.runner.coordinator", str(folder.path)} <= set(process.info["cmdline"] or [])
    ]
    return found


@pytest.fixture(scope="module")
def undisturbed(hsx, tiny_study, tmp_path_factory):
    root = tmp_path_factory.mktemp("undisturbed")
    return hsx.json("run", tiny_study, *LONG, "--set", "workers=2", "--headless", "--runs", root)


def test_a_run_survives_every_kind_of_blow_and_scores_as_if_undisturbed(
    hsx, tiny_study, runs, undisturbed, monkeypatch
):
    """One worker here, two there; and half of the seeds are added afterwards."""
    monkeypatch.setenv("HSX_CHECKPOINT_SECONDS", "0")
    hsx("run", tiny_study, *LONG, "--set", "workers=1", "--set", "seeds=1", "--detach")
    folder = find_run(runs, "last")
    until_training(folder)
    coordinator = coordinator_of(folder)
    coordinator.send_signal(signal.SIGHUP)
    coordinator.children()[0].kill()

    until(lambda: "restarts from its last checkpoint" in folder.log.read_text())
    until_training(folder)
    workers = coordinator.children()
    coordinator.kill()
    until(lambda: have_ended(process.pid for process in [coordinator, *workers]))
    assert hsx.json("ls")[0]["status"] == "interrupted"

    hsx("resume", "last", "--seeds", 2, "--detach")
    until_training(folder)
    coordinator_of(folder).terminate()
    until(lambda: not folder.is_alive())
    assert hsx.json("show", "last")["status"] == "stopped"

    resumed = hsx.json("resume", "last", "--headless")
    assert scores(resumed) == scores(undisturbed)
    assert resumed == hsx.json("show", folder.id)
    kept = sorted(path.name for path in folder.path.glob("trials/*/*"))
    assert kept == ["predictions.npz"] * 4 + ["weights.safetensors"] * 2


def test_the_document_has_the_keys_that_scripts_read(undisturbed):
    assert undisturbed["status"] == "finished"
    baseline, variant = undisturbed["variants"]
    assert [baseline[key] for key in ("delta", "interval", "verdict")] == [None] * 3
    assert variant["name"] == "hardswish@all"
    assert variant["delta"] == pytest.approx(variant["accuracy"] - baseline["accuracy"])
    assert (variant["interval"], variant["verdict"]) == (None, "inconclusive")
    assert variant["latency_ms"] > 0
    assert [trial["seed"] for trial in variant["trials"]] == [0, 1]
    assert {"torch", "device"} <= undisturbed["provenance"].keys()


def test_ctrl_c_stops_a_headless_run_and_a_second_run_waits_its_turn(hsx, tiny_study, runs):
    first = subprocess.Popen(
        [
            hsx.path,
            "run",
            tiny_study,
            "--set",
            "train.epochs=9999",
            "--set",
            "seeds=99",
            "--headless",
        ],
        stdout=subprocess.PIPE,
        text=True,
        # One core, whatever the machine has; and Ctrl-C even where the tests run in the background.
        preexec_fn=lambda: (
            os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]),
            signal.signal(signal.SIGINT, signal.SIG_DFL),
        ),
    )
    [ahead] = until(lambda: [row for row in hsx.json("ls") if row["status"] == "running"])
    pinned = {"preexec_fn": lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])}
    behind = hsx("run", tiny_study, "--detach", **pinned).stdout.strip()
    until(lambda: hsx.json("ls")[0]["activity"] == f"waiting for cpu, in use by run {ahead['id']}")
    assert "still running" in hsx("rm", ahead["id"], status=2).stderr

    first.send_signal(signal.SIGINT)
    assert f"hsx resume {ahead['id']}" in first.communicate()[0]
    assert first.returncode == 130
    until(lambda: hsx.json("ls")[0]["status"] == "running")
    hsx("stop", behind)
    assert [row["status"] for row in hsx.json("ls")] == ["stopped", "stopped"]


def test_a_bad_trial_is_marked_and_the_others_go_on_even_beside_an_engine_py(
    hsx, tiny_study, tmp_path, make_images
):
    (tmp_path / "engine.py").write_text("raise SystemExit('the wrong engine')")
    (tmp_path / "acts.py").write_text(
        "from torch import nn\n"
        "class Crash(nn.Module):\n"
        "    def forward(self, x):\n"
        "        assert not (self.training and len(x) > 2), 'boom'\n"
        "        return x\n"
        "class Blow(nn.Module):\n"
        "    def forward(self, x):\n"
        "        return x * float('inf')\n"
    )
    make_images(tmp_path / "photos")
    settings = ["swap.to=acts.py:Crash,acts.py:Blow", "seeds=1", "workers=1", "data.source=photos"]
    options = [word for setting in settings for word in ("--set", setting)]
    shown = hsx("run", tiny_study, *options, "--headless", cwd=tmp_path).stdout
    assert "Crash@all, seed 0, failed: AssertionError: boom" in shown
    assert "Blow@all, seed 0, diverged: the loss became nan" in shown
    before = hsx.json("show", "last")
    assert before["variants"][0]["trials"][0]["status"] == before["status"] == "finished"

    (tmp_path / "photos/cat/0.png").unlink()
    assert "photos has changed" in hsx("resume", "last", "--seeds", 2, status=2).stderr
    assert hsx.json("show", "last") == before


def test_a_broken_image_fails_the_run_as_bad_input(hsx, tiny_study, tmp_path, make_images):
    broken = make_images(tmp_path / "photos") / "dog/3.png"
    broken.write_bytes(broken.read_bytes()[:100])
    options = ["--set", f"data.source={tmp_path / 'photos'}", "--set", "swap.to="]
    assert str(broken) in hsx("run", tiny_study, *options, "--headless", status=2).stderr
