"""The phases of a set of label files: their names, their order and their spellings."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean

from engine.base import limits
from engine.base.errors import BadInput, suggest
from engine.data.labels.annotation import Annotation
from engine.data.labels.names import plain, tidy
from engine.data.labels.table import TextTable, read_text

MAPPING = "mapping.txt"


def read_mapping(*folders: Path) -> dict[str, str]:
    """Return phase names by id from the first `mapping.txt` in `folders`, if there is one."""
    path = next((folder / MAPPING for folder in folders if (folder / MAPPING).is_file()), None)
    if path is None:
        return {}
    table = TextTable(path, read_text(path))
    names: dict[str, str] = {}
    for line, (number, *name) in table.rows:
        if number.isdigit() and any(name) and number not in names:
            names[number] = " ".join(name).strip()
        elif names or line == table.rows[-1][0]:
            raise table.error(line, "needs an id of its own and a name, such as '3 cut_tomato'")
    return names


def refuse_unmapped(path: Path, phases: Iterable[str], mapping: dict[str, str]) -> None:
    for phase in map(plain, phases):
        if mapping and re.fullmatch(r"-?\d+", phase) and phase not in (*mapping, *mapping.values()):
            raise BadInput(
                f"{path}: {MAPPING} has no id {phase}; add it, or count both from the same number"
            )


class Vocabulary:
    """A vocabulary gives each phase an index, whichever way a file spells it."""

    def __init__(self, names: Iterable[str], mapping: dict[str, str]) -> None:
        self.names: list[str] = []
        self._mapping = mapping
        self._indices: dict[str, int] = {}
        for spelling in names:
            name = self._name(spelling)
            if plain(name) not in self._indices:
                self._indices[plain(name)] = len(self.names)
                self.names.append(tidy(name))
        if len(self.names) > limits.PHASES:
            raise BadInput(
                f"the labels name {len(self.names):,} phases, such as '{self.names[-1][:40]}', "
                f"and the limit is {limits.PHASES:,}; check that the files hold phase labels"
            )

    def __contains__(self, spelling: str) -> bool:
        return plain(self._name(spelling)) in self._indices

    def index(self, spelling: str) -> int:
        if spelling not in self:
            raise BadInput(f"no phase is called '{spelling}'; {suggest(spelling, self.names)}")
        return self._indices[plain(self._name(spelling))]

    def background(self, given: str | None) -> int | None:
        """Return the index of the phase `given`, or by default of one called `background`."""
        if given is None:
            return self._indices.get("background")
        return self.index(given) if given else None

    def _name(self, spelling: str) -> str:
        return self._mapping.get(plain(spelling), spelling)


def phases_in_order(annotations: Sequence[Annotation], mapping: dict[str, str]) -> list[str]:
    """Return the mapping's phases, then the others in their usual order and spelling."""
    places = defaultdict(list)
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for annotation in annotations:
        refuse_unmapped(annotation.path, (span.phase for span in annotation.spans), mapping)
        for rank, span in enumerate(sorted(annotation.named)):
            places[plain(span.phase)].append(rank / len(annotation.spans))
            spellings[plain(span.phase)][span.phase] += 1
    if all(name.isdecimal() for name in places):
        ordered = sorted(places, key=lambda name: (len(name), name))
    else:
        ordered = sorted(places, key=lambda name: fmean(places[name]))
    ignoring = [annotation.choices for annotation in annotations[:1]]
    mapped = [name for name in mapping.values() if not any(x.ignores(name) for x in ignoring)]
    return [*mapped, *(spellings[name].most_common(1)[0][0] for name in ordered)]
