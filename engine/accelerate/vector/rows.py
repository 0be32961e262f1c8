"""Terms for each channel, repeated along a row so that any number of channels fills the lanes.

Maps are read in rows of `period` values, which hold whole pixels and whole vectors.
"""

from __future__ import annotations

from collections.abc import Callable
from math import lcm

from engine.accelerate.vector.language import Floats, steps, sweep, vectors, zeros
from engine.accelerate.vector.packing import round_up
from engine.accelerate.vector.values import LANES, Value

Pair = tuple[Value, Value]

MOST_ROWS = 10
SHORTEST_ROW = 128
ROWS_PER_BLOCK = 256
"""Sums start afresh after this many rows, so that their error grows little with the batch."""


def period_for(channels: int) -> int:
    return round_up(SHORTEST_ROW, lcm(channels, LANES))


class Rows:
    """Works in `memory` for `MOST_ROWS` rows."""

    def __init__(self, memory: Floats, channels: Value, period: Value) -> None:
        self._channels, self._period = channels, period
        self._free = iter([memory + period * number for number in range(MOST_ROWS)])
        self._parts = self.take(2)

    def take(self, count: int) -> list[Floats]:
        return [next(self._free) for _ in range(count)]

    def repeat(self, row: Floats, value: Value, mask: Value) -> None:
        for start in steps(self._period, self._channels):
            (row + start).store(value, mask)

    def add_up(self, count: Value, summands: Callable[..., Pair], totals: list[Floats]) -> None:
        """Fill `totals` with each channel's sums of what `summands` gives along a `sweep`."""
        _clear(totals, self._channels)
        block = self._period * ROWS_PER_BLOCK
        for first in steps(count, block):
            _clear(self._parts, self._period)
            for at, column, mask in sweep((count - first).at_most(block), self._period):
                pair = summands(first + at, column, mask)
                for part, summand in zip(self._parts, pair, strict=True):
                    (part + column).add(summand.where(mask, 0.0))
            for channel, mask in vectors(self._channels):
                sums = [zeros(count)] * 2
                for start in steps(self._period, self._channels, sums):
                    for number, part in enumerate(self._parts):
                        sums[number] += (part + channel + start).load(mask)
                for total, value in zip(totals, sums, strict=True):
                    (total + channel).add(value, mask)


def _clear(rows: list[Floats], count: Value) -> None:
    for at, mask in vectors(count):
        for row in rows:
            (row + at).store(zeros(at), mask)
