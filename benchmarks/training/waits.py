"""Everything else that a user waits for."""

import os
import subprocess
import tempfile
import time
import timeit
from contextlib import closing
from multiprocessing import Pipe
from pathlib import Path
from statistics import median

import numpy as np
from rich.table import Table

from benchmarks.training.studies import HARDSWISH, HSX, Contest, write_spec
from hsx_tui.views.text import table


def measure(contest: Contest) -> Table:
    result = table("wait", ">seconds", title="Waits")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        runs = folder / "runs"
        brief = {"seeds": 1, "model": {"name": "resnet18"}, "train": {"epochs": 1}}
        spec = write_spec(HARDSWISH | brief | {"data": {"subset": 256}}, folder)
        run = contest.hsx_run(spec, runs)
        cold = os.environ | {"HSX_CACHE": str(folder / "cache")}
        for title in ("first loss, with an empty cache", "first loss, cached"):
            result.add_row(title, f"{_seconds_to_first_loss(run, runs, cold):.2f}")

        commands = {
            "hsx --help": ["--help"],
            "hsx ls": ["ls"],
            "hsx show": ["show", "last"],
            "hsx score, 100,000 frames": ["score", *_phase_files(folder), "--window", "32"],
        }
        for title, arguments in commands.items():
            command = [HSX, "--runs", str(runs), *arguments]
            laps = timeit.repeat(
                lambda command=command: subprocess.run(command, check=True, capture_output=True),
                number=1,
                repeat=contest.rounds,
            )
            result.add_row(title, f"{median(laps):.2f}")
    result.add_row("recording and sending 1,000 steps' losses", f"{_recording(1000):.3f}")
    return result


def _seconds_to_first_loss(command: list[str], runs: Path, environment: dict[str, str]) -> float:
    earlier = set(runs.glob("*/events.jsonl"))
    started = time.perf_counter()
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, env=environment, stdout=quiet, stderr=quiet) as process:
        while not any(
            b'"event":"loss"' in log.read_bytes()
            for log in set(runs.glob("*/events.jsonl")) - earlier
        ):
            if process.poll() is not None:
                raise SystemExit(f"no loss came from {' '.join(command)}")
            time.sleep(0.02)
        return time.perf_counter() - started


def _phase_files(folder: Path) -> list[str]:
    random = np.random.default_rng(0)
    truth = np.repeat(random.integers(10, size=200), 500)
    guesses = np.where(random.random(len(truth)) < 0.8, truth, random.integers(10, size=len(truth)))
    for name, labels in (("predicted", guesses), ("true", truth)):
        np.savetxt(folder / f"{name}.txt", labels, fmt="phase%d")
    return [str(folder / "predicted.txt"), str(folder / "true.txt")]


def _recording(steps: int) -> float:
    """All that the training loop does between steps, with the losses sent down a real pipe."""
    import torch

    from engine.system.timing_lock import TimingLock
    from engine.training.losses import LossReporter

    sender, _receiver = Pipe()
    reporter, loss = LossReporter("trial", sender.send, steps, epochs=1), torch.ones(())
    with closing(TimingLock("benchmark", lambda: None)) as timing_lock:
        started = time.perf_counter()
        for number in range(steps):
            timing_lock.give_way()
            reporter.add(loss, number + 1)
        return time.perf_counter() - started
