"""Time a training step of hsx's temporal network beside a plain MS-TCN at its best settings.

    python -m benchmarks.temporal_step [--rounds 15] [--layers 8] [--no-compile]

A step is the forward pass, the loss, the backward pass and the optimiser, on one video and one
thread. Its time is CPU time. In each round every contender takes the same videos, whose lengths
vary as time stretch makes them. The plain network is tried with each of its settings, and the
quickest few go on to the race.
"""

import argparse
import os
import random
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from itertools import product
from multiprocessing import get_context
from statistics import median
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from engine.accelerate.temporal import rewrite_temporal
from engine.models.tcn import DilatedLayer, TemporalNetwork
from engine.runner.local import worker_environment
from engine.spec import Train
from engine.system.devices import cpu_name
from engine.training.optimiser import TrainingOptimiser
from engine.training.step import autocast
from engine.training.temporal_loss import temporal_loss

CASES = ((170, 2000), (330, 18), (2000, 2048), (6000, 2048))
"""Mean frames, and features."""
STAGES, WIDTH, CLASSES, DROPOUT, SMOOTHING, RATE = 2, 64, 10, 0.5, 0.15, 5e-4
STRETCH = 0.25
FRAMES_PER_ROUND = 2000
"""Short videos come several to a round, so that a contender's weights stay in the cache."""
FINALISTS = 3
SWAPS: dict[str, Callable[[], nn.Module]] = {
    "hardswish": nn.Hardswish,
    "prelu": lambda: nn.PReLU(WIDTH),
}
CPU = torch.device("cpu")

Name = TypeVar("Name")
Video = tuple[Tensor, Tensor]
"""Features (T, D), and labels (T)."""
Step = Callable[[Video], float]
"""Trains on a video, and returns the seconds that this took."""


class PlainLayer(nn.Module):
    def __init__(self, dilation: int) -> None:
        super().__init__()
        self.dilated = nn.Conv1d(WIDTH, WIDTH, 3, padding=dilation, dilation=dilation)
        self.pointwise = nn.Conv1d(WIDTH, WIDTH, 1)
        self.dropout = nn.Dropout(DROPOUT)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.dropout(self.pointwise(functional.relu(self.dilated(x))))


class PlainNetwork(nn.Module):
    """It returns the loss, so that `torch.compile` takes that in too."""

    def __init__(self, features: int, layers: int) -> None:
        super().__init__()
        self.stages = nn.ModuleList(
            nn.Sequential(
                nn.Conv1d(CLASSES if number else features, WIDTH, 1),
                *(PlainLayer(2**depth) for depth in range(layers)),
                nn.Conv1d(WIDTH, CLASSES, 1),
            )
            for number in range(STAGES)
        )

    def forward(self, x: Tensor, labels: Tensor) -> Tensor:
        loss = torch.zeros(())
        for number, stage in enumerate(self.stages):
            x = stage(x.softmax(dim=1) if number else x)
            logs = functional.log_softmax(x.float(), dim=1)
            jumps = functional.mse_loss(logs[..., 1:], logs.detach()[..., :-1], reduction="none")
            loss = loss + functional.nll_loss(logs, labels) + SMOOTHING * jumps.clamp(max=16).mean()
        return loss


@dataclass(frozen=True)
class Settings:
    precision: str
    layout: str
    mkldnn: bool = True
    adam: str = "fused"
    compiled: bool = False

    def __str__(self) -> str:
        words = [self.precision, self.layout, f"{self.adam} Adam"]
        return ", ".join(words + ["no mkldnn"] * (not self.mkldnn) + ["compiled"] * self.compiled)


def compile_for_any_length(model: nn.Module) -> Callable[..., Tensor]:
    """Compile `model` once for all lengths.

    Inductor's lowering of a convolution's backward pass fixes the length, so that every step would
    compile anew. Its fallback calls the same kernel, and leaves the length free.
    """
    from torch._inductor import lowering

    backward = torch.ops.aten.convolution_backward.default
    lowering.lowerings[backward] = lowering.fallback_handler(backward)
    return torch.compile(model, dynamic=True)


def plain_step(features: int, layers: int, settings: Settings) -> Step:
    model = PlainNetwork(features, layers)
    fused = settings.adam == "fused"
    optimiser = torch.optim.Adam(model.parameters(), RATE, fused=fused, foreach=not fused)
    forward = compile_for_any_length(model) if settings.compiled else model

    def step(video: Video) -> float:
        frames, labels = video
        inputs = frames.T[None] if settings.layout == "time-major" else frames.T.contiguous()[None]
        torch.backends.mkldnn.set_flags(settings.mkldnn)
        start = time.process_time()
        optimiser.zero_grad()
        with autocast(CPU, settings.precision):
            loss = forward(inputs, labels[None])
        loss.backward()
        optimiser.step()
        seconds = time.process_time() - start
        torch.backends.mkldnn.set_flags(True)
        return seconds

    return step


