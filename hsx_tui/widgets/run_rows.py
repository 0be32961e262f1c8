"""The columns and the details of a run in the list."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial

from rich.cells import cell_len
from rich.console import Group
from rich.text import Text

from engine.base.text import duration, moment, number
from engine.store.index import LIVE, RunRow
from hsx_tui.views.differing import DifferingSettings
from hsx_tui.views.listing import after_lost_count, name_order, state_of, status_order
from hsx_tui.views.meters import progress_bar
from hsx_tui.views.text import plain, status_text
from hsx_tui.widgets.rows import RowsColumn, room_left

ROWS_MEASURED = 200
LEAST_FOR_RESULT = 30
WIDTH_FOR_MORE = 96
LONGEST_VALUE = 24
SHORT_KEYS = {"data.source": "data", "model.name": "model"}
FOLDERS = re.compile(r'(?<![^,"])/[^,"(]*/')
"""The folders of each absolute path in a value."""
COLUMN_ORDER = (
    "name", "id", "status", "kind", "model and data", "started", "settings that differ",
    "best variant", "val %",
)  # fmt: skip


def run_columns(
    rows: Sequence[RunRow], marked: Collection[str], differing: DifferingSettings, width: int
) -> list[RowsColumn[RunRow]]:
    """Choose as many columns as leave room for the result, the most telling ones first."""

    def name(row: RunRow) -> Text:
        return Text.assemble(("◆ " * (row.id in marked), "yellow"), _name(row))

    sample = rows[:ROWS_MEASURED]
    names = _widest(_name(row).plain for row in sample)
    columns: list[RowsColumn[RunRow]] = [
        RowsColumn(
            "name", min(max(12, names + 2), width // 4), name, key=lambda x: name_order(x.name)
        ),
        RowsColumn(
            "status", 13, lambda x: status_text(x.status), key=lambda x: status_order(x.status)
        ),
    ]
    for more in _further_columns(sample, differing, width):
        if width >= WIDTH_FOR_MORE and room_left(width, [*columns, *more]) >= LEAST_FOR_RESULT:
            columns += more
    columns.sort(key=lambda column: COLUMN_ORDER.index(column.title))
    room = room_left(width, columns)
    return [*columns, RowsColumn("progress and result", room, _state, key=lambda x: x.fraction)]


def _further_columns(
    sample: Sequence[RunRow], differing: DifferingSettings, width: int
) -> Iterator[list[RowsColumn[RunRow]]]:
    if differing.any:
        cell = partial(_settings_line, differing)
        room = min(max(20, _widest(cell(row).plain for row in sample)), width * 2 // 7)
        yield [RowsColumn("settings that differ", room, cell, key=differing.order)]
    yield [
        RowsColumn(
            "best variant",
            min(max(12, _widest(row.best_variant for row in sample)), 24),
            lambda row: row.best_variant,
            key=lambda row: name_order(row.best_variant) if row.best_variant else None,
        ),
        RowsColumn(
            "val" if any(row.metric == "log_loss" for row in sample) else "val %",
            6,
            lambda row: number(row.best_val, ".4f" if row.metric == "log_loss" else ".2f"),
            right=True,
            key=lambda row: row.best_val,
            descending=True,
        ),
    ]
    yield [
        RowsColumn(
            "started",
            16,
            lambda row: plain(moment(row.created), "dim"),
            key=lambda row: row.created or None,
            descending=True,
        )
    ]
    yield [RowsColumn("kind", 6, lambda row: row.kind, key=lambda row: row.kind)]
    yield [
        RowsColumn(
            "model and data",
            min(max(14, _widest(map(_subject, sample))), 28),
            _subject,
            key=lambda row: (name_order(row.data), name_order(row.model)) if row.data else None,
        )
    ]
    yield [RowsColumn("id", 8, lambda row: plain(row.id, "dim"), key=lambda row: row.id)]


def _widest(texts: Iterable[str]) -> int:
    return max(map(cell_len, texts), default=0)


def run_details(row: RunRow, differing: DifferingSettings, *, wide: bool) -> Group:
    """Describe a run in four lines, or beside its preview in as many as it takes."""
    about = [row.id, row.kind, _subject(row), moment(row.created)]
    if row.ended:
        about.append(f"ended after {duration(row.ended - row.created)}")
    facts = plain(" · ".join(filter(None, about)), "dim")
    state = after_lost_count(row, plain(row.activity if row.status in LIVE else row.headline))
    name, best, note = _name(row, "bold"), Text(), plain(row.note, "italic")
    if row.best_variant:
        best = Text.assemble(("best on validation ", "dim"), plain(row.best_variant))
    if wide:
        settings = [_setting(*each) for each in differing.of(row).items()]
        title = [Text("\nSettings that differ", "bold")] * bool(settings)
        return Group(*filter(None, [name, state, best, facts, note]), *title, *settings)
    third = Text(" · ").join(filter(None, [best, _settings_line(differing, row)]))
    lines = [Text.assemble(name, "  ", state), facts, third, note]
    for line in lines:
        line.no_wrap, line.overflow = True, "ellipsis"
    return Group(*filter(None, lines))


def _setting(key: str, value: str) -> Text:
    return Text.assemble(plain(f"{key}=", "dim"), plain(value))


def _settings_line(differing: DifferingSettings, row: RunRow) -> Text:
    """Put a run's settings on one line, with files by their names and long values cut short."""
    parts = []
    for key, value in differing.of(row).items():
        text = FOLDERS.sub("", value).replace('"', "")
        text = text if len(text) <= LONGEST_VALUE else text[: LONGEST_VALUE - 1] + "…"
        parts.append(_setting(SHORT_KEYS.get(key, key), text))
    return Text(" ").join(parts)


def _name(row: RunRow, style: str = "") -> Text:
    tags = "".join(f" #{tag}" for tag in row.tags.split())
    return Text.assemble(plain(row.name, style), plain(tags, "magenta"))


def _subject(row: RunRow) -> str:
    return f"{row.model} on {row.data}" if row.data else ""


def _state(row: RunRow) -> Text:
    return after_lost_count(row, _progress_or_result(row))


def _progress_or_result(row: RunRow) -> Text:
    if row.status == "running" and row.fraction:
        return Text.assemble(progress_bar(row.fraction, 8), " ", plain(state_of(row)))
    if row.status in ("stopped", "interrupted"):
        return plain(" · ".join(filter(None, (f"at {row.fraction:.0%}", row.headline))))
    return plain(state_of(row), "red" if row.status == "failed" else "")
