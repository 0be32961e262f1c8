"""The columns of the tables by class: confusions, scores, and classes won or lost."""

from collections.abc import Sequence
from operator import itemgetter

from rich.cells import cell_len
from rich.text import Text

from engine.base.text import number
from engine.results.class_changes import spread_text
from engine.results.tables import Row
from hsx_tui.views.listing import name_order
from hsx_tui.views.meters import progress_bar
from hsx_tui.widgets.rows import GAP, RowsColumn, room_left

Columns = list[RowsColumn[Row]]
BAR = 12
_OUTCOMES = {"won": Text("▲ won", "green"), "lost": Text("▼ lost", "red"), "": Text()}


def confusion_columns(classes: Sequence[str], width: int) -> Columns:
    figures = [_figure("count", "count", ","), _figure("share", "% of true", ".1f"), _bar("share")]
    room = (room_left(width, figures) - GAP) // 2
    names = [_name("class", "true", classes, room), _name("taken_for", "predicted", classes, room)]
    return names + figures


def score_columns(classes: Sequence[str], width: int) -> Columns:
    figures = [_figure("count", "count", ",", descending=False)]
    for key, title in (("precision", "precision"), ("recall", "recall"), ("f1", "F1")):
        figures.append(_figure(key, title, ".1f", descending=False))
    figures.append(_bar("f1"))
    return [_name("class", "class", classes, room_left(width, figures)), *figures]


def change_columns(classes: Sequence[str], width: int) -> Columns:
    figures: Columns = [
        _figure("count", "count", ",", descending=False),
        *[_figure("reference", "reference recall", ".1f", descending=False)] * (width >= 100),
        _figure("change", "Δ recall", "+.1f"),
        RowsColumn("over seeds", 16, spread_text, right=True),
        RowsColumn("", 6, lambda row: _OUTCOMES[row["outcome"]]),
        _figure("f1_change", "Δ F1", "+.1f"),
    ]
    return [_name("class", "class", classes, room_left(width, figures)), *figures]


def _name(key: str, title: str, classes: Sequence[str], room: int) -> RowsColumn[Row]:
    width = min(room, max(map(cell_len, [title, *classes])))
    return RowsColumn(title, width, itemgetter(key), key=lambda row: name_order(row[key]))


def _figure(key: str, title: str, form: str, *, descending: bool = True) -> RowsColumn[Row]:
    width = max(len(title), 9 if form == "," else 6)
    return RowsColumn(
        title, width, lambda row: number(row[key], form), True, itemgetter(key), descending
    )


def _bar(key: str) -> RowsColumn[Row]:
    return RowsColumn("", BAR, lambda row: progress_bar((row[key] or 0) / 100, BAR))
