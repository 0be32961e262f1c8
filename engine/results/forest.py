"""What a forest plot shows, for the terminal and the report alike."""

from collections.abc import Sequence
from statistics import median_low

from engine.records.metrics import Metric
from engine.results.tables import Row
from engine.spec.sections import BASELINE

Span = tuple[float, float]

MOST_TYPICAL_REACHES = 6
"""A row that reaches this many times as far from zero as the typical one is cut off."""
LEAST_SHARE_IN_USE = 0.25
"""A scale is kept while the rows fill this share of it."""


def reference_text(name: str) -> str:
    return "the " * (name == BASELINE) + name


def axis_unit(metric: Metric) -> str:
    if metric.is_time:
        return f"test {metric.title}"
    return "points of " * bool(metric.unit) + f"test {metric.label}"


def seed_differences(row: Row, reference: Row | None) -> list[float]:
    """The difference from the reference on each seed that both have finished."""
    own, base = row.get("scores", {}), reference.get("scores", {}) if reference else {}
    return [score - base[seed] for seed, score in own.items() if seed in base]


def interval_of(row: Row) -> Span:
    return (row["delta"],) * 2 if row["low"] is None else (row["low"], row["high"])


def axis_span(
    rows: Sequence[Row], reference: Row | None, margin: float, earlier: Span | None = None
) -> Span:
    """The range of the axis: zero, the margin, and each row but those that would dwarf the rest.

    An `earlier` range is kept where it serves, so that an interval is seen to narrow.
    """
    extents = [[*interval_of(row), *seed_differences(row, reference)] for row in rows]
    reaches = [max(map(abs, extent)) for extent in extents]
    typical = max(margin, median_low([reach for reach in reaches if reach] or [0]))
    limit = MOST_TYPICAL_REACHES * typical
    shown = [-margin, margin]
    for row, extent, reach in zip(rows, extents, reaches, strict=True):
        shown += extent if reach <= limit else [row["delta"]] * (abs(row["delta"]) <= limit)
    low, high = min(shown), max(shown)
    if earlier and high - low >= LEAST_SHARE_IN_USE * (earlier[1] - earlier[0]):
        return min(low, earlier[0]), max(high, earlier[1])
    return low, high
