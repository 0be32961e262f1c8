"""The settings that tell the runs of a list apart."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Self

from engine.store.index import RunRow
from hsx_tui.views.listing import name_order

SECTION_ORDER = ("data", "model", "train", "swap", "vary", "variants", "tune", "phases", "search")
"""The settings outside these, such as the seeds and the margin, say least about a run."""


class DifferingSettings:
    """The differences among these rows. They are worked out only for the rows asked about."""

    def __init__(self, rows: Sequence[RunRow]) -> None:
        self._namesakes: dict[tuple[str, str], set[str]] = defaultdict(set)
        for row in rows:
            self._namesakes[row.name, row.kind].add(row.settings)
        self._distinct = {row.settings for row in rows}
        self.any = len(self._distinct) > 1
        self._defaults: dict[tuple[str, str], dict[str, str]] = {}
        self._orders: dict[tuple[str, str, str], object] = {}

    @cached_property
    def _shared(self) -> set[str]:
        return _shared_lines(self._distinct)

    def among(self, rows: Sequence[RunRow]) -> Self:
        """Return the differences among other rows, keeping the work done if they are the same."""
        other = type(self)(rows)
        return self if other._namesakes == self._namesakes else other

    def of(self, row: RunRow) -> dict[str, str]:
        """A run's settings that differ: first from runs of its name, then from any other.

        Of the latter, only those that are not at their defaults are given.
        """
        namesakes = row.name, row.kind
        if namesakes not in self._defaults:
            self._defaults[namesakes] = _varied_defaults(self._namesakes[namesakes])
        own = (line.split("\t") for line in _lines(row.settings) if line not in self._shared)
        return self._defaults[namesakes] | _in_order({key: value for key, value, _ in own})

    def order(self, row: RunRow) -> object:
        """The value by which a run's settings sort, or None if it has none."""
        key = row.name, row.kind, row.settings
        if key not in self._orders:
            settings = [(name, name_order(value)) for name, value in self.of(row).items()]
            self._orders[key] = settings or None
        return self._orders[key]


def _lines(settings: str) -> list[str]:
    return settings.split("\n") if settings else []


def _shared_lines(distinct: Collection[str]) -> set[str]:
    first = _lines(next(iter(distinct), ""))
    return set(first).intersection(*map(_lines, distinct))


def _varied_defaults(distinct: Collection[str]) -> dict[str, str]:
    """The default of each setting on which these runs disagree."""
    varied = set(_lines("\n".join(filter(None, distinct)))) - _shared_lines(distinct)
    return _in_order({key: default for key, _, default in (x.split("\t") for x in sorted(varied))})


def _in_order(settings: dict[str, str]) -> dict[str, str]:
    def place(key: str) -> int:
        section = key.partition(".")[0]
        return SECTION_ORDER.index(section) if section in SECTION_ORDER else len(SECTION_ORDER)

    return {key: settings[key] for key in sorted(settings, key=place)}
