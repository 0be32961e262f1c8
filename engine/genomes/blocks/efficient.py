"""The blocks that are built around a depthwise convolution: MobileNet's and ConvNeXt's."""

from typing import Annotated

from pydantic import Field

from engine.genomes.blocks.base import (
    ActivationName,
    Block,
    Filters,
    Kernel,
    OddSize,
    Range,
    Small,
    Stride,
)
from engine.genomes.blocks.classic import added
from engine.genomes.blocks.layers import (
    LayerPlan,
    LayerPlanner,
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


def _depthwise(kernel: int, stride: int = 1, *, bias: bool = False) -> LayerPlanner:
    def step(shape: Shape) -> LayerPlan:
        return conv(shape.channels, kernel, stride, groups=shape.channels, bias=bias)(shape)

    return step


class DepthwiseSeparable(Block):
    """A depthwise and then a pointwise convolution, each normalised, as in MobileNet."""

    odds = 4
    suits_stem = False

    filters: Filters = 32
    kernel_size: Kernel = 3
    stride: Stride = 1
    activation: ActivationName = "relu"

    def plan(self, shape: Shape) -> LayerPlan:
        finish = (norm, activate(self.activation))
        depthwise = chain(shape, _depthwise(self.kernel_size, self.stride), *finish)
        pointwise = chain(depthwise.output, conv(self.filters), *finish)
        return wired(
            "DepthwiseSeparable", pointwise.output, 0, depthwise=depthwise, pointwise=pointwise
        )


class InvertedResidual(Block):
    """Expands, filters depthwise and projects back, as in MobileNetV2, or with V3's gate."""

    odds = 4
    suits_stem = False

    filters: Filters = 32
    kernel_size: Kernel = 3
    stride: Stride = 1
    expansion: Annotated[Small, Range(1, 2, 3, 4, 6)] = 4
    se_ratio: Annotated[float, Field(ge=0, le=1), Range(0.0, 0.25)] = 0.0
    activation: ActivationName = "relu"

    def plan(self, shape: Shape) -> LayerPlan:
        finish = (norm, activate(self.activation))
        expand = (conv(self.expansion * shape.channels), *finish) if self.expansion > 1 else ()
        branch = chain(
            shape,
            *expand,
            _depthwise(self.kernel_size, self.stride),
            *finish,
            self._excite if self.se_ratio else None,
            conv(self.filters),
            norm,
        )
        skip = self.stride == 1 and self.filters == shape.channels
        layer = wired("InvertedResidual", branch.output, passes=int(skip), branch=branch)
        return configured(layer, skip=skip)

    def _excite(self, shape: Shape) -> LayerPlan:
        # MobileNet's rounding: to the nearest multiple of 8, but never down by over a tenth.
        wanted = max(1, int(self.se_ratio * shape.channels))
        nearest = (wanted + 4) // 8 * 8
        hidden = nearest if nearest >= 0.9 * wanted else round_up(wanted, 8)
        gate = chain(
            Shape(shape.channels, 1, 1),
            conv(hidden, bias=True),
            activate("relu"),
            conv(shape.channels, bias=True),
            lambda scores: plain("Hardsigmoid", scores),
        )
        return wired("HardSqueezeExcitation", shape, passes=2, gate=gate)


class ConvNeXt(Block):
    """Adds a wide depthwise convolution, a layer norm and an MLP on each pixel to its input."""

    odds = 2

    kernel_size: Annotated[OddSize, Range(3, 5, 7)] = 7
    expansion: Annotated[Small, Range(2, 4)] = 4
    activation: ActivationName = "gelu"
    layer_scale: Annotated[float, Field(gt=0, le=1)] = 1.0
    """The first value of each channel's learnt scale."""

    def plan(self, shape: Shape) -> LayerPlan:
        channels = shape.channels
        layer_norm = plain("LayerNorm2d", shape, 2 * channels, normalized_shape=channels, eps=1e-6)
        scale = plain("LayerScale", shape, channels, channels=channels, init=self.layer_scale)
        return added(
            shape,
            _depthwise(self.kernel_size, bias=True),
            lambda _: layer_norm,
            conv(self.expansion * channels, bias=True),
            activate(self.activation),
            conv(channels, bias=True),
            lambda _: scale,
        )
