"""Which comparisons the self-check makes, and how close each has to be."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from logging.handlers import BufferingHandler

import torch

from engine.accelerate.capture import CAPTURED, LAST_STEP_TO_CAPTURE
from engine.base.errors import describe_error
from engine.spec import Train
from engine.system.devices import cpu_name
from engine.training.self_check import comparisons
from engine.training.self_check.comparisons import TIMED_STEPS, Errors, Training, relative_error
from engine.training.self_check.networks import Sample, sample
from engine.training.self_check.results import FULL_PRECISION, NO_REWRITES, Check, Status
from engine.training.step import choose_precision
from engine.training.tf32 import without_tf32

LAYER_TOLERANCE = {"fp32": 1e-3, "bf16": 0.02, "fp16": 0.02}
OUTPUT_TOLERANCE = 0.1
GRADIENT_TOLERANCE = 0.5
"""Rounding flips ReLUs all through a network. An unrelated gradient's error is 1 or more."""
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass(frozen=True)
class Verdict:
    status: Status
    detail: str
    plain_ms: float | None = None
    fast_ms: float | None = None


def describe_device(name: str) -> dict[str, str]:
    device = torch.device(name)
    facts = {"name": cpu_name(), "precision": choose_precision(Train(), device)}
    if device.type == "cuda":
        facts |= {
            "name": torch.cuda.get_device_name(device),
            "capability": ".".join(map(str, torch.cuda.get_device_capability(device))),
            "cuda": str(torch.version.cuda),
            "cudnn": str(torch.backends.cudnn.version()),
        }
    return facts


def check_network(network: str, name: str) -> list[Check]:
    """Make every comparison on one network. It leaves the process on one thread."""
    device = torch.device(name)
    if device.index is not None:
        torch.cuda.set_device(device)
    torch.set_num_threads(1)  # Some rewrites apply only then.
    precision = choose_precision(Train(), device)
    paths = Paths(sample(network, device), precision)
    precisions = dict.fromkeys(["fp32", precision])
    planned: list[tuple[str, str, Callable[[], Verdict]]] = [
        *((f"rewrites, {x}", NO_REWRITES, partial(paths.rewrites, x)) for x in precisions),
        ("mixed precision", FULL_PRECISION, paths.mixed_precision),
        ("CUDA graph", NO_REWRITES, paths.graph),
    ]
    if network == "x3d":
        planned.append(("Triton kernels", NO_REWRITES, paths.triton))
    checks = []
    for path, setting, compare in planned:
        try:
            with without_tf32(device):
                verdict = compare()
        except Exception as error:
            verdict = Verdict("failed", describe_error(error))
        checks.append(Check(network, path, turn_off=setting, **vars(verdict)))
    return checks


class Paths:
    """A comparison for each fast path, on one network."""

    def __init__(self, sample: Sample, precision: str) -> None:
        self._sample, self._precision = sample, precision
        self._on_gpu = sample.device.type == "cuda"
        self._trainings: dict[tuple[str, bool], Training] = {}

    def rewrites(self, precision: str) -> Verdict:
        errors = comparisons.rewrite_errors(self._sample, precision)
        verdict = _judge(errors, LAYER_TOLERANCE[precision])
        return _timed(verdict, self._eager(precision, False), self._eager(precision, True))

    def mixed_precision(self) -> Verdict:
        if self._precision == "fp32":
            return Verdict("skipped", "this device trains in fp32")
        errors = comparisons.precision_errors(self._sample, self._precision)
        verdict = _judge(errors, GRADIENT_TOLERANCE, output=OUTPUT_TOLERANCE)
        return _timed(verdict, self._eager("fp32", True), self._eager(self._precision, True))

    def graph(self) -> Verdict:
        if not self._on_gpu:
            return Verdict("skipped", "needs a GPU")
        eager = self._eager(self._precision, True)
        with _log_of("engine.accelerate.capture") as records:
            captured = self._train(self._precision, rewritten=True, captured=True)
        if (outcome := records[-1].getMessage()) != CAPTURED:
            return Verdict("failed", outcome)
        errors = {
            "losses": relative_error(captured.losses, eager.losses),
            "weight changes": relative_error(captured.change, eager.change),
        }
        return _timed(_judge(errors, GRADIENT_TOLERANCE, losses=0.01), eager, captured)

    def triton(self) -> Verdict:
        if not self._on_gpu:
            return Verdict("skipped", "needs a GPU")
        try:
            errors = comparisons.triton_errors(self._sample.device, DTYPES[self._precision], 54, 2)
        except Exception as error:  # Training does without them too.
            return Verdict("skipped", f"cuDNN is used, since {describe_error(error)}")
        return _judge(errors, LAYER_TOLERANCE[self._precision])

    def _eager(self, precision: str, rewritten: bool) -> Training:
        if (precision, rewritten) not in self._trainings:
            self._trainings[precision, rewritten] = self._train(precision, rewritten, False)
        return self._trainings[precision, rewritten]

    def _train(self, precision: str, rewritten: bool, captured: bool) -> Training:
        model = self._sample.build(rewritten=rewritten)
        steps = (LAST_STEP_TO_CAPTURE if self._on_gpu else 1) + TIMED_STEPS
        recipe = Train(rewrites=captured)  # A step reads it only to decide on a graph.
        return comparisons.train_briefly(self._sample, model, recipe, precision, steps)


def _judge(errors: Errors, tolerance: float, **own_tolerances: float) -> Verdict:
    """Report the error that is largest for its tolerance."""
    limits = {name: own_tolerances.get(name, tolerance) for name in errors}
    worst = max(errors, key=lambda name: errors[name] / limits[name])
    detail = f"error {errors[worst]:.2g}, limit {limits[worst]:g}"
    if errors[worst] <= limits[worst]:
        return Verdict("passed", detail)
    return Verdict("failed", f"{detail}, in {worst}")


def _timed(verdict: Verdict, plain: Training, fast: Training) -> Verdict:
    if not fast.losses.isfinite().all():
        verdict = Verdict("failed", "the training loss is not finite")
    return replace(verdict, plain_ms=round(plain.step_ms, 2), fast_ms=round(fast.step_ms, 2))


@contextmanager
def _log_of(name: str) -> Iterator[list[logging.LogRecord]]:
    log, handler = logging.getLogger(name), BufferingHandler(capacity=100)
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        yield handler.buffer
    finally:
        log.removeHandler(handler)
