"""Reading per-frame features from inside any image or clip network."""

from collections import Counter
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from engine.base.errors import BadInput
from engine.models.outputs import WEIGHTED_LAYERS
from engine.models.tracing import evaluating, hooked

MOST_MAPS = 4
GRID = 5
"""Where the picture moves is kept on a grid of this many cells a side."""

Tap = tuple[str, int]
"""A module's name, and which of its calls is meant."""


class Taps:
    """Describes a frame by what its network sees in it, and by what has changed since the last.

    What it sees is the classifier's input, and each channel's mean in the last map of each of the
    smallest sizes. What has changed is each map's mean absolute difference, by channel and by
    place. The difference is taken before pooling, which would hide most motion. A clip network
    sees motion itself, so it gives only the first part.
    """

    def __init__(self, model: nn.Module, example: Tensor, *, with_output: bool = False) -> None:
        """`with_output` adds what the network returns, in case it has no classifier."""
        self._model, self._is_clip, self._with_output = model, example.ndim == 5, with_output
        self._maps, self._classifier = _find_taps(model, example)
        self._previous: dict[Tap, Tensor] = {}

    def restart(self) -> None:
        """Begin another video, whose first frame has not moved."""
        self._previous = {}

    @torch.no_grad()
    def __call__(self, inputs: Tensor) -> Tensor:
        """From the next frames (N, C, H, W) to (N, D), or from clips to (N, T, D)."""
        parts: list[Tensor] = []
        calls: Counter[str] = Counter()

        def leave(name: str, module: nn.Module, given: Any, output: Any) -> None:
            calls[name] += 1
            if (tap := (name, calls[name])) in self._maps:
                parts.extend(self._describe(tap, output))
            if tap == self._classifier:
                parts.append(self._embedding(module, given[0], inputs))

        with hooked(self._model, lambda *_: None, leave):
            output = self._model(inputs)
        if self._with_output and isinstance(output, Tensor) and output.ndim in (2, 4):
            parts.append(output.float().reshape(*output.shape[:2], -1).mean(2))
        return torch.cat(parts, dim=-1)

    def _describe(self, tap: Tap, maps: Tensor) -> list[Tensor]:
        maps = maps.movedim(1, -1)  # (N, H, W, C) or (N, T, H, W, C)
        # The last map's means are the classifier's input, or all that it is computed from.
        parts = [] if tap == self._maps[-1] else [maps.mean((-3, -2), dtype=torch.float32)]
        if self._is_clip:
            return parts
        before = torch.cat([self._previous.get(tap, maps[:1]), maps[:-1]])
        self._previous[tap] = maps[-1:].clone()
        change = before.sub_(maps).abs_()
        cells = min(GRID, change.shape[1]), min(GRID, change.shape[2])
        by_place = functional.adaptive_avg_pool2d(change.mean(3, dtype=torch.float32), cells)
        # The root keeps a cut or a jolt of the camera from drowning all slow motion.
        motion = [change.mean((1, 2), dtype=torch.float32), by_place.flatten(1)]
        return parts + [each.sqrt() for each in motion]

    def _embedding(self, classifier: nn.Module, given: Tensor, inputs: Tensor) -> Tensor:
        given = (given if isinstance(classifier, nn.Linear) else given.movedim(1, -1)).float()
        if not self._is_clip:
            return given.reshape(len(inputs), -1, given.shape[-1]).mean(1)
        frames = inputs.shape[2]
        steps = frames if given.numel() // given.shape[-1] // len(inputs) % frames == 0 else 1
        by_step = given.reshape(len(inputs), steps, -1, given.shape[-1]).mean(2)
        return by_step.expand(-1, frames, -1)


def _find_taps(model: nn.Module, example: Tensor) -> tuple[list[Tap], Tap]:
    """Find the last map of each size that a convolution makes, and the last layer with weights."""
    calls: Counter[str] = Counter()
    last_of_size: dict[tuple[int, ...], Tap] = {}
    weighted: list[Tap] = []
    leading = (len(example), *example.shape[2:-2])

    def leave(name: str, module: nn.Module, given: Any, output: Any) -> None:
        calls[name] += 1
        if isinstance(module, WEIGHTED_LAYERS):
            weighted.append((name, calls[name]))
        if not isinstance(output, Tensor) or output.ndim != example.ndim:
            return
        size = tuple(output.shape[-2:])
        is_known = size in last_of_size or isinstance(module, nn.Conv2d | nn.Conv3d)
        if is_known and size != (1, 1) and (len(output), *output.shape[2:-2]) == leading:
            last_of_size[size] = name, calls[name]

    with torch.no_grad(), evaluating(model), hooked(model, lambda *_: None, leave):
        model(example)
    if not weighted:
        raise BadInput("model.backbone has no layer with weights, so it gives no features")
    return list(last_of_size.values())[-MOST_MAPS:], weighted[-1]
