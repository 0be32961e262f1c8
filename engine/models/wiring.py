"""How the parts of each block are joined. Maps are (batch, channels, height, width).

The export to Python copies these classes into the user's file.
"""

from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

MOST_UNFUSED_QUERIES = 1024


class Wiring(nn.Module):
    """Holds the parts and options that a block's plan names."""

    def __init__(self, **members: object) -> None:
        super().__init__()
        for name, member in members.items():
            setattr(self, name, member)


class Add(Wiring):
    """Adds a branch to its input."""

    branch: nn.Module

    def forward(self, x: Tensor) -> Tensor:
        return x + self.branch(x)


class Append(Wiring):
    """Appends the channels of a branch to those of its input."""

    branch: nn.Module

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x, self.branch(x)], dim=1)


class ResidualBlock(Wiring):
    """ResNet's basic block."""

    branch: nn.Module
    shortcut: nn.Module
    activation: nn.Module

    def forward(self, x: Tensor) -> Tensor:
        return self.activation(self.branch(x) + self.shortcut(x))


class DepthwiseSeparable(Wiring):
    """MobileNet's block: it filters each channel on its own, and then mixes the channels."""

    depthwise: nn.Module
    pointwise: nn.Module

    def forward(self, x: Tensor) -> Tensor:
        return self.pointwise(self.depthwise(x))


class InvertedResidual(Wiring):
    """MobileNetV2's block. With `skip`, the branch is added to the input."""

    skip: bool
    branch: nn.Module

    def forward(self, x: Tensor) -> Tensor:
        return x + self.branch(x) if self.skip else self.branch(x)


class LayerNorm2d(nn.LayerNorm):
    """Normalises the channels of each pixel."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class LayerScale(nn.Module):
    """Multiplies each channel by a learnt scale."""

    def __init__(self, channels: int, init: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.full((channels,), init))

    def forward(self, x: Tensor) -> Tensor:
        # Under autocast, a scale in fp32 would turn every later map into fp32 too.
        return x * self.weight.view(-1, 1, 1).to(x.dtype)


class HardSqueezeExcitation(Wiring):
    """MobileNetV3's squeeze-and-excitation, whose gate ends in a hard sigmoid."""

    gate: nn.Module

    def forward(self, x: Tensor) -> Tensor:
        return x * self.gate(x.mean((2, 3), keepdim=True))


class SqueezeExcitation(Wiring):
    """Gates each channel by the channels' means."""

    scores: nn.Module

    def forward(self, x: Tensor) -> Tensor:
        return x * self.scores(x.mean((2, 3), keepdim=True)).sigmoid()


class SqueezeMeanAndMax(Wiring):
    """CBAM's gate on channels."""

    scores: nn.Module

    def forward(self, x: Tensor) -> Tensor:
        summaries = torch.cat([x.mean((2, 3), keepdim=True), x.amax((2, 3), keepdim=True)], dim=2)
        return x * self.scores(summaries).sum(2, keepdim=True).sigmoid()


class PixelGate(Wiring):
    """CBAM's gate on pixels."""

    scores: nn.Module

    def forward(self, x: Tensor) -> Tensor:
        summaries = torch.cat([x.mean(1, keepdim=True), x.amax(1, keepdim=True)], dim=1)
        return x * self.scores(summaries).sigmoid()


class SpatialReconstruction(Wiring):
    """SCConv's spatial unit, the SRU."""

    norm: nn.GroupNorm

    def forward(self, x: Tensor) -> Tensor:
        importance = self.norm.weight / self.norm.weight.sum()
        score = self.norm(x) * importance.view(-1, 1, 1)
        soft = score.sigmoid()
        # The hard gate's value with the soft gate's gradient. Comparing the score with 0, not
        # the sigmoid with 0.5, keeps small scores from rounding to "closed".
        gate = (score > 0) + (soft - soft.detach())
        informative = x * gate.to(x.dtype)
        first, second = (x - informative).chunk(2, dim=1)
        return informative + torch.cat([second, first], dim=1)


class ChannelReconstruction(Wiring):
    """SCConv's channel unit, the CRU."""

    reduce_upper: nn.Module
    reduce_lower: nn.Module
    grouped: nn.Module
    pointwise: nn.Module
    cheap: nn.Module

    def forward(self, x: Tensor) -> Tensor:
        upper, lower = x.chunk(2, dim=1)
        upper = self.reduce_upper(upper)
        lower = self.reduce_lower(lower)
        rich = self.grouped(upper) + self.pointwise(upper)
        cheap = torch.cat([self.cheap(lower), lower], dim=1)
        # A softmax over two branches is the sigmoid of their difference.
        return cheap + self.weigh(rich - cheap)

    def weigh(self, x: Tensor) -> Tensor:
        return x * x.mean((2, 3), keepdim=True).sigmoid()


