"""The list of runs."""

import re
from collections.abc import Iterator
from functools import cache

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from engine.base.text import counted, duration, moment, one_line
from engine.store.index import LIVE, RunRow
from hsx_tui.views.text import status_text

LONGEST_NAME = 32
STATUS_ORDER = (
    "running",
    "queued",
    "failed",
    "diverged",
    "interrupted",
    "stopped",
    "finished",
    "too slow",
)
NUMBER = re.compile(r"(\d+(?:\.\d+)?(?:e-\d+)?)")


def status_order(status: str) -> int:
    return STATUS_ORDER.index(status) if status in STATUS_ORDER else 0


@cache
def name_order(name: str) -> tuple[str | float, ...]:
    """Sort names in any case, and the numbers in them by value: `stage2` before `stage10`."""
    parts = NUMBER.split(name.casefold())
    return tuple(float(part) if place % 2 else part for place, part in enumerate(parts))


def lost_count(failed: int, diverged: int) -> str:
    """Write a count such as `2 trials failed, 1 diverged`, or nothing if none did."""
    if failed and diverged:
        return f"{counted(failed, 'trial')} failed, {diverged:,} diverged"
    if failed or diverged:
        return f"{counted(failed or diverged, 'trial')} {'failed' if failed else 'diverged'}"
    return ""


def after_lost_count(row: RunRow, state: Text) -> Text:
    """Put the count of lost trials before `state`, where a narrow screen does not cut it off."""
    lost = lost_count(len(row.failed_trials), len(row.diverged_trials))
    return Text(" · ").join(part for part in (Text(lost, "red"), state) if part)


def state_of(row: RunRow) -> str:
    """Describe a live run's progress, or another run's result or the cause of its failure."""
    if row.status not in LIVE:
        return row.headline
    if row.status == "queued" or not row.fraction:
        return row.activity
    left = "" if row.seconds_left is None else f", {duration(row.seconds_left)} left"
    return f"{row.fraction:.0%}{left}" + (f" · {row.headline}" if row.headline else "")


def listing_lines(rows: list[RunRow], width: int | None) -> Iterator[Text]:
    """Yield a line for each run, cut to `width`. Rich's tables take seconds over 10,000 rows."""
    cells: list[tuple[str, ...]] = [("ID", "NAME", "KIND", "STATUS", "STARTED", "RESULT")]
    for row in rows:
        name = " ".join([row.name, *(f"#{tag}" for tag in row.tags.split())])
        state = after_lost_count(row, Text(state_of(row))).plain
        texts = (row.id, name, row.kind, row.status, moment(row.created), state)
        cells.append(tuple(one_line(text) for text in texts))
    ids, names, kinds, statuses = (max(cell_len(line[n]) for line in cells) for n in range(4))
    names = min(names, LONGEST_NAME) if width else names
    narrow = width is not None and width < 110
    for number, (run_id, name, kind, status, started, state) in enumerate(cells):
        name = name if cell_len(name) <= names else set_cell_size(name, names - 1) + "…"
        before = f"{set_cell_size(run_id, ids)}  {set_cell_size(name, names)}  {kind:{kinds}}  "
        marked = status_text(status) if number else Text(status)
        after = " " * (statuses + 4 - len(marked)) + ("" if narrow else f"{started:18}") + state
        line = Text.assemble(before, marked, after.rstrip(), style="" if number else "bold")
        if width:
            line.truncate(width, overflow="ellipsis")
        yield line
