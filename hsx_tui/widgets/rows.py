"""A table with a cursor. It draws only the rows in view, so its length costs nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from rich.text import Text
from textual import events
from textual.geometry import Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from hsx_tui.keys import bind
from hsx_tui.views.text import plain

Item = TypeVar("Item")
GAP = 2


@dataclass(frozen=True)
class RowsColumn(Generic[Item]):
    title: str
    width: int
    cell: Callable[[Item], Text | str]
    right: bool = False


def room_left(width: int, columns: Sequence[RowsColumn[Any]]) -> int:
    """Return the width that is left for one more column."""
    return max(0, width - sum(column.width + GAP for column in columns))


class Rows(ScrollView, Generic[Item], can_focus=True, inherit_bindings=False):
    ALLOW_MAXIMIZE = False
    COMPONENT_CLASSES = {"rows--cursor"}
    DEFAULT_CSS = """
    Rows { height: 1fr; overflow: hidden auto; scrollbar-size-vertical: 1; }
    Rows > .rows--cursor { background: $row-cursor; text-style: bold; }
    """
    BINDINGS = [
        bind("down,j", "move(1)", "Next row"),
        bind("up,k", "move(-1)", "Previous row"),
        bind("pagedown", "turn(1)", ""),
        bind("pageup", "turn(-1)", ""),
        bind("home", "move(-1_000_000_000)", ""),
        bind("end", "move(1_000_000_000)", ""),
    ]

    class Moved(Message):
        """The user put the cursor on another row."""

    class Chosen(Message):
        """The user clicked on the row under the cursor."""

    def __init__(
        self,
        columns: Callable[[int], list[RowsColumn[Item]]],
        identify: Callable[[Item], object],
    ) -> None:
        """Make a table whose `columns` depend on its width. The cursor follows `identify`."""
        super().__init__()
        self._choose_columns, self._identify = columns, identify
        self._columns: list[RowsColumn[Item]] = []
        self.items: Sequence[Item] = []
        self.cursor = 0

    @property
    def current(self) -> Item | None:
        return self.items[self.cursor] if self.items else None

    def show(self, items: Sequence[Item]) -> None:
        before, self.items = self.current, items
        self.virtual_size = Size(0, len(items) + 1)
        self.cursor = max(0, min(self.cursor, len(items) - 1))
        if before is not None:
            self.point_at(self._identify(before))
        self.redraw()

    def point_at(self, identity: object) -> None:
        if self.current is not None and self._identify(self.current) != identity:
            places = (n for n, item in enumerate(self.items) if self._identify(item) == identity)
            self.place_cursor(next(places, self.cursor))

    def place_cursor(self, index: int) -> None:
        top, room = self.scroll_offset.y, max(1, self.size.height - 1)
        self.refresh_line(self.cursor + 1)
        self.cursor = max(0, min(index, len(self.items) - 1))
        self.refresh_line(self.cursor + 1)
        self.scroll_to(y=min(self.cursor, max(top, self.cursor - room + 1)), animate=False)

    def redraw(self) -> None:
        if self.size.width:
            width = self.size.width - 2  # less the cursor's mark and the scroll bar
            self._columns = self._choose_columns(width)
            self.refresh()

    def render_line(self, y: int) -> Strip:
        index, style = y - 1 + self.scroll_offset.y, self.rich_style
        if y == 0:
            line = self._line(" ", [plain(column.title, "dim") for column in self._columns])
        elif index < len(self.items):
            cells = [column.cell(self.items[index]) for column in self._columns]
            line = self._line("▌" if index == self.cursor else " ", cells)
            if index == self.cursor:
                style = self.get_component_rich_style("rows--cursor")
        else:
            line = Text()
        strip = Strip(line.render(self.app.console))
        return strip.adjust_cell_length(self.size.width).apply_style(style)

    def _line(self, mark: str, cells: Sequence[Text | str]) -> Text:
        line = Text.assemble((mark, "cyan"), end="")
        for column, cell in zip(self._columns, cells, strict=True):
            text = plain(cell) if isinstance(cell, str) else cell.copy()
            text.truncate(max(1, column.width), overflow="ellipsis")
            text.align("right" if column.right else "left", column.width)
            line.append_text(text).append(" " * GAP)
        return line

    def action_move(self, step: int) -> None:
        self.place_cursor(self.cursor + step)
        self.post_message(self.Moved())

    def action_turn(self, pages: int) -> None:
        self.action_move(pages * (self.size.height - 1))

    def on_resize(self) -> None:
        self.redraw()
        self.place_cursor(self.cursor)

    def on_click(self, event: events.Click) -> None:
        place = event.get_content_offset(self)
        if place is None or place.y == 0:
            return
        index = place.y - 1 + self.scroll_offset.y
        if index == self.cursor:
            self.post_message(self.Chosen())
        elif index < len(self.items):
            self.action_move(index - self.cursor)
