"""All that a training step changes: putting it back, and comparing what two steps made of it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn

Values = dict[tuple[str, str], Tensor]
"""Tensors by kind and name. Those of a kind, such as all running means, have the same units."""

WEIGHTS = "weights"
TOLERANCE = 0.1
"""As a share of the step's change. In bf16, noise in the last place of every convolution's
gradients makes under 0.03, and another batch about 1."""
LEAST_CLEAR_CHANGE = 1e-4
"""As a share of a tensor. A smaller change may be rounding, and so be absent the second time."""


@dataclass(frozen=True)
class StepState:
    model: nn.Module
    optimiser: Mapping[str, Tensor]
    rate: Tensor

    def tensors(self) -> Values:
        """The tensors themselves, with those that a module keeps as plain attributes."""
        others = dict(self.model.named_buffers())
        for prefix, module in self.model.named_modules():
            for name, value in vars(module).items():
                if isinstance(value, Tensor) and not value.requires_grad:
                    others[f"{prefix}.{name}".lstrip(".")] = value
        others |= {f"optimiser.{name}": value for name, value in self.optimiser.items()}
        found: Values = {(WEIGHTS, name): value for name, value in self.model.named_parameters()}
        found |= {(name.rpartition(".")[2], name): value for name, value in others.items()}
        return {key: value.detach() for key, value in found.items() if self._is_writable(value)}

    def copy(self) -> Values:
        return {key: tensor.clone() for key, tensor in self.tensors().items()}

    def replaced_since(self, earlier: Values) -> str | None:
        """Name a tensor that no longer lies where `tensors` found it."""
        for key, tensor in self.tensors().items():
            if key not in earlier or earlier[key].data_ptr() != tensor.data_ptr():
                return key[1]
        return None

    @contextmanager
    def returning_to(self, values: Values) -> Iterator[None]:
        """Afterwards the tensors hold `values`, and the rate and random state are as they were."""
        tensors, rate = self.tensors(), self.rate.clone()
        with torch.random.fork_rng([self.rate.device] if self.rate.is_cuda else []):
            try:
                yield
            finally:
                self.rate.copy_(rate)
                for key, tensor in tensors.items():
                    tensor.copy_(values[key])

    def _is_writable(self, tensor: Tensor) -> bool:
        is_dense = tensor.layout == torch.strided and 0 not in tensor.stride()
        return is_dense and tensor.device == self.rate.device and not tensor.is_inference()


def moves_weights(before: Values, after: Values) -> bool:
    return any(not torch.equal(before[key], after[key]) for key in before if key[0] == WEIGHTS)


def disagreement(
    before: Values, expected: Values, actual: Values, tolerance: float = TOLERANCE
) -> str | None:
    """Say how `actual` differs from `expected`, both having started from `before`.

    Differences count against the change and not against the values, which one step hardly moves.
    They are pooled by kind, since a gradient that should be zero, such as that of a bias before a
    norm, is all rounding. A single tensor only has to move.
    """
    rows = [_squares(before[key], expected[key], actual[key]) for key in before]
    errors: dict[str, float] = defaultdict(float)
    changes: dict[str, float] = defaultdict(float)
    for (kind, name), row in zip(before, torch.stack(rows).tolist(), strict=True):
        size, change, actual_change, error = row
        if actual_change == 0 and change > LEAST_CLEAR_CHANGE**2 * size:
            return f"{name} was not updated"
        errors[kind] += error
        changes[kind] += change
    for kind, error in errors.items():
        if not error <= tolerance**2 * changes[kind]:
            sizes = f"{error**0.5:.2g} in a change of {changes[kind] ** 0.5:.2g}"
            return f"{kind} differed by {sizes}"
    return None


def _squares(before: Tensor, expected: Tensor, actual: Tensor) -> Tensor:
    """The squared norms of `before`, of each change, and of the error."""
    pairs = (torch.zeros_like(before), before), (before, expected), (before, actual)
    return torch.stack([_distance(*pair) for pair in (*pairs, (expected, actual))]).square()


def _distance(first: Tensor, second: Tensor) -> Tensor:
    """Equal entries count as zero even if they are infinite, as those of a mask may be."""
    kind = torch.promote_types(first.dtype, torch.float32)
    return (first.to(kind) - second.to(kind)).masked_fill_(first == second, 0).norm().double()
