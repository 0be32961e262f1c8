"""A replacement for the squeeze-and-excitation block that X3D takes from fvcore."""

from __future__ import annotations

from torch import Tensor, nn


class ChannelsLastExcitation(nn.Module):
    """Avoids the stock block's channels-first gradient, which is slow to add to the others."""

    block: nn.Module

    def forward(self, maps: Tensor) -> Tensor:
        pixels = maps.movedim(1, -1).flatten(1, -2)  # batch, pixel, channel
        means = pixels.sum(dim=1) / pixels.shape[1]  # unlike a mean's, a sum's gradient is a view
        return maps * self.block(means.view(*means.shape, *[1] * (maps.ndim - 2)))
