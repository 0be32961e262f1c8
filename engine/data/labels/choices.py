"""What the user chose of label files that say more than one thing about a frame."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from engine.base.errors import BadInput, suggest
from engine.data.labels.names import plain
from engine.spec.video import Phases

Track = Literal["tier", "subject", "column"]
"""A file may hold several sets of labels for one video, side by side in one of these ways."""
TRACKS: tuple[Track, ...] = ("tier", "subject", "column")
Offers = Mapping[str, Iterable[str]]
"""These are the names that a file has for each kind of track, and under `phase` its phases."""


@dataclass(frozen=True)
class LabelChoices:
    tier: Sequence[str] = ()
    subject: Sequence[str] = ()
    column: str | None = None
    ignore: Sequence[str] = ()
    priority: Sequence[str] = ()
    prefix: str = "phases."
    """Messages put this before a setting's name."""
    mapping: Mapping[str, str] = field(default_factory=dict)
    """These are the names of numbered phases, so that a choice may give either."""

    @classmethod
    def of(cls, phases: Phases) -> LabelChoices:
        return cls(phases.tier, phases.subject, phases.column, phases.ignore, phases.priority)

    def chosen(self, setting: str) -> Sequence[str]:
        if setting == "column":
            return [self.column] if self.column else []
        return getattr(self, setting)

    def among(self, track: Track, names: Iterable[str]) -> list[str]:
        """Return those of `names` that are chosen."""
        chosen = set(map(plain, self.chosen(track)))
        return [name for name in names if plain(name) in chosen]

    def name_of(self, phase: str) -> str:
        return self.mapping.get(plain(phase), phase)

    def ignores(self, phase: str) -> bool:
        return self._key(phase) in map(self._key, self.ignore)

    def rank(self, phase: str) -> int:
        """Return a phase's place in the order of priority. All that it leaves out come last."""
        order = list(map(self._key, self.priority))
        return order.index(self._key(phase)) if self._key(phase) in order else len(order)

    def refuse_unknown(self, offers: Sequence[Offers]) -> None:
        """Refuse a chosen name that none of the files has."""
        for setting in (*TRACKS, "ignore", "priority"):
            kind = setting if setting in TRACKS else "phase"
            names = [name for offered in offers for name in offered.get(kind, ())]
            if kind == "phase":
                names = [*self.mapping.values(), *map(self.name_of, names)]
            known = set(map(plain, names))
            for name in self.chosen(setting):
                if plain(self.name_of(name) if kind == "phase" else name) not in known:
                    advice = suggest(name, names) if names else "leave the setting out"
                    raise BadInput(
                        f"{self.prefix}{setting}: no label file has a {kind} '{name}'; {advice}"
                    )

    def _key(self, phase: str) -> str:
        return plain(self.name_of(phase))


NO_CHOICES = LabelChoices()


def quoted(names: Iterable[str], most: int = 20) -> str:
    shown = [f"'{name[:60]}'" for name in names]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if shown[most:] else "")
