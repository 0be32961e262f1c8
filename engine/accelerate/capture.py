"""Recording a whole training step as a CUDA graph, so that one launch replaces a thousand."""

from __future__ import annotations

import gc
import logging
from collections.abc import Callable
from contextlib import nullcontext, suppress

import torch
from torch import Tensor

from engine.accelerate.replayable import ReplayCheck

log = logging.getLogger(__name__)

# The first step lets cuDNN and Triton choose kernels. The others must run the same operations.
STEPS_BEFORE_CAPTURE = 3


class CapturedStep:
    """Computes `learn(loss(*inputs))` once a call, for inputs of fixed shapes.

    The steps before the capture are real ones, and capturing runs nothing. So there is no dummy
    step whose effect on weights, statistics or random state would have to be undone.
    """

    def __init__(
        self, loss: Callable[..., Tensor], learn: Callable[[Tensor], Tensor], device: torch.device
    ) -> None:
        self._loss, self._learn = loss, learn
        self._check = ReplayCheck(device)
        self._stream = torch.cuda.Stream(device)
        self._calls = 0
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, *inputs: Tensor) -> Tensor:
        self._calls += 1
        if self._calls <= STEPS_BEFORE_CAPTURE:
            return self._warm_up(inputs)
        if self._calls == STEPS_BEFORE_CAPTURE + 1:
            if objection := self._check.objection or self._capture(inputs):
                log.info("training without a CUDA graph: %s", objection)
            else:
                log.info("captured the training step as a CUDA graph")
        if self._graph is None:
            return self._step(inputs)
        for recorded, given in zip(self._inputs, inputs, strict=True):
            recorded.copy_(given)
        self._graph.replay()
        return self._output.clone()

    def _step(self, inputs: tuple[Tensor, ...], watch: bool = False) -> Tensor:
        with self._check.watching() if watch else nullcontext():
            loss = self._loss(*inputs)
        return self._learn(loss)

    def _warm_up(self, inputs: tuple[Tensor, ...]) -> Tensor:
        """Run an eager step on the capture's stream, so libraries set up their workspaces."""
        torch.cuda.synchronize()
        with torch.cuda.stream(self._stream):
            loss = self._step(inputs, watch=self._calls > 1)
        torch.cuda.synchronize()
        return loss

    def _capture(self, inputs: tuple[Tensor, ...]) -> str | None:
        """Capture the step as a graph. Returns the reason if that fails."""
        self._inputs = tuple(each.clone() for each in inputs)
        gc.collect()  # An earlier trial's graph must not be destroyed during this capture.
        graph = torch.cuda.CUDAGraph()
        try:
            # The outer block restores the stream, which a failed capture does not.
            with torch.cuda.stream(self._stream), self._recording(graph):
                self._output = self._step(self._inputs)
        except RuntimeError as error:
            # It also leaves the random generator in capture mode, until a capture ends well.
            with suppress(RuntimeError), self._recording(torch.cuda.CUDAGraph()):
                self._inputs[0].clone()
            return f"the capture failed ({error})"
        self._graph = graph
        return None

    def _recording(self, graph: torch.cuda.CUDAGraph) -> torch.cuda.graph:
        return torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local")
