"""A table that sorts and has a cursor. It draws only the rows in view, however many it has."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from operator import itemgetter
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
SORTED_STYLE = "bold cyan"
SORT_BINDINGS = [
    bind("o", "sort", "Sort by the next column", "o/O sort"),
    bind("O", "reverse", "Reverse the order"),
]


@dataclass(frozen=True)
class RowsColumn(Generic[Item]):
    title: str
    width: int
    cell: Callable[[Item], Text | str]
    right: bool = False
    key: Callable[[Item], Any] | None = None
    """The value to sort by, which is None where a row lacks it."""
    descending: bool = False
    """Whether sorting starts with the largest value."""


def room_left(width: int, columns: Sequence[RowsColumn[Any]]) -> int:
    """Return the width that is left for one more column."""
    return max(0, width - sum(column.width + GAP for column in columns))


class Order(Generic[Item]):
    """The column by which a table is sorted. Without one, its rows stay in the order given."""

    def __init__(self) -> None:
        self.column: RowsColumn[Item] | None = None
        self.descending = False

    def is_by(self, column: RowsColumn[Item]) -> bool:
        return self.column is not None and self.column.title == column.title

    def choose(self, column: RowsColumn[Item] | None) -> None:
        self.column, self.descending = column, bool(column and column.descending)

    def advance(self, columns: Sequence[RowsColumn[Item]]) -> None:
        """Choose the next column that sorts, and after the last one none."""
        sortable = [column for column in columns if column.key]
        place = next((n + 1 for n, column in enumerate(sortable) if self.is_by(column)), 0)
        self.choose([*sortable, None][place])

    def reverse(self) -> None:
        self.descending = not self.descending

    def sorted(self, items: Sequence[Item]) -> Sequence[Item]:
        """Sort the items. In either direction, equals keep their order and missing ones go last."""
        if not (self.column and self.column.key):
            return items[::-1] if self.descending else items
        keyed = list(zip(map(self.column.key, items), items, strict=True))
        known = [pair for pair in keyed if pair[0] is not None]
        known.sort(key=itemgetter(0), reverse=self.descending)
        return [item for _, item in known] + [item for value, item in keyed if value is None]

    @property
    def mark(self) -> str:
        return "↓" if self.descending else "↑"

    @property
    def words(self) -> Text:
        """The order in words, for where no column's heading can carry the mark."""
        if self.column:
            return plain(f" by {self.column.title}{self.mark}", SORTED_STYLE)
        return Text(" reversed" * self.descending, SORTED_STYLE)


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
        *SORT_BINDINGS,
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
        self._order: Order[Item] = Order()
        self._given: Sequence[Item] = []
        self.items: Sequence[Item] = []
        self.cursor = 0

    @property
    def current(self) -> Item | None:
        return self.items[self.cursor] if self.items else None

    def show(self, items: Sequence[Item]) -> None:
        self._given = items
        self.virtual_size = Size(0, len(items) + 1)
        self.redraw()

    def point_at(self, identity: object) -> None:
        if (place := self._place_of(identity, self.cursor)) != self.cursor:
            self.place_cursor(place)

    def _place_of(self, identity: object, otherwise: int) -> int:
        places = (n for n, item in enumerate(self.items) if self._identify(item) == identity)
        return next(places, max(0, min(otherwise, len(self.items) - 1)))

    def place_cursor(self, index: int) -> None:
        top, room = self.scroll_offset.y, max(1, self.size.height - 1)
        self.refresh_line(self.cursor + 1)
        self.cursor = max(0, min(index, len(self.items) - 1))
        self.refresh_line(self.cursor + 1)
        self.scroll_to(y=min(self.cursor, max(top, self.cursor - room + 1)), animate=False)

    def redraw(self) -> None:
        """Choose the columns and sort the rows anew. The cursor stays on its row."""
        place, before = self.cursor, self.current

        def hold(items: Sequence[Item]) -> None:
            self.items = items
            self.cursor = 0 if before is None else self._place_of(self._identify(before), place)

        hold(self._given)  # The columns, and so their keys, may depend on the rows and the cursor.
        if self.size.width:
            width = self.size.width - 2  # less the cursor's mark and the scroll bar
            self._columns = self._choose_columns(width)
            self._order.column = next(filter(self._order.is_by, self._columns), self._order.column)
        hold(self._order.sorted(self._given))
        if self.cursor != place:
            self.place_cursor(self.cursor)
        self.refresh()

    def render_line(self, y: int) -> Strip:
        index, style = y - 1 + self.scroll_offset.y, self.rich_style
        if y == 0:
            line = self._headings()
        elif index < len(self.items):
            line = Text.assemble(("▌" if index == self.cursor else " ", "cyan"))
            for column in self._columns:
                line.append_text(_fitted(column.cell(self.items[index]), column)).append(" " * GAP)
            if index == self.cursor:
                style = self.get_component_rich_style("rows--cursor")
        else:
            line = Text()
        strip = Strip(line.render(self.app.console))
        return strip.adjust_cell_length(self.size.width).apply_style(style)

    def _headings(self) -> Text:
        line, order = Text(" "), self._order
        for column in self._columns:
            title, style = _fitted(column.title, column).plain, "dim"
            end = line.cell_len + column.width + GAP
            if order.is_by(column):  # The mark may stand in the gap, so that it hides no letter.
                title, style = title.rstrip() + order.mark, SORTED_STYLE
            line.append(title, style).pad_right(end - line.cell_len)
        if order.words and not any(map(order.is_by, self._columns)):
            line.truncate(max(0, self.size.width - 1 - order.words.cell_len), pad=True)
            line.append_text(order.words)
        return line

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action not in ("sort", "reverse") or bool(self.items)

    def action_sort(self) -> None:
        self._order.advance(self._columns)
        self.redraw()

    def action_reverse(self) -> None:
        self._order.reverse()
        self.redraw()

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
        if place is None:
            return
        index = place.y - 1 + self.scroll_offset.y
        if place.y == 0:
            self._click_heading(place.x)
        elif index == self.cursor:
            self.post_message(self.Chosen())
        elif index < len(self.items):
            self.action_move(index - self.cursor)

    def _click_heading(self, x: int) -> None:
        ends = accumulate(column.width + GAP for column in self._columns)
        column = next((c for c, end in zip(self._columns, ends, strict=True) if x < end), None)
        if column and self._order.is_by(column):
            self.action_reverse()
        elif column and column.key:
            self._order.choose(column)
            self.redraw()


def _fitted(cell: Text | str, column: RowsColumn[Any]) -> Text:
    text = plain(cell) if isinstance(cell, str) else cell.copy()
    text.truncate(max(1, column.width), overflow="ellipsis")
    text.align("right" if column.right else "left", column.width)
    return text
