"""A study's figures and its forest plot, as columns of a table with a cursor."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from rich.text import Text

from engine.results.study import STUDY_COLUMNS
from engine.results.tables import Row
from hsx_tui.views.forest import Forest
from hsx_tui.views.tables import cell
from hsx_tui.widgets.rows import RowsColumn

Item = TypeVar("Item")
WIDTHS = {"seeds": 5, "val": 6, "test": 6, "delta": 6, "interval": 18}
SORT_KEYS = {"interval": "low"}


def figure_columns(keys: Iterable[str], row_of: Callable[[Item], Row]) -> list[RowsColumn[Item]]:
    """Adapt these columns of the study's table to items that each have a row of it."""

    def of(key: str) -> RowsColumn[Item]:
        source = STUDY_COLUMNS[key]
        return RowsColumn(
            source.heading,
            WIDTHS[key],
            lambda item: cell(source, row_of(item)),
            right=True,
            key=lambda item: row_of(item)[SORT_KEYS.get(key, key)],
            descending=True,
        )

    return list(map(of, keys))


def forest_column(
    forest: Forest,
    room: int,
    width: int,
    row_of: Callable[[Item], Row],
    instead: Callable[[Item], Text],
) -> tuple[RowsColumn[Item], list[Text]]:
    """Make the last column of a table of this width, and the axis to draw beneath it.

    An item that has no bar shows the text that `instead` gives.
    """
    lines, axis = forest.lines(room) if forest.rows else ([], [])
    bars = {row["variant"]: line for row, line in zip(forest.rows, lines, strict=True)}
    column: RowsColumn[Item] = RowsColumn(
        f"from {forest.reference_name}, 95%" * bool(bars),
        room,
        lambda item: bars.get(row_of(item)["variant"]) or instead(item),
        key=lambda item: row_of(item)["delta"],
        descending=True,
    )
    return column, [Text(" " * (width - room)) + line for line in axis if line]
