"""Tables and notes as values. The terminal, HTML, CSV, Markdown and LaTeX each render them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from engine.base.text import MISSING, one_line

Row = dict[str, Any]
"""A row's values by key. Under `style` it may hold `bold` or `dim`."""


@dataclass(frozen=True)
class Cell:
    """A cell as Markdown and LaTeX print it. A row may hold one in place of a value."""

    text: str
    bold: bool = False
    spread: str = ""
    """A standard deviation, which follows the text and is never bold."""
    marks: str = ""
    """Signs that the table's notes explain."""

    def __str__(self) -> str:
        return self.written(str, "{}")

    def written(self, escape: Callable[[str], str], bold: str) -> str:
        """`bold` is the format that puts text in bold."""
        text = (bold if self.bold else "{}").format(escape(self.text))
        return text + escape(f" ± {self.spread}" * bool(self.spread))


@dataclass(frozen=True)
class Column:
    key: str
    heading: str
    format: Callable[[Any], str] | None = None
    """How a figure is written. A column without a format holds words."""
    show: Callable[[Row], str] | None = None
    """Writes a cell that depends on more of the row than its own value."""
    is_detail: bool = False
    """Whether a page that lacks the room may set it apart from the main columns."""

    @property
    def is_figures(self) -> bool:
        return bool(self.format or self.show)

    def text(self, row: Row) -> str:
        if self.show:
            return self.show(row)
        value = row.get(self.key)
        return MISSING * self.is_figures if value is None else (self.format or str)(value)

    def cell(self, row: Row) -> Cell:
        value = row.get(self.key)
        if isinstance(value, Cell):
            return replace(value, text=one_line(value.text))
        return Cell("" if value is None else one_line(self.text(row)))


@dataclass(frozen=True)
class Table:
    columns: Sequence[Column]
    rows: Sequence[Row]
    title: str = ""
    notes: Sequence[str] = ()
    """Paragraphs that Markdown and LaTeX print below it."""

    def without(self, keys: Iterable[str]) -> "Table":
        unwanted = set(keys)
        return replace(self, columns=[each for each in self.columns if each.key not in unwanted])


@dataclass(frozen=True)
class Note:
    text: str
    kind: Literal["", "lead", "note", "warning", "trouble", "code"] = ""


def note_of(lines: Iterable[str], kind: Any) -> Note | None:
    """One note of these lines, or None if there are none."""
    text = "\n".join(lines)
    return Note(text, kind) if text else None
