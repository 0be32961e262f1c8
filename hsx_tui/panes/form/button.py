"""A line of the form that does something on Enter or a click."""

from collections.abc import Callable

from rich.text import Text

from hsx_tui.keys import bind
from hsx_tui.widgets.drawing import Drawing


class Button(Drawing, can_focus=True):
    DEFAULT_CSS = "Button { height: 1; }"
    BINDINGS = [bind("enter,space", "press", "Choose", "enter choose")]

    def __init__(self, label: Callable[[], Text], pressed: Callable[[], object]) -> None:
        super().__init__(self._line, clicked=lambda *_: pressed())
        self._label, self._pressed = label, pressed

    def _line(self, width: int, height: int) -> Text:
        label = self._label()
        label.stylize("reverse" * self.has_focus, len(label) - len(label.plain.lstrip()))
        label.no_wrap, label.overflow = True, "ellipsis"
        return label

    def watch_has_focus(self, has_focus: bool) -> None:
        self.redraw()

    def action_press(self) -> None:
        self._pressed()
