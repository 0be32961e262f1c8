"""Blocks that reweigh channels or pixels."""

from typing import Annotated

from engine.genomes.blocks.base import Block, OddSize, Range, Reduction, Small
from engine.genomes.blocks.classic import DenseBlock, added
from engine.genomes.blocks.layers import (
    LayerPlan,
    Shape,
    activate,
    chain,
    configured,
    conv,
    norm,
    plain,
    round_up,
    wired,
)

LARGEST_ATTENDED_SIDE = 16


def _channel_scores(summaries: Shape, reduction_ratio: int) -> LayerPlan:
    hidden = max(1, summaries.channels // reduction_ratio)
    return chain(
        summaries, conv(hidden, bias=True), activate("relu"), conv(summaries.channels, bias=True)
    )


class SEBlock(Block):
    """Squeeze-and-excitation: a gate on each channel, computed from the channels' means."""

    reduction_ratio: Reduction = 16

    def plan(self, shape: Shape) -> LayerPlan:
        scores = _channel_scores(Shape(shape.channels, 1, 1), self.reduction_ratio)
        return wired("SqueezeExcitation", shape, passes=2, scores=scores)


class CBAM(Block):
    """A gate on channels, then one on pixels, each computed from means and maxima."""

    reduction_ratio: Reduction = 16
    kernel_size: Annotated[OddSize, Range(3, 5, 7)] = 7

    def plan(self, shape: Shape) -> LayerPlan:
        scores = _channel_scores(Shape(shape.channels, 2, 1), self.reduction_ratio)
        channel_gate = wired("SqueezeMeanAndMax", shape, passes=4, scores=scores)
        pixel_scores = conv(1, self.kernel_size, bias=True)(shape.with_channels(2))
        pixel_gate = wired("PixelGate", shape, passes=4, scores=pixel_scores)
        return chain(shape, lambda _: channel_gate, lambda _: pixel_gate)


class SelfAttention(Block):
    """Residual multi-head attention over pixels. Past 16 x 16, the keys come from a pooled map."""

    heads: Annotated[Small, Range(1, 2, 4)] = 4

    def plan(self, shape: Shape) -> LayerPlan:
        return added(shape, norm, self._attend, conv(shape.channels, bias=True))

    def _attend(self, shape: Shape) -> LayerPlan:
        # Fused attention kernels need heads whose width is a multiple of 8.
        inner = shape.with_channels(round_up(shape.channels, 8 * self.heads))
        window = -(-max(shape[1:]) // LARGEST_ATTENDED_SIDE)
        context = Shape(shape.channels, *(-(-side // window) for side in shape[1:]))
        pool = plain("AvgPool2d", context, kernel_size=window, ceil_mode=True)
        layer = wired(
            "PixelAttention",
            inner,
            passes=2 + self.heads * context.pixels // inner.channels,
            flops=2 * shape.pixels * context.pixels * inner.channels,
            queries=conv(inner.channels)(shape),
            pool=pool if window > 1 else chain(shape),
            keys_and_values=conv(2 * inner.channels)(context),
        )
        return configured(layer, heads=self.heads)


class DenseResidualAttention(DenseBlock):
    """x + CBAM(1x1(DenseBlock(x)))."""

    reduction_ratio: Reduction = 16

    def plan(self, shape: Shape) -> LayerPlan:
        gates = CBAM(reduction_ratio=self.reduction_ratio)
        return added(shape, super().plan, conv(shape.channels), gates.plan)
