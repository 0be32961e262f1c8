"""Whole studies by the wall clock: hsx through its command, the baselines through theirs."""

import copy
import itertools
import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from random import Random
from statistics import mean, median
from typing import Any

import psutil
from rich.table import Table

from engine.base.cache import silent
from engine.evolution.block_space import BlockSpace
from engine.experiments.inputs import gather
from engine.experiments.plan import make_plan
from engine.genomes.blocks import BLOCKS
from engine.genomes.blocks.layers import Shape
from engine.records.run import Run
from engine.runner.local import worker_environment
from engine.runner.slots import find_slots
from engine.spec.reading import build_spec, load_spec
from engine.spec.writing import to_toml
from engine.training.jobs import TrialJob
from hsx_tui.cli.output import print_note
from hsx_tui.views.text import table

HSX = str(Path(sys.executable).with_name("hsx"))
HARDSWISH = {
    "seeds": 3,
    "model": {"name": "resnet18", "weights": "pretrained"},
    "train": {"epochs": 4, "batch_size": 128, "lr": 0.03, "flip": True},
    "swap": {"to": ["hardswish"], "groups": ["all"]},
}
FROM_SCRATCH = {
    "seeds": 1,
    "model": {"name": "resnet18_cifar"},
    "train": {"epochs": 60, "lr": 0.1, "flip": True, "cutout": 12, "label_smoothing": 0.1},
}


@dataclass(frozen=True)
class Contest:
    settings: list[str]
    device: str
    rounds: int
    usual_rounds: int
    compiling: bool

    def hsx_run(self, spec: Path, runs: Path) -> list[str]:
        settings = [f"--set={setting}" for setting in (*self.settings, "reuse=false")]
        return [HSX, "--runs", str(runs), "run", str(spec), *settings, "--headless", "--json"]


@dataclass(frozen=True)
class Lap:
    seconds: float
    accuracy: float
    largest_process: int
    """Its peak resident memory in bytes, without mapped libraries and images."""


def candidates(count: int = 12) -> dict[str, Any]:
    """A study of genomes drawn as a search draws its first ones, on a candidate's schedule."""
    space = BlockSpace(Shape(3, 32, 32), 10, list(BLOCKS.values()), range(4, 11), 10**7, 10**8, {})
    drawn = filter(space.describe, (space.sample(Random(seed)) for seed in itertools.count()))
    genomes = {f"c{number}": next(drawn).as_json() for number in range(count)}
    first, *others = genomes
    model = {"genomes": genomes, "name": first, "others": others}
    return {"seeds": 1, "keep": "none", "model": model, "train": {"epochs": 6, "flip": True}}


def race(title: str, study: dict[str, Any], contest: Contest) -> Table:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        spec = write_spec(study, folder)
        jobs = trial_jobs(spec, contest.settings)
        (folder / "jobs").write_bytes(pickle.dumps(jobs))
        arguments = [str(folder / "jobs"), contest.device]
        processes = str(min(len(jobs), len(find_slots(load_spec(spec, contest.settings)))))
        tuned = [sys.executable, "-m", "benchmarks.training.tuned", *arguments, processes]
        commands = {"hsx": contest.hsx_run(spec, folder / "runs"), "tuned": tuned}
        if contest.compiling:
            commands["tuned, compiled"] = [*tuned, "compile"]
        commands["usual"] = [sys.executable, "-m", "benchmarks.training.usual", *arguments]

        laps: dict[str, list[Lap]] = {}
        for number in range(contest.rounds):
            for contender, command in commands.items():
                if contender != "usual" or number < contest.usual_rounds:
                    laps.setdefault(contender, []).append(_lap(contender, command, folder))
                    print_note(f"{contender}: {laps[contender][-1].seconds:.1f} s")
    return _ranking(f"{title}: {len(jobs)} trials of {jobs[0].config.train.epochs} epochs", laps)


def records(contest: Contest) -> Table:
    """Single trials with the device to themselves: what accuracy for how much training."""
    result = table("network", ">epochs", ">training, s", ">accuracy", title="Single trials")
    for study in (HARDSWISH | {"seeds": 1, "swap": {}}, FROM_SCRATCH):
        with tempfile.TemporaryDirectory() as name:
            command = contest.hsx_run(write_spec(study, Path(name)), Path(name) / "runs")
            run = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        trial = run["variants"][0]["trials"][0]
        figures = f"{trial['train_seconds']:.1f}", f"{trial['accuracy']:.2f}"
        result.add_row(run["spec"]["model"]["name"], str(run["spec"]["train"]["epochs"]), *figures)
    return result


def write_spec(study: dict[str, Any], folder: Path) -> Path:
    (folder / "study.toml").write_text(to_toml(build_spec(copy.deepcopy(study))))
    return folder / "study.toml"


def trial_jobs(spec_file: Path, settings: list[str]) -> list[TrialJob]:
    """The study's trials. This also fills the caches, so that every contender starts warm."""
    plan = make_plan(load_spec(spec_file, settings))
    inputs, _ = gather(Run.model_construct(spec=plan.spec), Path(), silent)
    return [
        TrialJob(variant.name, inputs.config(plan.spec, variant, seed=seed), inputs.files)
        for seed in range(plan.spec.first_seeds)
        for variant in plan.variants
    ]


def _lap(contender: str, command: list[str], folder: Path) -> Lap:
    environment = dict(os.environ)
    if contender.startswith("tuned"):
        environment |= worker_environment(threads=1)
    largest = 0
    with (folder / "out").open("w") as out, (folder / "err").open("w") as err:
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=out, stderr=err, env=environment)
        while process.poll() is None:
            largest = max(largest, _largest_process(folder))
            with suppress(subprocess.TimeoutExpired):
                process.wait(2)
        seconds = time.perf_counter() - started
    if process.returncode:
        raise SystemExit(f"{contender} failed:\n{(folder / 'err').read_text()}")
    accuracies = json.loads((folder / "out").read_text())
    if contender == "hsx":
        trials = [trial for variant in accuracies["variants"] for trial in variant["trials"]]
        if any(trial["status"] != "finished" for trial in trials):
            raise SystemExit("a trial of hsx did not finish, so its time would be too short")
        accuracies = [trial["accuracy"] for trial in trials]
    return Lap(seconds, mean(accuracies), largest)


def _largest_process(folder: Path) -> int:
    """hsx's coordinator is detached, so a contender is known by the folder in its arguments."""
    sizes = [0]
    for process in psutil.process_iter(["cmdline"]):
        if any(str(folder) in argument for argument in process.info["cmdline"] or []):
            with suppress(psutil.Error):
                sizes += [_own_memory(each) for each in [process, *process.children()]]
    return max(sizes)


def _own_memory(process: psutil.Process) -> int:
    memory = process.memory_info()
    return memory.rss - getattr(memory, "shared", 0)


def _ranking(title: str, laps: dict[str, list[Lap]]) -> Table:
    headings = ">median, s", "laps, s", ">hsx is faster by", ">accuracy", ">largest process, MB"
    result = table("", *headings, title=title)
    medians = {contender: median(lap.seconds for lap in own) for contender, own in laps.items()}
    for contender, own in laps.items():
        result.add_row(
            contender,
            f"{medians[contender]:.1f}",
            " ".join(f"{lap.seconds:.1f}" for lap in own),
            "" if contender == "hsx" else f"{medians[contender] / medians['hsx']:.2f}x",
            f"{mean(lap.accuracy for lap in own):.2f}",
            f"{max(lap.largest_process for lap in own) / 1e6:,.0f}",
        )
    return result
