"""Words and numbers as all views write them."""

import time

from rich import box
from rich.table import Table
from rich.text import Text

MISSING = "–"

# Control codes would steer the terminal, so they show as the Unicode pictures that stand for them.
_VISIBLE = {
    **{code: 0x2400 + code for code in range(32) if chr(code) != "\n"},
    0x7F: 0x2421,
    **dict.fromkeys([*range(0x80, 0xA0), *range(0xD800, 0xE000)], 0xFFFD),
    **dict.fromkeys([*range(0x202A, 0x202F), *range(0x2066, 0x206A)], 0xFFFD),
    ord("\t"): ord(" "),
}

_STATUS = {
    "queued": ("○", "dim"),
    "running": ("●", "cyan"),
    "finished": ("✓", "green"),
    "stopped": ("■", "yellow"),
    "interrupted": ("!", "yellow"),
    "failed": ("✗", "red"),
    "diverged": ("∞", "red"),
}


def visible(text: str) -> str:
    return text.translate(_VISIBLE)


def plain(text: str, style: str = "") -> Text:
    """A user's text on one line. Neither markup nor escape codes in it take effect."""
    return Text(visible(text).replace("\n", " "), style)


def paragraph(text: str, style: str = "") -> Text:
    """As `plain`, but keeping its line breaks."""
    return Text(visible(text), style)


def status_text(status: str) -> Text:
    mark, style = _STATUS.get(status, ("?", ""))
    return plain(f"{mark} {status}", style)


def number(value: float | None, form: str = ".2f") -> str:
    return MISSING if value is None else format(value, form)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return MISSING
    if seconds < 9.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 2:
        return f"{round(seconds)} s"
    if minutes < 60:
        return f"{minutes}m {rest:02}s"
    return f"{minutes // 60}h {minutes % 60:02}m"


def size_on_disk(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:.3g} TB"


def moment(seconds: float) -> str:
    """A time in seconds since 1970, as the local date and time."""
    known = 0 < seconds < 2**35
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds)) if known else MISSING


def table(*headings: str, title: str | None = None) -> Table:
    """The style of all tables. A heading that starts with `>` is of a column of figures."""
    result = Table(
        title=title and plain(title, "bold"),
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
