"""The columns and the details of a run in the list."""

from collections.abc import Collection, Sequence

from rich.cells import cell_len
from rich.console import Group
from rich.text import Text

from engine.base.text import duration, moment
from engine.store.index import LIVE, RunRow
from hsx_tui.views.listing import after_lost_count, state_of
from hsx_tui.views.meters import progress_bar
from hsx_tui.views.text import plain, status_text
from hsx_tui.widgets.rows import RowsColumn, room_left

ROWS_MEASURED = 200


def run_columns(
    rows: Sequence[RunRow], marked: Collection[str], width: int
) -> list[RowsColumn[RunRow]]:
    def name(row: RunRow) -> Text:
        return Text.assemble(("◆ " * (row.id in marked), "yellow"), _name(row))

    sample = rows[:ROWS_MEASURED]
    names = max(
        (cell_len(row.name + row.tags) + 2 * len(row.tags.split()) for row in sample), default=0
    )
    subjects = max((cell_len(_subject(row)) for row in sample), default=0)
    columns: list[RowsColumn[RunRow]] = [
        RowsColumn("name", min(max(12, names + 2), width // 4), name),
        RowsColumn("status", 13, lambda row: status_text(row.status)),
    ]
    if width >= 96:
        columns.append(RowsColumn("kind", 6, lambda row: row.kind))
    if width >= 135:
        columns.insert(1, RowsColumn("id", 8, lambda row: plain(row.id, "dim")))
        columns.append(RowsColumn("model and data", min(max(14, subjects), 28), _subject))
    if width >= 115:
        columns.append(RowsColumn("started", 16, lambda row: plain(moment(row.created), "dim")))
    return [*columns, RowsColumn("progress and result", room_left(width, columns), _state)]


def run_details(row: RunRow) -> Group:
    about = [row.id, row.kind, _subject(row), moment(row.created)]
    if row.ended:
        about.append(f"ended after {duration(row.ended - row.created)}")
    state = row.activity if row.status in LIVE else row.headline
    lines = [
        Text.assemble(_name(row, "bold"), "  ", after_lost_count(row, plain(state))),
        plain(" · ".join(filter(None, about)), "dim"),
    ]
    for line in lines:
        line.no_wrap, line.overflow = True, "ellipsis"
    return Group(*lines, plain(row.note, "italic"))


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
