"""Inference latency: one input at a time, on the network as a user would deploy it."""

import gc
import logging
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Protocol

import torch
from torch import Tensor, nn

from engine.system.timing_lock import TimingLock
from engine.training.replay import Forward, NotReplayable, record
from engine.training.tf32 import without_tf32

log = logging.getLogger(__name__)

FEWEST_ROUNDS = 3
MOST_ROUNDS = 50


def timing_input(shape: list[int], device: torch.device | str) -> Tensor:
    """One random input of `shape`, laid out channels-last."""
    return torch.randn(1, *shape[1:], shape[0], device=device).movedim(-1, 1)


class Pass(Protocol):
    """A network's pass over one input in some runtime, ready to be timed."""

    device: torch.device
    is_one_thread: bool
    most_rounds: int

    @property
    def eager(self) -> Callable[[], object]: ...

    @property
    def replay(self) -> Callable[[], object] | None:
        """The same pass without the network's Python, if there is one."""


class ForwardPass:
    """A pass in torch, in fp32."""

    most_rounds = MOST_ROUNDS

    def __init__(self, name: str, model: nn.Module, example: Tensor) -> None:
        self.device, self.is_one_thread = example.device, torch.get_num_threads() == 1
        self.eager: Forward = partial(model.eval(), example)
        self.replay: Forward | None = None
        try:
            with without_tf32(self.device):
                self.replay = record(model, example)
        except NotReplayable as reason:
            log.warning("%s: its latency includes the time in Python, since %s", name, reason)


def latencies_beside(
    reference: str,
    others: Iterable[str],
    prepare: Callable[[str], Pass],
    timing_lock: TimingLock,
) -> dict[str, float]:
    """Milliseconds for each network, with only the reference and one other in memory at a time.

    Each keeps the ratio to the reference that it had while the two ran in turn.
    """
    fixed, own_times, ratios = prepare(reference), [], {reference: 1.0}
    for name in others:
        own, other = measure_latencies([fixed, prepare(name)], timing_lock, seconds_each=0.125)
        own_times.append(own)
        ratios[name] = other / own
        gc.collect()  # The hooks of a swapped network form cycles.
    fastest = min(own_times or measure_latencies([fixed], timing_lock, seconds_each=0.25))
    return {name: ratio * fastest for name, ratio in ratios.items()}


def measure_latencies(
    passes: Sequence[Pass], timing_lock: TimingLock, seconds_each: float = 0.1
) -> list[float]:
    """Milliseconds for each pass. They run in turn, so that drift hits all alike.

    If one cannot be replayed, all run eagerly, so that they stay comparable. The fastest round
    counts, since whatever else the machine does can only add time.
    """
    device = passes[0].device
    forwards = [each.replay for each in passes if each.replay]
    # Where one thread does all the work, its own clock leaves out the turns of other programs.
    clock = time.thread_time if passes[0].is_one_thread else time.perf_counter
    stopwatch = _time_on_gpu if device.type == "cuda" else partial(_time_on_cpu, clock=clock)
    fastest = [float("inf")] * len(passes)
    with torch.inference_mode(), without_tf32(device):
        if len(forwards) < len(passes):
            forwards = [each.eager for each in passes]
            for forward in forwards:
                timing_lock.give_way()
                forward()  # The first pass chooses kernels and allocates.
        with timing_lock.alone():
            deadline = time.perf_counter() + seconds_each * len(passes)
            for done in range(passes[0].most_rounds):
                if done >= FEWEST_ROUNDS and time.perf_counter() > deadline:
                    break
                for index, forward in enumerate(forwards):
                    timing_lock.hold_on()
                    fastest[index] = min(fastest[index], stopwatch(forward))
    return fastest


def _time_on_cpu(forward: Callable[[], object], clock: Callable[[], float]) -> float:
    started = clock()
    forward()
    return 1000 * (clock() - started)


def _time_on_gpu(forward: Callable[[], object]) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    forward()  # While the GPU works on this pass, the host launches the one that is timed.
    start.record()
    forward()
    end.record()
    end.synchronize()
    return start.elapsed_time(end)
