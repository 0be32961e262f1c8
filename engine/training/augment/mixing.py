"""Mixup and CutMix. Each example is mixed with the one before it in the batch."""

import torch
from torch import Tensor

from engine.training.loader import MixedTargets


def mixed(inputs: Tensor, targets: Tensor, mix: Tensor) -> tuple[Tensor, MixedTargets]:
    """`mix` is what `Draws.mix` drew. The inputs are channels-last, and so is the result."""
    share, top, left, bottom, right = mix
    channels, (height, width) = inputs.shape[1], inputs.shape[-2:]
    ys = torch.arange(height, device=inputs.device)[:, None]
    xs = torch.arange(width * channels, device=inputs.device) // channels
    shares = share * ~((ys >= top) & (ys < bottom) & ((xs >= left) & (xs < right)))

    rows = inputs.movedim(1, -1).flatten(-2)
    result = torch.empty_like(rows)
    torch.lerp(rows[:-1], rows[1:], shares, out=result[1:])
    torch.lerp(rows[-1], rows[0], shares, out=result[0])
    result = result.unflatten(-1, (width, channels)).movedim(-1, 1)
    return result, MixedTargets(targets, targets.roll(1, 0), shares.mean())
