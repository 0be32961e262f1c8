"""A study's figures and its forest plot, as columns of a table with a cursor."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from rich.text import Text

from engine.records.metrics import ACCURACY, Metric
from engine.records.score_text import (
    decimals,
)
from engine.results.study import columns_for
from engine.results.tables import Row
from hsx_tui.views.forest import Forest
from hsx_tui.views.tables import cell
from hsx_tui.widgets.rows import RowsColumn

Item = TypeVar("Item")
WIDTHS = {"seeds": 5, "val": 6, "test": 6, "delta": 6, "interval": 18}
REMARK_WIDTH, ROOM_FOR_REMARKS = 24, 64
SORT_KEYS = {"interval": "low"}


def figure_columns(
    keys: Iterable[str], row_of: Callable[[Item], Row], metrics: Sequence[Metric]
) -> list[RowsColumn[Item]]:
    """Adapt these columns of the study's table to items that each have a row of it."""
    sources = columns_for(metrics)
    more_decimals = max(map(decimals, [ACCURACY, *metrics])) - decimals(ACCURACY)
    is_loss = all(not metric.higher_is_better for metric in metrics)

    def of(key: str) -> RowsColumn[Item]:
        source = sources[key]
        return RowsColumn(
            source.heading,
            WIDTHS[key] + more_decimals * {"delta": 1, "interval": 2}.get(key, 0),
            lambda item: cell(source, row_of(item)),
            right=True,
            key=lambda item: row_of(item)[SORT_KEYS.get(key, key)],
            descending=key == "seeds" or not is_loss,
        )

    return list(map(of, keys))


def forest_column(
    forest: Forest,
    room: int,
    width: int,
    row_of: Callable[[Item], Row],
    remark: Callable[[Item], Text],
) -> tuple[RowsColumn[Item], list[Text]]:
    """Make the last column of a table of this width, and the axis to draw beneath it.

    An item's remark stands in place of a bar that it lacks. With room, it also follows a bar.
    """
    beside = REMARK_WIDTH * (room >= ROOM_FOR_REMARKS)
    lines, axis = forest.lines(room - beside) if forest.rows else ([], [])
    bars = {row["variant"]: line for row, line in zip(forest.rows, lines, strict=True)}
    widest = max((line.cell_len for line in lines), default=0)

    def drawn(item: Item) -> Text:
        if (bar := bars.get(row_of(item)["variant"])) is None:
            return remark(item)
        return (
            Text.assemble(bar, " " * (widest + 2 - bar.cell_len), remark(item)) if beside else bar
        )

    column: RowsColumn[Item] = RowsColumn(
        f"from {forest.reference_name}, 95%" * bool(bars),
        room,
        drawn,
        key=lambda item: row_of(item)["delta"],
        descending=forest.sign > 0,
    )
    return column, [Text(" " * (width - room)) + line for line in axis if line]
