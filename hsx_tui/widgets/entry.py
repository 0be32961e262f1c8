"""A one-line text field."""

from textual.widgets import Input

from hsx_tui.keys import bind
from hsx_tui.views.text import plain


class Entry(Input):
    DEFAULT_CSS = """
    Entry, Entry:focus, Entry:ansi {
        height: 1; width: 1fr; padding: 0; border: none; background: transparent;
    }
    Entry:focus { background: $panel; background-tint: transparent; }
    Entry > .input--placeholder { color: $foreground 65%; }
    Entry:ansi > .input--placeholder { color: ansi_default; text-style: dim; }
    """

    BINDINGS = [bind("enter", "submit", "Accept", "enter accept")]

    def __init__(self, value: str = "", placeholder: str = "") -> None:
        super().__init__(value, placeholder)
        self.cursor_blink = False

    def validate_value(self, value: str) -> str:
        return plain(value).plain
