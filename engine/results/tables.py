"""Tables and notes as values. The terminal, HTML, CSV, Markdown and LaTeX each render them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from engine.base.text import MISSING

Row = dict[str, Any]
"""A row's values by key. Under `style` it may hold `bold` or `dim`."""


@dataclass(frozen=True)
class Column:
    key: str
    heading: str
    format: Callable[[Any], str] | None = None
    """How a figure is written. A column without a format holds words."""
    show: Callable[[Row], str] | None = None
    """Writes a cell that depends on more of the row than its own value."""

    @property
    def is_figures(self) -> bool:
        return bool(self.format or self.show)

    def text(self, row: Row) -> str:
        if self.show:
            return self.show(row)
        value = row.get(self.key)
        return MISSING * self.is_figures if value is None else (self.format or str)(value)


@dataclass(frozen=True)
class Table:
    columns: Sequence[Column]
    rows: Sequence[Row]
    title: str = ""

    def without(self, keys: Iterable[str]) -> "Table":
        return replace(self, columns=[each for each in self.columns if each.key not in set(keys)])


@dataclass(frozen=True)
class Note:
    text: str
    kind: Literal["", "lead", "note", "warning", "trouble", "code"] = ""


def note_of(lines: Iterable[str], kind: Any) -> Note | None:
    """One note of these lines, or None if there are none."""
    text = "\n".join(lines)
    return Note(text, kind) if text else None
