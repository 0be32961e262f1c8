"""SCConv and its two units (Li, Wen and He, CVPR 2023)."""

from math import gcd
from typing import Annotated

from engine.genomes.blocks.base import (
    ActivationName,
    Block,
    Filters,
    Kernel,
    Normalised,
    Range,
    Small,
    Stride,
    one_of,
)
from engine.genomes.blocks.layers import (
    LayerPlan,
    LayerPlanner,
    Shape,
    activate,
    chain,
    conv,
    norm,
    plain,
    round_up,
    wired,
)


def _pad_channels(shape: Shape, multiple: int) -> LayerPlanner | None:
    return conv(round_up(shape.channels, multiple)) if shape.channels % multiple else None


class SRU(Block):
    """Splits values into informative and redundant by a gate, and recombines them crosswise."""

    groups: Annotated[Small, Range(2, 4, 8)] = 4

    def plan(self, shape: Shape) -> LayerPlan:
        return chain(shape, _pad_channels(shape, 2), self._unit)

    def _unit(self, shape: Shape) -> LayerPlan:
        group_norm = plain(
            "GroupNorm",
            shape,
            params=2 * shape.channels,
            num_groups=gcd(self.groups, shape.channels),
            num_channels=shape.channels,
        )
        return wired("SpatialReconstruction", shape, passes=8, norm=group_norm)


class CRU(Block):
    """Gives half the channels a rich transform and half a cheap one, then mixes the two."""

    kernel_size: Kernel = 3

    def plan(self, shape: Shape) -> LayerPlan:
        return chain(shape, _pad_channels(shape, 8), self._unit)

    def _unit(self, shape: Shape) -> LayerPlan:
        channels = shape.channels
        half = shape.with_channels(channels // 2)
        quarter = shape.with_channels(channels // 4)
        return wired(
            "ChannelReconstruction",
            shape,
            passes=5,
            reduce_upper=conv(quarter.channels)(half),
            reduce_lower=conv(quarter.channels)(half),
            grouped=conv(channels, self.kernel_size, groups=2)(quarter),
            pointwise=conv(channels)(quarter),
            cheap=conv(channels - quarter.channels)(quarter),
        )


class SCConv(Block):
    """SRU then CRU, after a projection to `filters` (made a multiple of 8) and `stride`."""

    filters: Filters = 64
    kernel_size: Kernel = 3
    stride: Stride = 1
    padding: Annotated[str, one_of("same")] = "same"
    activation: ActivationName = "none"
    batch_norm: Normalised = False

    def plan(self, shape: Shape) -> LayerPlan:
        filters = round_up(self.filters, 8)
        keeps_shape = self.stride == 1 and filters == shape.channels
        return chain(
            shape,
            None if keeps_shape else conv(filters, 1, self.stride),
            SRU().plan,
            CRU(kernel_size=self.kernel_size).plan,
            norm if self.batch_norm else None,
            activate(self.activation),
        )
