"""Recording a whole training step as a CUDA graph, so that one launch replaces a thousand."""

from __future__ import annotations

import gc
import logging
import math
import threading
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from engine.accelerate.replayable import ReplayCheck
from engine.accelerate.step_state import StepState, disagreement, moves_weights
from engine.base.errors import describe_error

log = logging.getLogger(__name__)

CAPTURED = "captured the training step as a CUDA graph, whose replay matched an eager step"
# The first step lets cuDNN and Triton choose kernels. The others must run the same operations.
STEPS_BEFORE_CAPTURE = 3
LAST_STEP_TO_CAPTURE = 32
"""Loss scaling skips steps until its scale has come down, and a skipped step proves nothing."""
PROOF_RATE = 1.0
"""The proof's steps are undone, so they can be large. A warm-up's would be lost in rounding."""
LOSS_TOLERANCE = 0.01

capture_failed = threading.Event()
"""Set once a capture has failed in this process, which may have left torch's allocator damaged."""


@dataclass(frozen=True)
class _Graph:
    graph: torch.cuda.CUDAGraph
    loss: Tensor
    inputs: tuple[Tensor, ...]

    def __call__(self, inputs: tuple[Tensor, ...]) -> Tensor:
        for recorded, given in zip(self.inputs, inputs, strict=True):
            recorded.copy_(given)
        self.graph.replay()
        return self.loss.clone()


class CapturedStep:
    """Computes `learn(loss(*inputs))` once a call, for inputs of fixed shapes.

    A graph is used only after a replay has matched an eager step from the same state. Both are
    undone, so all that a step changes must be in `model` or `optimiser_state`.
    """

    def __init__(
        self,
        loss: Callable[..., Tensor],
        learn: Callable[[Tensor], Tensor],
        model: nn.Module,
        optimiser_state: Mapping[str, Tensor],
        rate: Tensor,
    ) -> None:
        self._loss, self._learn = loss, learn
        self._state = StepState(model, optimiser_state, rate)
        self._check = ReplayCheck(rate.device)
        self._stream = torch.cuda.Stream(rate.device)
        self._calls = 0
        self._objection: str | None = None
        self._graph: _Graph | None = None
        self._addresses: list[tuple[Tensor, int]] = []

    @property
    def is_setting_up(self) -> bool:
        """Whether it has yet to settle on a graph or on eager steps."""
        return not (self._graph or self._objection)

    def __call__(self, *inputs: Tensor) -> Tensor:
        self._calls += 1
        if self._calls == 1:
            return self._step_aside(inputs)
        if self._calls <= STEPS_BEFORE_CAPTURE and not self._objection:
            return self._rehearse(inputs)
        if self.is_setting_up:
            try:
                self._capture(inputs)
            except RuntimeError as error:
                self._refuse(f"the capture failed ({describe_error(error)})")
        if self._graph and any(x.data_ptr() != address for x, address in self._addresses):
            # Validation runs the network's Python, which a replay does not.
            self._graph = None
            self._refuse("the network moved its weights to new memory after the capture")
        return self._graph(inputs) if self._graph else self._step(inputs)

    def _refuse(self, objection: str, level: int = logging.INFO) -> None:
        self._objection = objection
        log.log(level, "training without a CUDA graph: %s", objection)

    def _step(self, inputs: tuple[Tensor, ...], watch: bool = False) -> Tensor:
        with self._check.watching() if watch else nullcontext():
            loss = self._loss(*inputs)
        return self._learn(loss)

    def _step_aside(self, inputs: tuple[Tensor, ...], watch: bool = False) -> Tensor:
        """Run an eager step on the capture's stream, so libraries set up their workspaces."""
        torch.cuda.synchronize()
        try:
            with torch.cuda.stream(self._stream):
                return self._step(inputs, watch)
        finally:
            torch.cuda.synchronize()

    def _rehearse(self, inputs: tuple[Tensor, ...]) -> Tensor:
        tensors = self._state.tensors()
        loss = self._step_aside(inputs, watch=True)
        if self._check.objection:
            self._refuse(self._check.objection)
        elif name := self._state.replaced_since(tensors):
            self._refuse(f"it replaces {name} rather than changing it in place")
        return loss

    def _capture(self, inputs: tuple[Tensor, ...]) -> None:
        """Record a graph and keep it if it proves right. Training is left where it was."""
        state = self._state
        before = state.copy()
        with state.returning_to(before):
            # The eager step goes first: the memory may not hold both its maps and the graph's.
            state.rate.fill_(PROOF_RATE)
            expected_loss = self._step_aside(inputs).item()
            expected = state.copy()
            if not (math.isfinite(expected_loss) and moves_weights(before, expected)):
                if self._calls >= LAST_STEP_TO_CAPTURE:
                    self._refuse("no step has made an update to compare a replay with")
                return
            # Batch, rate, weights and random state all differ from the replay's, so that a graph
            # that freezes any of them shows it.
            state.rate.zero_()
            blanks = tuple(map(torch.zeros_like, inputs))
            recorded = record_graph(partial(self._step, blanks), self._stream, state.rate.device)
            graph = _Graph(*recorded, blanks)
        with state.returning_to(before):
            state.rate.fill_(PROOF_RATE)
            loss = graph(inputs).item()
            fault = disagreement(before, expected, state.tensors())
        if not math.isclose(loss, expected_loss, rel_tol=LOSS_TOLERANCE, abs_tol=1e-5):
            fault = f"the loss was {loss:.4g} and not {expected_loss:.4g}"
        if fault:
            self._refuse(f"its replay disagreed with an eager step: {fault}", logging.WARNING)
        else:
            self._graph = graph
            self._addresses = [(x, x.data_ptr()) for x in state.model.parameters()]
            log.info(CAPTURED)


def record_graph(
    work: Callable[[], Tensor], stream: torch.cuda.Stream, device: torch.device
) -> tuple[torch.cuda.CUDAGraph, Tensor]:
    """Return the graph of `work`, and the tensor that each replay writes its result to."""
    recording = partial(torch.cuda.graph, stream=stream, capture_error_mode="thread_local")
    gc.collect()  # An earlier graph must not be destroyed during this capture.
    graph = torch.cuda.CUDAGraph()
    try:
        # The outer block restores the stream, which a failed capture does not.
        with torch.cuda.stream(stream), recording(graph):
            return graph, work()
    except RuntimeError:
        capture_failed.set()
        # It also leaves the random generator in capture mode, until a capture ends well.
        with suppress(RuntimeError), torch.cuda.stream(stream), recording(torch.cuda.CUDAGraph()):
            torch.zeros(1, device=device)
        raise
