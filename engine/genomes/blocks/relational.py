"""Blocks that read a map as sequences or as a graph."""

from typing import Annotated, ClassVar

from pydantic import Field

from engine.genomes.blocks.base import ActivationName, Block, Range, Small, Width
from engine.genomes.blocks.classic import added
from engine.genomes.blocks.layers import (
    LayerPlan,
    Shape,
    activate,
    configured,
    conv,
    norm,
    plain,
    round_up,
    wired,
)


class _Recurrent(Block):
    gates: ClassVar[int]

    hidden_size: Annotated[Width, Range(8, 16, 32, 64, is_width=True)] = 16

    def plan(self, shape: Shape) -> LayerPlan:
        return added(shape, self._sweeps, conv(shape.channels), norm)

    def _sweeps(self, shape: Shape) -> LayerPlan:
        columns = self._cell(shape)
        rows = self._cell(columns.output)
        return wired("Sweeps", rows.output, passes=8 * self.gates, columns=columns, rows=rows)

    def _cell(self, shape: Shape) -> LayerPlan:
        units = 2 * self.gates * self.hidden_size  # both directions
        weights = units * (shape.channels + self.hidden_size)
        return plain(
            self.type,
            shape.with_channels(2 * self.hidden_size),
            params=weights + 2 * units,
            flops=weights * shape.pixels,
            input_size=shape.channels,
            hidden_size=self.hidden_size,
            bidirectional=True,
        )


class LSTM(_Recurrent):
    """Bidirectional LSTM sweeps along columns, then rows, projected back and added."""

    gates = 4


class GRU(_Recurrent):
    """Bidirectional GRU sweeps along columns, then rows, projected back and added."""

    gates = 3


class GCN(Block):
    """A residual graph convolution that links each pixel to those within `radius` of it."""

    radius: Annotated[int, Field(ge=1, le=7), Range(1, 2)] = 1
    activation: ActivationName = "relu"

    def plan(self, shape: Shape) -> LayerPlan:
        spread = configured(wired("GraphAverage", shape, passes=4), radius=self.radius)
        return added(shape, conv(shape.channels), lambda _: spread, norm, activate(self.activation))


class GAT(Block):
    """Residual graph attention of each pixel over itself and its eight neighbours."""

    heads: Annotated[Small, Range(1, 2, 4)] = 2
    activation: ActivationName = "relu"

    def plan(self, shape: Shape) -> LayerPlan:
        inner = round_up(shape.channels, self.heads)
        back = None if inner == shape.channels else conv(shape.channels)
        return added(shape, conv(inner), self._attend, back, norm, activate(self.activation))

    def _attend(self, shape: Shape) -> LayerPlan:
        scores = conv(2 * self.heads, groups=self.heads)(shape)
        layer = wired("GraphAttention", shape, passes=18, scores=scores)
        return configured(layer, heads=self.heads)