class PixelAttention(Wiring):
    """Multi-head attention of each pixel over the pooled map."""

    heads: int
    queries: nn.Module
    pool: nn.Module
    keys_and_values: nn.Module

    def forward(self, x: Tensor) -> Tensor:
        queries = self.queries(x)
        keys, values = self.keys_and_values(self.pool(x)).chunk(2, dim=1)
        attended = _attend(self._by_head(queries), self._by_head(keys), self._by_head(values))
        by_pixel = attended.transpose(1, 2).reshape(x.shape[0], x.shape[2], x.shape[3], -1)
        return by_pixel.permute(0, 3, 1, 2)

    def _by_head(self, x: Tensor) -> Tensor:
        """(batch, heads, pixels, channels of a head)"""
        by_pixel = x.flatten(2).transpose(1, 2).contiguous()
        return by_pixel.unflatten(2, (self.heads, -1)).transpose(1, 2)


def _attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    # The CPU's fused kernel is slow in bf16, but only it avoids holding all the weights at once.
    is_small = queries.shape[2] <= MOST_UNFUSED_QUERIES
    if queries.is_cpu and queries.dtype == torch.bfloat16 and is_small:
        return ((queries * queries.shape[-1] ** -0.5) @ keys.mT).softmax(-1) @ values
    return functional.scaled_dot_product_attention(queries, keys, values)


class Sweeps(Wiring):
    """Runs one recurrent cell along the columns, and then another along the rows."""

    columns: Any
    rows: Any

    def train(self, mode: bool = True) -> Self:
        # cuDNN has no backward pass for a cell in eval mode, and attacks need one. The cells have
        # no dropout, so they compute the same in either mode.
        super().train(mode)
        self.columns.train()
        self.rows.train()
        return self

    def forward(self, x: Tensor) -> Tensor:
        batch, _, height, width = x.shape
        precision = self.columns.weight_ih_l0.dtype
        # Recurrent kernels in half precision are missing on many processors.
        with torch.autocast(x.device.type, enabled=False):
            down = x.to(precision).permute(2, 0, 3, 1).reshape(height, batch * width, -1)
            swept = self.columns(down)[0].reshape(height, batch, width, -1)
            across = swept.permute(2, 1, 0, 3).reshape(width, batch * height, -1)
            swept = self.rows(across)[0].reshape(width, batch, height, -1)
        return swept.permute(1, 2, 0, 3).contiguous().permute(0, 3, 1, 2)


class GraphAverage(Wiring):
    """D^-1/2 A D^-1/2 x, where A links each pixel to itself and its neighbours."""

    radius: int

    def forward(self, x: Tensor) -> Tensor:
        scale = self._spread(torch.ones_like(x[:1, :1])).rsqrt()
        return self._spread(x * scale) * scale

    def _spread(self, x: Tensor) -> Tensor:
        return functional.avg_pool2d(x, 2 * self.radius + 1, stride=1, padding=self.radius)


class GraphAttention(Wiring):
    """Attention of each pixel over itself and its eight neighbours."""

    heads: int
    scores: nn.Module

    def forward(self, x: Tensor) -> Tensor:
        # Channels go innermost here, as they are in memory, so that the products vectorise.
        scores = self.scores(x).permute(0, 2, 3, 1)
        own, offered = scores[..., 0::2], scores[..., 1::2]  # (batch, height, width, heads)
        links = own + torch.stack(_neighbours(offered, outside=-1e4))
        # Written as a maximum because this LeakyReLU is a score, not an activation to swap.
        weights = torch.maximum(links, 0.2 * links).softmax(dim=0).to(x.dtype).unsqueeze(-1)
        neighbours = _neighbours(x.permute(0, 2, 3, 1), outside=0.0)
        messages = [
            neighbour.unflatten(3, (self.heads, -1)) * weight
            for neighbour, weight in zip(neighbours, weights.unbind(0), strict=True)
        ]
        return sum(messages[1:], messages[0]).flatten(3).permute(0, 3, 1, 2)


def _neighbours(x: Tensor, outside: float) -> list[Tensor]:
    """A (batch, height, width, channels) map shifted to each place in a 3 x 3 window."""
    padded = functional.pad(x, (0, 0, 1, 1, 1, 1), value=outside)
    spans = (slice(0, -2), slice(1, -1), slice(2, None))
    return [padded[:, rows, columns] for rows in spans for columns in spans]
