"""The layers of an ordinary convolutional network, and the residual and dense blocks."""

from math import prod
from typing import Annotated

from pydantic import Field

from engine.genomes.blocks.base import (
    SEARCHED_ACTIVATIONS,
    ActivationName,
    Block,
    Filters,
    Kernel,
    Normalised,
    Range,
    Small,
    Stride,
    Width,
    activation_or,
    one_of,
)
from engine.genomes.blocks.layers import (
    LayerPlan,
    LayerPlanner,
    Shape,
    activate,
    chain,
    conv,
    drop,
    linear,
    norm,
    plain,
    wired,
)

_POOL_TYPES = one_of(
    "MaxPooling",
    "AveragePooling",
    max="MaxPooling",
    avg="AveragePooling",
    average="AveragePooling",
    avgpooling="AveragePooling",
)


class Conv(Block):
    """A convolution, an optional batch norm and an activation."""

    odds = 8

    filters: Filters = 32
    kernel_size: Kernel = 3
    stride: Stride = 1
    padding: Annotated[str, one_of("same", "valid")] = "same"
    activation: ActivationName = "relu"
    batch_norm: Normalised = False

    def plan(self, shape: Shape) -> LayerPlan:
        convolution = conv(
            self.filters,
            self.kernel_size,
            self.stride,
            bias=not self.batch_norm,
            padded=self.padding == "same",
        )
        return chain(
            shape, convolution, norm if self.batch_norm else None, activate(self.activation)
        )


class Conv1x1(Block):
    """A convolution that only mixes channels."""

    filters: Filters = 32
    activation: ActivationName = "relu"
    batch_norm: Normalised = False

    def plan(self, shape: Shape) -> LayerPlan:
        return Conv(kernel_size=1, **self.__dict__).plan(shape)


class BatchNorm(Block):
    """Batch normalisation."""

    def plan(self, shape: Shape) -> LayerPlan:
        return norm(shape)


class Dropout(Block):
    """Zeroes a share of the values while training."""

    rate: Annotated[float, Field(ge=0, lt=1), Range(0.05, 0.1, 0.2, 0.3)] = 0.1

    def plan(self, shape: Shape) -> LayerPlan:
        return chain(shape, drop(self.rate))


class Pooling(Block):
    """Max or average pooling. A window larger than the map shrinks to it."""

    odds = 4

    pool_size: Small = 2
    stride: Small | None = None
    pool_type: Annotated[str, _POOL_TYPES, Range("MaxPooling", "AveragePooling")] = "MaxPooling"

    def plan(self, shape: Shape) -> LayerPlan:
        window = min(self.pool_size, shape.height, shape.width)
        stride = self.stride or self.pool_size
        height, width = ((side - window) // stride + 1 for side in shape[1:])
        module = "MaxPool2d" if self.pool_type == "MaxPooling" else "AvgPool2d"
        output = Shape(shape.channels, height, width)
        return plain(module, output, kernel_size=window, stride=stride)


class FC(Block):
    """A fully connected layer on the flattened or globally pooled map."""

    units: Annotated[int, Field(ge=1, le=100_000), Range(64, 128, 256, 512, is_width=True)] = 128
    activation: Annotated[str, activation_or("softmax"), SEARCHED_ACTIVATIONS] = "relu"
    pooling: Annotated[str, one_of("none", "average", "max"), Range("none", "average", "max")] = (
        "none"
    )

    def plan(self, shape: Shape) -> LayerPlan:
        def to_map(units: Shape) -> LayerPlan:
            return plain("Unflatten", units, dim=1, unflattened_size=tuple(units))

        return chain(
            shape, *self._gather(shape), linear(self.units), activate(self.activation), to_map
        )

    def plan_output(self, shape: Shape, classes: int, dropout: float) -> LayerPlan:
        """Lay out this block as a network's last, which gives one logit for each class."""
        return chain(shape, *self._gather(shape), drop(dropout), linear(classes))

    def _gather(self, shape: Shape) -> list[LayerPlanner]:
        def flatten(found: Shape) -> LayerPlan:
            return plain("Flatten", Shape(prod(found), 1, 1))

        def pool(found: Shape) -> LayerPlan:
            pooled = Shape(found.channels, 1, 1)
            if self.pooling == "max":
                return plain("MaxPool2d", pooled, kernel_size=tuple(found[1:]))
            return plain("AdaptiveAvgPool2d", pooled, output_size=1)

        return [flatten] if self.pooling == "none" or shape.pixels == 1 else [pool, flatten]


class Residual(Block):
    """Two normalised convolutions added to their input, as in ResNet's basic block."""

    odds = 4

    filters: Filters = 32
    kernel_size: Annotated[Kernel, Range(3)] = 3
    stride: Stride = 1
    activation: ActivationName = "relu"

    def plan(self, shape: Shape) -> LayerPlan:
        branch = chain(
            shape,
            conv(self.filters, self.kernel_size, self.stride),
            norm,
            activate(self.activation),
            conv(self.filters, self.kernel_size),
            norm,
        )
        keeps_shape = self.stride == 1 and self.filters == shape.channels
        projection = () if keeps_shape else (conv(self.filters, 1, self.stride), norm)
        return wired(
            "ResidualBlock",
            branch.output,
            branch=branch,
            shortcut=chain(shape, *projection),
            activation=chain(branch.output, activate(self.activation)),
        )


class DenseBlock(Block):
    """Bottleneck layers, each of which appends `growth_rate` channels to the map."""

    num_layers: Annotated[Small, Range(1, 2, 3, 4, 6)] = 4
    growth_rate: Annotated[Width, Range(8, 12, 16, 24, 32, is_width=True)] = 12
    bottleneck_size: Annotated[Small, Range(1, 2, 4)] = 4

    def plan(self, shape: Shape) -> LayerPlan:
        return chain(shape, *[self._layer] * self.num_layers)

    def _layer(self, shape: Shape) -> LayerPlan:
        squeeze = (norm, activate("relu"), conv(self.bottleneck_size * self.growth_rate))
        grow = (norm, activate("relu"), conv(self.growth_rate, 3))
        return appended(shape, *squeeze, *grow)


class ChannelBoost(Block):
    """Appends channels made by a small encoder-decoder that trains with the network."""

    filters: Annotated[Width, Range(8, 16, 32, 64, is_width=True)] = 16
    activation: ActivationName = "relu"

    def plan(self, shape: Shape) -> LayerPlan:
        def enlarge(code: Shape) -> LayerPlan:
            return plain("Upsample", shape.with_channels(code.channels), size=tuple(shape[1:]))

        finish = (norm, activate(self.activation))
        encoder = (conv(self.filters, 3, stride=2), *finish)
        decoder = (enlarge, conv(self.filters, 3), *finish)
        return appended(shape, *encoder, *decoder)


def appended(shape: Shape, *steps: LayerPlanner | None) -> LayerPlan:
    """Plan a layer that concatenates its input and the output of `steps`."""
    branch = chain(shape, *steps)
    output = shape.with_channels(shape.channels + branch.output.channels)
    return wired("Append", output, branch=branch)


def added(shape: Shape, *steps: LayerPlanner | None) -> LayerPlan:
    """Plan a layer that adds the output of `steps` to its input."""
    return wired("Add", shape, branch=chain(shape, *steps))
