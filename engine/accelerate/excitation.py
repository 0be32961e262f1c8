"""A replacement for the squeeze-and-excitation block that X3D takes from fvcore."""

from __future__ import annotations

import torch
from torch import Tensor, nn


class ChannelsLastExcitation(nn.Module):
    """Avoids the stock block's channels-first gradient, which is slow to add to the others."""

    block: nn.Module

    def forward(self, maps: Tensor) -> Tensor:
        pixels = maps.movedim(1, -1).flatten(1, -2)  # batch, pixel, channel
        # Unlike a mean's, a sum's gradient is a view. But a sum over a clip would overflow fp16.
        sums = pixels.sum(dim=1, dtype=torch.float32 if maps.dtype == torch.float16 else None)
        means = (sums / pixels.shape[1]).to(maps.dtype)
        return maps * self.block(means.view(*means.shape, *[1] * (maps.ndim - 2)))
