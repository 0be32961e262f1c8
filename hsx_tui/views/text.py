"""Text for the terminal, in which a user's words never become markup."""

from collections.abc import Mapping

from rich import box
from rich.table import Column, Table
from rich.text import Text

from engine.base.text import one_line, visible

_STATUS = {
    "queued": ("○", "dim"),
    "running": ("●", "cyan"),
    "finished": ("✓", "green"),
    "stopped": ("■", "yellow"),
    "interrupted": ("!", "yellow"),
    "failed": ("✗", "red"),
    "diverged": ("∞", "red"),
    "too slow": ("–", "dim"),
}


def plain(text: str, style: str = "") -> Text:
    """Put a user's text on one line. Neither markup nor escape codes in it take effect."""
    return Text(one_line(text), style)


def paragraph(text: str, style: str = "") -> Text:
    """Escape a user's text as `plain` does, but keep its line breaks."""
    return Text(visible(text), style)


def status_text(status: str) -> Text:
    mark, style = _STATUS.get(status, ("?", ""))
    return plain(f"{mark} {status}", style)


def table(*headings: str, title: str | None = None) -> Table:
    """Make a table in hsx's style. A heading that starts with `>` marks a column of figures."""
    result = Table(
        title=plain(title, "bold") if title else None,
        min_width=len(title or ""),
        title_justify="left",
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
        collapse_padding=True,
    )
    for heading in headings:
        figures = heading.startswith(">")
        result.add_column(
            plain(heading.removeprefix(">")),
            justify="right" if figures else "left",
            no_wrap=figures,
            overflow="fold",
        )
    return result


def facts_table(facts: Mapping[str, str]) -> Table:
    """Make a table of names beside their values, without headings."""
    view = Table.grid(Column(no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for name, fact in facts.items():
        view.add_row(plain(name, "dim"), paragraph(fact))
    return view
