"""Inference latency: one input at a time, in fp32, on the network as a user would deploy it."""

import time
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from engine.system.timing_lock import TimingLock

FEWEST_ROUNDS = 3
MOST_ROUNDS = 50


def timing_input(shape: list[int], device: torch.device | str) -> Tensor:
    """One random input of `shape`, laid out channels-last."""
    return torch.randn(1, *shape[1:], shape[0], device=device).movedim(-1, 1)


def measure_latencies(
    passes: Mapping[str, tuple[nn.Module, Tensor]],
    timing_lock: TimingLock,
    seconds_each: float = 0.1,
) -> dict[str, float]:
    """Milliseconds for each model on its input. They run in turn, so that drift hits all alike.

    The fastest round counts, since whatever else the machine does can only add time.
    """
    fastest = dict.fromkeys(passes, float("inf"))
    with torch.inference_mode():
        for model, example in passes.values():
            timing_lock.give_way()
            _time(model.eval(), example)  # The first pass chooses kernels and allocates.
        with timing_lock.alone():
            deadline = time.perf_counter() + seconds_each * len(passes)
            for done in range(MOST_ROUNDS):
                if done >= FEWEST_ROUNDS and time.perf_counter() > deadline:
                    break
                for name, (model, example) in passes.items():
                    timing_lock.hold_on()
                    fastest[name] = min(fastest[name], _time(model, example))
    return {name: 1000 * seconds for name, seconds in fastest.items()}


def _time(model: nn.Module, example: Tensor) -> float:
    # Where one thread does all the work, its own clock leaves out the turns of other programs.
    is_alone = example.is_cpu and torch.get_num_threads() == 1
    clock = time.thread_time if is_alone else time.perf_counter
    started = clock()
    model(example)
    if example.is_cuda:
        torch.cuda.synchronize(example.device)
    return clock() - started
