"""The passes over pixels as tensor operations, for any device. Nothing in them waits for it.

Images are uint8 (N, H, W, 3). A pass that takes `chosen` works on those images, in place, with one
row of its last argument for each. As in torchvision, a blend rounds down.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

Pass = Callable[[Tensor, Tensor, Tensor], None]


def luma(pixels: Tensor) -> Tensor:
    """ITU-R 601's weights, applied to differences from green so that grey stays exact."""
    red, green, blue = pixels.float().split(1, dim=-1)
    return green + 0.299 * (red - green) + 0.114 * (blue - green)


def pick(clips: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Each clip's own rows (N, H) and columns (N, W). Whole lines move quicker than pixels."""
    count, frames, height, width, colours = clips.shape
    first_rows = torch.arange(0, count * frames * height, height, device=clips.device)
    order = (first_rows.view(count, frames, 1) + rows[:, None]).flatten()
    lines = clips.reshape(-1, width * colours).index_select(0, order).unflatten(0, (count, -1))
    places = columns[..., None] * colours + torch.arange(colours, device=clips.device)
    return lines.gather(2, places.view(count, 1, -1).expand_as(lines)).view(clips.shape)


def resample(images: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Interpolate each image at its own fractional rows (N, H) and columns (N, W)."""
    values = images
    for axis, positions in ((1, rows[:, :, None, None]), (2, columns[:, None, :, None])):
        before, after = (
            values.gather(axis, whole.long().expand_as(values)).float()
            for whole in (positions.floor(), positions.ceil())
        )
        values = before.lerp_(after, positions.frac())
    return values.round_().byte()


def histograms(images: Tensor, chosen: Tensor) -> Tensor:
    """(chosen, 3, 256): how often each channel has each level."""
    levels = _by_channel(images.index_select(0, chosen))
    return levels.new_zeros(len(chosen), 3, 256).scatter_add_(2, levels, torch.ones_like(levels))


def _on_chosen(function: Callable[[Tensor, Tensor], Tensor]) -> Pass:
    def in_place(images: Tensor, chosen: Tensor, arguments: Tensor) -> None:
        images.index_copy_(0, chosen, function(images.index_select(0, chosen), arguments).byte())

    return in_place


@_on_chosen
def look_up(images: Tensor, tables: Tensor) -> Tensor:
    """Give each level of each channel its value in `tables` (N, 3, 256)."""
    return tables.gather(2, _by_channel(images)).mT.reshape(images.shape)


@_on_chosen
def warp(images: Tensor, matrices: Tensor) -> Tensor:
    """Fill the pixel at (x, y) from that at floor(matrix @ (x, y, 1)), or with black."""
    count, height, width, _ = images.shape
    ys = torch.arange(height, device=images.device)[:, None]
    xs = torch.arange(width, device=images.device)
    by_x, by_y, constant = matrices[..., None, None].unbind(2)  # each (N, 2, 1, 1)
    x, y = (by_x * xs + (by_y * ys + constant)).floor_().int().view(count, 2, -1, 1).unbind(1)
    is_inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    places = ((y * width + x) * is_inside).long().expand(-1, -1, 3)
    return (images.flatten(1, 2).gather(1, places) * is_inside).view(images.shape)


@_on_chosen
def brighten(images: Tensor, amounts: Tensor) -> Tensor:
    return _pushed(images, amounts.new_zeros(()), amounts)


@_on_chosen
def contrast(images: Tensor, amounts: Tensor) -> Tensor:
    return _pushed(images, luma(images).floor_().mean((1, 2), keepdim=True), amounts)


@_on_chosen
def saturate(images: Tensor, amounts: Tensor) -> Tensor:
    return _pushed(images, luma(images).floor_(), amounts)


@_on_chosen
def sharpen(images: Tensor, amounts: Tensor) -> Tensor:
    """The blur weighs a pixel five times as much as each of its neighbours. The border stays."""
    blurred = images.float()
    if min(images.shape[1:3]) > 2:
        sums = functional.avg_pool2d(blurred.movedim(-1, 1), 3, 1, divisor_override=1)
        blurred[:, 1:-1, 1:-1].mul_(4).add_(sums.movedim(1, -1)).div_(13).round_()
    return _pushed(images, blurred, amounts)


@_on_chosen
def turn_hue(images: Tensor, turns: Tensor) -> Tensor:
    """Keep each pixel's highest and lowest level, as a turn in HSV does. Hues are in sixths."""
    values = images.float()
    red, green, blue = values.split(1, dim=-1)
    lowest, highest = values.aminmax(dim=-1, keepdim=True)
    spread = highest - lowest
    hue = torch.where(highest == green, blue - red + 2 * spread, red - green + 4 * spread)
    hue = torch.where(highest == red, green - blue, hue) / spread.clamp(min=1)
    primaries = torch.arange(0, 6, 2, device=images.device)
    distance = ((hue + 6 * turns.view(-1, 1, 1, 1) - primaries + 3).remainder_(6) - 3).abs_()
    return (highest - spread * (distance - 1).clamp_(0, 1)).round_()


def _pushed(images: Tensor, origin: Tensor, amounts: Tensor) -> Tensor:
    """Multiply the distance from `origin` by 1 + amount."""
    return torch.addcmul(origin, images - origin, 1 + amounts.view(-1, 1, 1, 1)).clamp_(0, 255)


def _by_channel(images: Tensor) -> Tensor:
    return images.flatten(1, 2).mT.long()
