"""Flip, shift and cutout for a whole batch at once, and the step from pixels to network input."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from engine.records.config import Input
from engine.records.data import DataInfo
from engine.spec import Train


def draw_augmentation(
    random: np.random.Generator, count: int, size: Sequence[int], train: Train
) -> np.ndarray:
    """(count, 5) integers: flip, shift down, shift right, and the cutout's top and left.

    `size` is the height and the width.
    """
    shift = np.minimum(train.crop or 0, np.subtract(size, 1))
    flips = random.integers(0, 2, (count, 1)) * bool(train.flip)
    shifts = random.integers(-shift, shift + 1, (count, 2))
    corners = random.integers(0, size, (count, 2)) - train.cutout // 2
    return np.concatenate([flips, shifts, corners], axis=1)


class Preprocessor:
    """Turns uint8 images (N, H, W, 3) or clips (N, T, H, W, 3) into channels-last input.

    If the data's statistics have one channel, so has the input: the pixels' luma.
    """

    def __init__(self, data: Input | DataInfo, device: torch.device | str, cutout: int = 0) -> None:
        std = torch.tensor(data.std, device=device)
        self._scale = 1 / (255 * std)
        self._offset = -torch.tensor(data.mean, device=device) / std
        self._cutout = cutout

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
        moved = self._normalised(
            _picked(pixels.reshape(count, -1, height, width, 3), rows, columns)
        )
        if self._cutout:
            in_rows = (ys >= top) & (ys < top + self._cutout)
            in_columns = (xs >= left) & (xs < left + self._cutout)
            hole = in_rows[:, :, None] & in_columns[:, None, :]
            moved = moved.masked_fill(hole.view(count, 1, height, width, 1), 0)
        return moved.view(*pixels.shape[:-1], -1).movedim(-1, 1)

    def _normalised(self, pixels: Tensor) -> Tensor:
        if len(self._scale) == 1:
            pixels = _luma(pixels)
        # Whole rows at a time: broadcasting over an innermost axis of 3 is not vectorised.
        width = pixels.shape[-2]
        rows = pixels.flatten(-2).float()
        rows = torch.addcmul(self._offset.repeat(width), rows, self._scale.repeat(width))
        return rows.view(pixels.shape)


def _luma(pixels: Tensor) -> Tensor:
    """ITU-R 601's weights, applied to differences from green so that grey stays exact."""
    red, green, blue = pixels.float().split(1, dim=-1)
    return green + 0.299 * (red - green) + 0.114 * (blue - green)


def _picked(clips: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Each clip's own rows (N, H) and columns (N, W). Whole lines move quicker than pixels."""
    count, frames, height, width, colours = clips.shape
    first_rows = torch.arange(0, count * frames * height, height, device=clips.device)
    order = (first_rows.view(count, frames, 1) + rows[:, None]).flatten()
    lines = clips.reshape(-1, width * colours).index_select(0, order).unflatten(0, (count, -1))
    places = columns[..., None] * colours + torch.arange(colours, device=clips.device)
    return lines.gather(2, places.view(count, 1, -1).expand_as(lines)).view(clips.shape)


def _reflected(positions: Tensor, size: int) -> Tensor:
    return size - 1 - (size - 1 - positions.abs()).abs()
