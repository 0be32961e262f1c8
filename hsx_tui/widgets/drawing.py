"""Widgets that show a Rich renderable, drawn once for each change and size."""

from collections.abc import Callable

from rich.console import RenderableType
from textual import events
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from hsx_tui.keys import bind

Draw = Callable[[int, int], RenderableType]
"""A function that draws a renderable for the available width and height."""


class Drawing(ScrollView, can_focus=False, inherit_bindings=False):
    """A widget that caches a renderable's lines, and repaints only those that change."""

    ALLOW_MAXIMIZE = False
    DEFAULT_CSS = """
    Drawing { width: 1fr; height: 1fr; overflow: hidden hidden; scrollbar-size-vertical: 1; }
    """

    def __init__(
        self,
        draw: Draw,
        *,
        id: str | None = None,
        clicked: Callable[[int, int], object] | None = None,
    ) -> None:
        super().__init__(id=id)
        self._draw, self._clicked = draw, clicked
        self._lines: list[Strip] = []

    def redraw(self) -> None:
        may_scroll = self.styles.overflow_y != "hidden"
        width = self.size.width - self.styles.scrollbar_size_vertical * may_scroll
        if width <= 0:
            return
        console = self.app.console
        options = self.app.console_options.update(width=width, height=None, highlight=False)
        drawn = console.render_lines(self._draw(width, self.size.height), options, pad=False)
        before, self._lines = self._lines, [Strip(line) for line in drawn]
        self.virtual_size = Size(width, len(drawn))
        if len(before) != len(drawn):
            self.refresh()
            return
        for number, (old, new) in enumerate(zip(before, self._lines, strict=True)):
            if old != new:
                self.refresh_line(number)

    def render_line(self, y: int) -> Strip:
        number = y + self.scroll_offset.y
        line = self._lines[number] if number < len(self._lines) else Strip([])
        return line.adjust_cell_length(self.size.width).apply_style(self.rich_style)

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return max(1, len(self._lines))  # Without a line it would never be given a width.

    def on_resize(self) -> None:
        self.redraw()

    def on_click(self, event: events.Click) -> None:
        place = event.get_content_offset(self)
        if self._clicked and place is not None:
            self._clicked(place.x, place.y + self.scroll_offset.y)


class Page(Drawing, can_focus=True):
    """A drawing that scrolls when it is taller than its widget."""

    DEFAULT_CSS = "Page { overflow: hidden auto; }"
    BINDINGS = [
        bind("down,j", "scroll_down", "Scroll down", "↑↓ scroll"),
        bind("up,k", "scroll_up", "Scroll up"),
        bind("pagedown", "page_down", ""),
        bind("pageup", "page_up", ""),
        bind("home", "scroll_home", ""),
        bind("end", "scroll_end", ""),
    ]
