"""MobileNetV3 beside its ReLU variant in each runtime, and what converting a candidate costs.

python -m benchmarks.runtimes [--size 32] [--rounds 5] [--candidates 20]
"""

import argparse
import time
from contextlib import closing
from random import Random
from statistics import median

import torch
from torch import nn
from torchvision.models import mobilenet_v3_small

from engine.accelerate import lay_out
from engine.experiments.search.domains import BlockDomain
from engine.models.network import build_network
from engine.models.onnx_graph import convert_untrained
from engine.models.quantisation import quantise
from engine.models.site_naming import find_sites
from engine.models.swap import swap_sites
from engine.spec import Spec
from engine.spec.runtimes import INT8, TITLES, TORCH, Runtime
from engine.spec.search import Search
from engine.system.devices import cpu_name
from engine.system.timing_lock import TimingLock
from engine.training.deployment import SessionPass
from engine.training.latency import ForwardPass, Pass, measure_latencies, timing_input

CLASSES = 10
MOST_MULTIPLY_ADDS = 12_500_000
"""Candidates are no larger than MLPerf Tiny's ResNet-8."""


def prepared(model: nn.Module, shape: list[int], runtime: Runtime) -> Pass:
    if runtime == TORCH:
        lay_out(model, shape, try_first=False)
        return ForwardPass("network", model, timing_input(shape, "cpu"))
    graph, inputs = convert_untrained(model, shape)
    return SessionPass(quantise(graph, [inputs[:2]]) if runtime == INT8 else graph, inputs[:1])


def mobilenet(shape: list[int], activation: str | None) -> nn.Module:
    model, example = mobilenet_v3_small(num_classes=CLASSES), torch.zeros(1, *shape)
    sites = [site.name for site in find_sites(model, example) if site.activation == "hardswish"]
    swap_sites(model, dict.fromkeys(sites, activation) if activation else {}, example)
    return model


def compare(shape: list[int], runtime: Runtime, timing_lock: TimingLock, rounds: int) -> str:
    stock, words = prepared(mobilenet(shape, None), shape, runtime), []
    for title, activation in (("a copy", None), ("with ReLU", "relu")):
        pair = [stock, prepared(mobilenet(shape, activation), shape, runtime)]
        laps = [measure_latencies(pair, timing_lock) for _ in range(rounds)]
        found = [other / own for own, other in laps]
        words.append(f"{title} {median(found):.2f}x ({min(found):.2f} to {max(found):.2f})")
    return f"{median(own for own, _ in laps):.3f} ms; {', '.join(words)}"


def preparation_cost(runtime: Runtime, count: int) -> str:
    spec = Spec(kind="search", search=Search(max_flops=MOST_MULTIPLY_ADDS))
    space, random, seconds = BlockDomain(spec, [3, 32, 32], CLASSES, {}).space, Random(0), []
    while len(seconds) < count:
        if space.describe(genome := space.sample(random)):
            model, started = build_network(genome, (3, 32, 32), CLASSES), time.process_time()
            prepared(model, [3, 32, 32], runtime)
            seconds.append(time.process_time() - started)
    return f"median {median(seconds):.2f} CPU s, at most {max(seconds):.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=32)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--candidates", type=int, default=20)
    options = parser.parse_args()
    torch.set_num_threads(1)
    shape = [3, options.size, options.size]
    print(cpu_name())
    with closing(TimingLock("cpu", lambda: None)) as timing_lock:
        for runtime, title in TITLES.items():
            print(f"{title}: MobileNetV3 {compare(shape, runtime, timing_lock, options.rounds)}")
            print(f"{title}: a candidate, {preparation_cost(runtime, options.candidates)}")


if __name__ == "__main__":
    main()
