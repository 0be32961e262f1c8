"""Formatting of words and numbers for all messages, tables and views."""

import time
from collections.abc import Sequence

MISSING = "–"

# Control codes would steer the terminal, so they show as the Unicode pictures that stand for them.
_VISIBLE = {
    **{code: 0x2400 + code for code in range(32) if chr(code) != "\n"},
    0x7F: 0x2421,
    **dict.fromkeys([*range(0x80, 0xA0), *range(0xD800, 0xE000)], 0xFFFD),
    **dict.fromkeys([*range(0x202A, 0x202F), *range(0x2066, 0x206A)], 0xFFFD),
    ord("\t"): ord(" "),
}


def visible(text: str) -> str:
    return text.translate(_VISIBLE)


def one_line(text: str) -> str:
    """Make control codes visible, and put the text on one line."""
    return visible(text).replace("\n", " ")


def number(value: float | None, form: str = ".2f") -> str:
    return MISSING if value is None else format(value, form)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def points(amount: float) -> str:
    return f"{amount:g} point{'' if amount == 1 else 's'}"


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
    """Format a Unix timestamp as the local date and time."""
    known = 0 < seconds < 2**35
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds)) if known else MISSING


def compact(count: float) -> str:
    for size, unit in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if count >= 0.9995 * size:
            return f"{count / size:.3g}{unit}"
    return f"{count:.0f}"


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
