"""One training step on random input, by hsx and by stock PyTorch in each mix of settings.

Every contender has its own one-thread process, and they take steps in turn.
"""

import math
import multiprocessing
import os
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from statistics import median
from types import SimpleNamespace

from rich.table import Table

from engine.genomes.blocks import BLOCKS
from engine.records.network import Network
from engine.runner.local import worker_environment
from engine.spec import Train
from hsx_tui.views.text import table

CLASSES = 10
RECIPE = Train(lr=0.001, weight_decay=0.0005)
SECONDS_IN_A_LAP = 0.15


@dataclass(frozen=True)
class Case:
    model: str
    batch: int
    sides: tuple[int, ...]
    genome: list[dict] | None = None

    @property
    def title(self) -> str:
        return f"{self.model}, {self.batch} of {'x'.join(map(str, self.sides))}"


@dataclass(frozen=True)
class Mix:
    """Settings for stock PyTorch."""

    mixed: bool = True
    """The mixed precision that hsx would choose, and a fused optimiser."""
    last_input: bool = False
    last_weights: bool = False
    compiled: bool = False


USUAL = Mix(mixed=False)
TUNED = {
    "channels-first": Mix(),
    "channels-last input": Mix(last_input=True),
    "channels-last": Mix(last_input=True, last_weights=True),
}
WIDE = [
    Case("resnet18", 128, (32, 32)),
    Case("resnet18", 37, (32, 32)),
    Case("resnet18", 50, (64, 64)),
    Case("resnet18", 8, (224, 224)),
    Case("resnet18_cifar", 32, (32, 32)),
    Case("torchvision/resnet50", 27, (64, 64)),
    Case("torchvision/resnet50", 4, (224, 224)),
    Case("torchvision/mobilenet_v2", 32, (64, 64)),
    Case("torchvision/mobilenet_v3_large", 7, (224, 224)),
    Case("x3d_s", 1, (13, 160, 160)),
    Case("x3d_xs", 8, (8, 32, 32)),
]


def x3d(device: str) -> list[Case]:
    return [Case("x3d_m", 2 if device == "cpu" else 8, (16, 224, 224))]


def blocks() -> list[Case]:
    """Each of the search's blocks with its default genes, on 32 channels of 8x8."""
    stem = [{"type": "Conv", "filters": 32, "stride": 2}, {"type": "Pooling"}]
    head = {"type": "FC", "activation": "softmax"}
    return [Case(name, 64, (32, 32), [*stem, {"type": name}, head]) for name in BLOCKS]


def race(cases: list[Case], device: str, rounds: int, compiling: bool) -> Table:
    mixes: dict[str, Mix | None] = {"hsx": None, "usual": USUAL, **TUNED}
    tuned = [*TUNED, "compiled"] if compiling else [*TUNED]
    names = ["hsx", "usual", *tuned]
    headings = ">hsx, ms", ">tuned, ms", "its mix", ">usual, ms", ">against tuned", ">against usual"
    result = table("step", *headings)
    with ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        pools = {name: stack.enter_context(ProcessPoolExecutor(1, spawn)) for name in names}
        before = dict(os.environ)
        stack.callback(lambda: (os.environ.clear(), os.environ.update(before)))
        os.environ.update(worker_environment(threads=1))
        for case in cases:
            first = {
                name: pools[name].submit(_prepare, case, mix, device).result()
                for name, mix in mixes.items()
            }
            if compiling:
                quickest = replace(TUNED[min(TUNED, key=first.__getitem__)], compiled=True)
                pools["compiled"].submit(_prepare, case, quickest, device).result()
            laps = [
                {name: pool.submit(_lap, device).result() for name, pool in pools.items()}
                for _ in range(rounds)
            ]
            times = {name: 1000 * median(lap[name] for lap in laps) for name in names}
            best = min(tuned, key=times.__getitem__)
            ours, theirs, usual = times["hsx"], times[best], times["usual"]
            result.add_row(
                case.title,
                *(f"{ours:.1f}", f"{theirs:.1f}", best, f"{usual:.1f}"),
                *(f"{theirs / ours:.2f}x", f"{usual / ours:.2f}x"),
            )
        if len(cases) == 1:
            peaks = {name: pool.submit(_peak, device).result() for name, pool in pools.items()}
            result.caption = "; ".join(
                f"{name} {times[name]:,.0f} ms, {peaks[name] / 1e6:,.0f} MB" for name in names
            )
    return result


_contender = SimpleNamespace()
"""In a contender's process: its step, and how many of them make a lap."""


def _prepare(case: Case, mix: Mix | None, device: str) -> float:
    _contender.step = _build_step(case, mix, device)
    _contender.repeats = 1
    for _ in range(8 if device == "cuda" else 2):  # past tuning, capture and the heap's growth
        seconds = _lap(device)
    _contender.repeats = math.ceil(SECONDS_IN_A_LAP / seconds)
    return seconds


def _lap(device: str) -> float:
    """Seconds a step. One thread's CPU time is its wall time, less what others take from it."""
    import torch

    clock = time.perf_counter if device == "cuda" else time.process_time
    started = clock()
    for _ in range(_contender.repeats):
        _contender.step()
    if device == "cuda":
        torch.cuda.synchronize()
    return (clock() - started) / _contender.repeats


def _peak(device: str) -> int:
    import torch

    if device == "cuda":
        return torch.cuda.max_memory_reserved()
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _build_step(case: Case, mix: Mix | None, device_name: str) -> Callable[[], object]:
    import torch

    from benchmarks.training.baseline import stock_optimiser
    from engine.accelerate import rewrite
    from engine.models.catalogue import build_stock
    from engine.training.step import TrainingStep, autocast, choose_precision

    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = mix != USUAL
    device = torch.device(device_name)
    precision = choose_precision(RECIPE, device) if mix != USUAL else "fp32"
    last = torch.channels_last if len(case.sides) == 2 else torch.channels_last_3d
    model = build_stock(Network(model=case.model, genome=case.genome), [3, *case.sides], CLASSES)
    model.to(device)
    inputs = torch.randn(case.batch, 3, *case.sides, device=device)
    targets = torch.randint(CLASSES, (case.batch, *case.sides[:-2]), device=device)
    if mix is None or mix.last_input:
        inputs = inputs.contiguous(memory_format=last)
    if mix is None or mix.last_weights:
        model.to(memory_format=last)

    if mix is None:
        rewrite(model, inputs[:2])
        loader = SimpleNamespace(assemble=lambda *batch: batch)
        step = TrainingStep(model, loader, RECIPE, device, precision)
        return lambda: step((inputs, targets), RECIPE.lr)

    optimiser = stock_optimiser(model, RECIPE, fused=mix.mixed or None)
    scaler = torch.amp.GradScaler(device.type, enabled=precision == "fp16")
    if mix.compiled:
        torch.compiler.reset()
        model.compile(mode="reduce-overhead" if device.type == "cuda" else None)

    def stock_step() -> None:
        optimiser.zero_grad()
        with autocast(device, precision):
            loss = torch.nn.functional.cross_entropy(model(inputs), targets)
        scaler.scale(loss).backward()
        scaler.step(optimiser)
        scaler.update()

    return stock_step
