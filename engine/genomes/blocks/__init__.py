"""The blocks that genomes are made of.

A block is one class: its fields are its genes, each with its range, and its `plan` lays out its
layers. Modules, shapes, parameter counts and FLOPs are all read from that plan.
"""

from functools import cache

from engine.base.errors import suggest
from engine.genomes.blocks.attention import CBAM, DenseResidualAttention, SEBlock, SelfAttention
from engine.genomes.blocks.base import Block
from engine.genomes.blocks.classic import (
    FC,
    BatchNorm,
    ChannelBoost,
    Conv,
    Conv1x1,
    DenseBlock,
    Dropout,
    Pooling,
    Residual,
)
from engine.genomes.blocks.efficient import ConvNeXt, DepthwiseSeparable, InvertedResidual
from engine.genomes.blocks.reconstruction import CRU, SRU, SCConv
from engine.genomes.blocks.relational import GAT, GCN, GRU, LSTM

BLOCKS: dict[str, type[Block]] = {
    block.__name__: block
    for family in (
        (Conv, Conv1x1, BatchNorm, Dropout, Pooling, FC, Residual, DenseBlock, ChannelBoost),
        (SRU, CRU, SCConv),
        (SEBlock, CBAM, SelfAttention, DenseResidualAttention),
        (LSTM, GRU, GCN, GAT),
        (DepthwiseSeparable, InvertedResidual, ConvNeXt),
    )
    for block in family
}


@cache
def block_name(spelling: str) -> str:
    """Find a key in `BLOCKS`, in any case. Raises ValueError, to serve as a field validator."""
    for name in BLOCKS:
        if name.lower() == spelling.strip().lower():
            return name
    raise ValueError(f"unknown block '{spelling}'; {suggest(spelling, BLOCKS)}")
