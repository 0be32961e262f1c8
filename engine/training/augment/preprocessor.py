"""The step from pixels to network input, with flip, shift and cutout for a whole batch at once."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from engine.records.config import Input
from engine.records.data import DataInfo
from engine.training.augment import tensor_ops


class PixelStatistics(NamedTuple):
    mean: list[float]
    std: list[float]


class Preprocessor:
    """Turns uint8 images (N, H, W, 3) or clips (N, T, H, W, 3) into channels-last input.

    If the data's statistics have one channel, so has the input: the pixels' luma.
    """

    def __init__(
        self,
        data: Input | DataInfo | PixelStatistics,
        device: torch.device | str,
        cutout: int = 0,
        pick: Callable[[Tensor, Tensor, Tensor], Tensor] = tensor_ops.pick,
    ) -> None:
        std = torch.tensor(data.std, device=device)
        self._scale = 1 / (255 * std)
        self._offset = -torch.tensor(data.mean, device=device) / std
        self._cutout, self._pick = cutout, pick

    def plain(self, pixels: Tensor) -> Tensor:
        return self._normalised(pixels).movedim(-1, 1)

    def augmented(self, pixels: Tensor, draws: Tensor) -> Tensor:
        """All frames of a clip get the same draws. Shifts are filled by reflection."""
        count, height, width = len(pixels), *pixels.shape[-3:-1]
        flip, down, right, top, left = draws.T.unsqueeze(-1)  # each (N, 1)
        ys = torch.arange(height, device=pixels.device)
        xs = torch.arange(width, device=pixels.device)
        rows = _reflected(ys + down, height)
        columns = _reflected(torch.where(flip > 0, width - 1 - xs, xs) + right, width)
        clips = pixels.reshape(count, -1, height, width, 3)
        moved = self._normalised(self._pick(clips, rows, columns))
        if self._cutout:
            hole = self._hole(top, ys)[:, :, None] * width + self._hole(left, xs)[:, None, :]
            places = hole.view(count, 1, -1, 1).expand(-1, moved.shape[1], -1, moved.shape[-1])
            moved.flatten(2, 3).scatter_(2, places, 0)
        return moved.view(*pixels.shape[:-1], -1).movedim(-1, 1)

    def _hole(self, start: Tensor, positions: Tensor) -> Tensor:
        """The cutout's positions along one axis. Where an edge cuts it short, the last repeats."""
        last = (start + self._cutout).clamp(max=len(positions)) - 1
        return (start.clamp(min=0) + positions[: self._cutout]).minimum(last)

    def _normalised(self, pixels: Tensor) -> Tensor:
        if len(self._scale) == 1:
            pixels = tensor_ops.luma(pixels)
        # Whole rows at a time: broadcasting over an innermost axis of 3 is not vectorised.
        width = pixels.shape[-2]
        rows = pixels.flatten(-2).float()
        rows = torch.addcmul(self._offset.repeat(width), rows, self._scale.repeat(width))
        return rows.view(pixels.shape)


def _reflected(positions: Tensor, size: int) -> Tensor:
    return size - 1 - (size - 1 - positions.abs()).abs()
