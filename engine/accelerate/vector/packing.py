"""Moving weights into the order that a kernel reads them in, and their gradients back.

A table of `indices` names the weight for each place, or holds -1 for a zero.
"""

from __future__ import annotations

import torch
from torch import Tensor

from engine.accelerate.vector.language import Floats, Integer, Words, kernel, steps
from engine.accelerate.vector.values import LANES


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def pack(weight: Tensor, indices: Tensor, *, paired: bool) -> Tensor:
    """Round the weights to bf16, as floats, or `paired` with those of the table's next row."""
    rows, columns = indices.shape
    packed = weight.new_empty(rows // 2 if paired else rows, columns)
    _gather(
        paired, weight=weight, indices=indices, count=packed.numel(), columns=columns, packed=packed
    )
    return packed


def unpack(totals: Tensor, indices: Tensor, weight: Tensor) -> Tensor:
    """Add up the gradients of each weight's places."""
    result = totals.new_zeros(LANES + weight.numel())[LANES:]  # Index -1 falls before it.
    _scatter(totals=totals, indices=indices, count=indices.numel(), result=result)
    return result.as_strided(weight.shape, weight.stride())


def places(weight_shape: tuple[int, ...], strides: tuple[int, ...]) -> Tensor:
    """Return where in memory each weight of a dense tensor lies."""
    count = torch.Size(weight_shape).numel()
    return torch.arange(count, dtype=torch.int32).as_strided(weight_shape, strides)


@kernel
def _gather(
    paired: bool, *, weight: Floats, indices: Words, count: Integer, columns: Integer, packed: Words
) -> None:
    for start in steps(count, columns):
        for column in steps(columns, LANES):
            row = indices + start * (2 if paired else 1) + column
            first = weight.gather(row.load()).narrowed()
            if paired:
                value = first.paired_with(weight.gather((row + columns).load()).narrowed())
            else:
                value = first.widened()
            (packed + start + column).store(value)


@kernel
def _scatter(*, totals: Floats, indices: Words, count: Integer, result: Floats) -> None:
    for at in steps(count):
        index = indices[at].as_integer()
        result[index] += totals[at]
