"""A stand-in for the squeeze-and-excitation block that X3D takes from fvcore."""

from __future__ import annotations

from torch import Tensor, nn


class ChannelsLastExcitation(nn.Module):
    """The gradient of the stock block's mean is channels-first, and adding it strides memory."""

    block: nn.Module

    def forward(self, maps: Tensor) -> Tensor:
        pixels = maps.movedim(1, -1).flatten(1, -2)  # batch, pixel, channel
        means = pixels.mean(dim=1).view(*maps.shape[:2], *[1] * (maps.ndim - 2))
        return maps * self.block(means)