def hsx_step(features: int, layers: int, precision: str, swap: str | None = None) -> Step:
    model = TemporalNetwork(
        features, CLASSES, stages=STAGES, layers=layers, width=WIDTH, dropout=DROPOUT
    )
    for layer in model.modules():
        if swap and isinstance(layer, DilatedLayer):
            layer.act = SWAPS[swap]()
    rewrite_temporal(model)
    rate = torch.tensor(RATE, dtype=torch.float64)
    optimiser = TrainingOptimiser(model, Train(optimizer="adamw", weight_decay=0.01), rate)

    def step(video: Video) -> float:
        frames, labels = video
        targets = functional.one_hot(labels, CLASSES) / len(labels)
        start = time.process_time()
        with autocast(CPU, precision):
            logits = model(frames.T[None])
        optimiser.step(temporal_loss(logits, targets, SMOOTHING))
        return time.process_time() - start

    return step


def draw_video(frames: int, features: int) -> Video:
    length = round(frames * random.uniform(1 - STRETCH, 1 + STRETCH))
    return torch.rand(length, features), torch.arange(length) * CLASSES // length


def race(steps: dict[Name, Step], frames: int, features: int, rounds: int) -> dict[Name, float]:
    """Return each contender's median milliseconds, for a video of the mean length."""
    laps: dict[Name, list[float]] = {name: [] for name in steps}
    for _ in range(rounds):
        videos = [draw_video(frames, features) for _ in range(max(1, FRAMES_PER_ROUND // frames))]
        scale = 1000 * frames / sum(len(labels) for _, labels in videos)
        for name in random.sample(list(steps), len(steps)):
            laps[name].append(scale * sum(map(steps[name], videos)))
    return {name: median(times) for name, times in laps.items()}


def measure(frames: int, features: int, options: argparse.Namespace) -> None:
    torch.set_num_threads(1)
    print(f"\n{frames:,} frames x {features:,} features", flush=True)
    kinds = list(product(("fp32", "bf16"), ("channel-major", "time-major")))
    tried = [Settings(*kind, mkldnn) for kind in kinds for mkldnn in (True, False)]
    tried += [Settings(*kind, compiled=True) for kind in kinds if options.compile]
    plain = {each: plain_step(features, options.layers, each) for each in tried}
    for settings, step in plain.items():
        start = time.perf_counter()
        step(draw_video(frames, features))
        if settings.compiled:
            print(f"  {time.perf_counter() - start:.0f} s to compile: {settings}", flush=True)
    heats = race(plain, frames, features, 3)
    ranked = sorted(heats, key=heats.__getitem__)
    for settings in ranked:
        print(f"  heat  {heats[settings]:7.2f} ms  plain: {settings}", flush=True)

    foreach = replace(ranked[0], adam="foreach")
    plain[foreach] = plain_step(features, options.layers, foreach)
    rivals = {f"plain: {each}": plain[each] for each in (*ranked[:FINALISTS], foreach)}
    ours = {f"hsx: {each}": hsx_step(features, options.layers, each) for each in ("fp32", "bf16")}
    ours |= {f"hsx: bf16, {x}": hsx_step(features, options.layers, "bf16", x) for x in SWAPS}
    race(rivals | ours, frames, features, 1)  # A warm-up.
    final = race(rivals | ours, frames, features, options.rounds)
    best = min(final[name] for name in rivals)
    for name, milliseconds in final.items():
        print(f"  final {milliseconds:7.2f} ms  {best / milliseconds:.2f}x  {name}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--layers", type=int, default=8)
    parser.add_argument("--compile", action=argparse.BooleanOptionalAction, default=True)
    options = parser.parse_args()
    print(f"{cpu_name()}, torch {torch.__version__}", flush=True)
    # Every contender gets a worker's allocator settings, which only a new process reads.
    os.environ.update(worker_environment(threads=1))
    # By default oneDNN remembers the kernels of too few lengths.
    os.environ.update(ONEDNN_PRIMITIVE_CACHE_CAPACITY="65536", LRU_CACHE_CAPACITY="65536")
    # A process for each case keeps torch.compile within its limit of recompilations.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for frames, features in CASES:
            pool.submit(measure, frames, features, options).result()


if __name__ == "__main__":
    main()
