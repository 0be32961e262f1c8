"""What a screen is for, and every key that works on it."""

from typing import Any

from rich.console import Group
from rich.table import Table
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.screen import Screen

from hsx_tui.dialogs.questions import Dialog
from hsx_tui.keys import bind, commands
from hsx_tui.widgets.bars import Hints
from hsx_tui.widgets.drawing import Page


class HelpScreen(Dialog[None]):
    DEFAULT_CSS = """
    HelpScreen > Vertical { width: 80; max-height: 100%; }
    HelpScreen Page { height: auto; max-height: 85vh; }
    """
    BINDINGS = [bind("escape,question_mark,f1,q", "back", "Close", "esc close")]

    def __init__(self, about: Screen[Any]) -> None:
        super().__init__()
        keys = Table.grid(padding=(0, 2))
        keys.add_column(justify="right", style="bold cyan", no_wrap=True)
        for command in commands(about):
            keys.add_row(Text(" ".join(command.keys)), Text(command.help))
        nodes = (about.focused or about).ancestors_with_self
        explanation = next((node.HELP for node in nodes if node.HELP), "")
        self._content = Group(Text(explanation), "", keys)

    def compose(self) -> ComposeResult:
        with Vertical():
            yield Page(lambda *_: self._content)
        yield Hints()
