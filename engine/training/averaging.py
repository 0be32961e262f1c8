"""An exponential moving average of a network's weights and norm statistics."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from engine.models.freezing import NORM_STATISTICS


class WeightAverage:
    def __init__(self, model: nn.Module, decay: float) -> None:
        """With a decay of 0 it holds nothing, so the network's own weights stand."""
        self._decay = decay
        names = [name for name, x in model.named_parameters() if x.requires_grad]
        names += [name for name, _ in model.named_buffers() if name.endswith(NORM_STATISTICS)]
        names = names if decay else []
        # A network may replace a tensor, so each is looked up afresh.
        paths = [name.rpartition(".") for name in names]
        self._owners = [(model.get_submodule(owner), name) for owner, _, name in paths]
        self._averages = [tensor.clone() for tensor in self._current()]
        self.state = {f"average.{k}": x for k, x in zip(names, self._averages, strict=True)}

    def update(self, step: int) -> None:
        """Take in the weights after `step`, counted from 0.

        The decay warms up, so that the first weights are forgotten however short the run is.
        """
        if self._averages:
            decay = min(self._decay, (1 + step) / (10 + step))
            torch._foreach_lerp_(self._averages, self._current(), 1 - decay)

    @contextmanager
    def in_place(self) -> Iterator[None]:
        """Put the average into the network for a while. No tensor moves, as a graph needs."""
        self._exchange()
        try:
            yield
        finally:
            self._exchange()

    def load_state(self, saved: dict[str, Tensor]) -> None:
        for name, tensor in self.state.items():
            tensor.copy_(saved[name])

    def _exchange(self) -> None:
        for tensor, average in zip(self._current(), self._averages, strict=True):
            own = tensor.clone()
            tensor.copy_(average)
            average.copy_(own)

    def _current(self) -> list[Tensor]:
        return [getattr(module, name).detach() for module, name in self._owners]
