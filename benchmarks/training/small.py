"""Small search candidates, each from building to its scores, by hsx and by the tuned script.

Each contender has a warm one-thread process, as a search's worker is, and they take candidates in
turn. hsx also measures each one's latency and memory, which the tuned script does not.
"""

import itertools
import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from random import Random
from statistics import mean, median
from unittest.mock import patch

from rich.table import Table

from benchmarks.training.studies import Contest, trial_jobs, write_spec
from engine.evolution.block_space import BlockSpace
from engine.experiments.search.domains import BATCH_SIZES
from engine.genomes.blocks import BLOCKS
from engine.genomes.blocks.layers import Shape
from engine.genomes.genome import Genome, plan_genome, total_cost
from engine.runner.local import worker_environment
from engine.training.jobs import TrialJob, WorkerContext
from hsx_tui.cli.output import print_note
from hsx_tui.views.text import table

SHAPE, CLASSES = Shape(3, 32, 32), 10
FEWEST_FLOPS, MOST_FLOPS = 500_000, 12_000_000
CONTENDERS = ("hsx", "tuned")


def genomes(count: int = 12) -> list[Genome]:
    """Draw genomes, with their batch sizes, as a search draws its first ones."""
    kinds, genes = list(BLOCKS.values()), {"batch_size": BATCH_SIZES}
    space = BlockSpace(SHAPE, CLASSES, kinds, range(3, 13), 10**7, MOST_FLOPS, genes)
    drawn = filter(space.describe, (space.sample(Random(seed)) for seed in itertools.count()))
    return list(itertools.islice((x for x in drawn if _flops(x) >= FEWEST_FLOPS), count))


def race(contest: Contest) -> Table:
    drawn = genomes()
    laps: dict[tuple[str, int], list[tuple[float, float]]] = {}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        jobs = [_job(genome, folder, contest) for genome in drawn]
        stack.enter_context(patch.dict(os.environ, worker_environment(threads=1)))
        spawn = multiprocessing.get_context("spawn")
        pools = {name: stack.enter_context(ProcessPoolExecutor(1, spawn)) for name in CONTENDERS}
        for _, (number, job), name in itertools.product(
            range(contest.rounds), enumerate(jobs), CONTENDERS
        ):
            lap = pools[name].submit(_lap, name, job, contest.device).result()
            laps.setdefault((name, number), []).append(lap)
            print_note(f"{name}, candidate {number + 1}: {lap[0]:.1f} s")

    seconds = {key: median(each for each, _ in own) for key, own in laps.items()}
    accuracy = {key: mean(each for _, each in own) for key, own in laps.items()}
    headings = ">hsx, s", ">tuned, s", ">against tuned", ">hsx, %", ">tuned, %"
    result = table("candidate", *headings, title="Small candidates")

    def add_row(title: str, numbers: range) -> None:
        ours, theirs = (sum(seconds[name, x] for x in numbers) for name in CONTENDERS)
        scores = (f"{mean(accuracy[name, x] for x in numbers):.1f}" for name in CONTENDERS)
        result.add_row(title, f"{ours:.1f}", f"{theirs:.1f}", f"{theirs / ours:.2f}x", *scores)

    for number, genome in enumerate(drawn):
        title = f"{_flops(genome) / 1e6:.1f} M, batches of {genome.batch_size}"
        add_row(title, range(number, number + 1))
    add_row("all", range(len(drawn)))
    return result


def _flops(genome: Genome) -> int:
    return total_cost(plan_genome(genome, SHAPE, CLASSES)).flops


def _job(genome: Genome, folder: Path, contest: Contest) -> TrialJob:
    model = {"genomes": {"candidate": genome.as_json()}, "name": "candidate"}
    train = {"epochs": 1, "flip": True, "batch_size": genome.batch_size}
    study = {"seeds": 1, "keep": "none", "model": model, "train": train}
    [job] = trial_jobs(write_spec(study, folder), contest.settings)
    config = job.config.model_copy(update={"measures": ["latency_ms", "memory_mb"], "threads": 1})
    return replace(job, config=config)


def _lap(contender: str, job: TrialJob, device: str) -> tuple[float, float]:
    """Return the seconds, which on a CPU are its own time, and the test accuracy."""
    import torch

    from benchmarks.training import tuned
    from engine.training.trial import execute_job

    clock = time.perf_counter if device == "cuda" else time.process_time
    started = clock()
    if contender == "tuned":
        accuracy = tuned.run_trial(torch.device(device), False, job)
    else:
        events: list = []
        with tempfile.TemporaryDirectory() as folder:
            execute_job(job, WorkerContext(Path(folder), device, device, events.append))
        if events[-1].status != "finished":
            raise SystemExit("a trial of hsx did not finish, so its time would be too short")
        accuracy = events[-1].outcome.test["accuracy"]
    return clock() - started, accuracy
