"""Questions asked over a screen. Escape always answers no."""

from collections.abc import Mapping
from os.path import commonprefix
from typing import Any, TypeVar

from rich.cells import cell_len
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.screen import ModalScreen, Screen

from hsx_tui.completion import completions
from hsx_tui.keys import bind
from hsx_tui.views.text import paragraph, plain
from hsx_tui.widgets.bars import Hints
from hsx_tui.widgets.drawing import Drawing
from hsx_tui.widgets.entry import Entry
from hsx_tui.widgets.rows import Rows, RowsColumn, room_left

Answer = TypeVar("Answer")


class Dialog(ModalScreen[Answer | None]):
    DEFAULT_CSS = """
    Dialog { align: center middle; }
    Dialog:ansi { background: transparent; }
    Dialog > Vertical {
        width: 76; max-width: 100%; height: auto; max-height: 100%; padding: 0 1;
        border: round $primary; background: $background;
    }
    Dialog #question { height: auto; }
    """
    BINDINGS = [
        bind("escape", "back", "Cancel", "esc cancel"),
        bind("ctrl+q", "app.quit", ""),
    ]

    def action_back(self) -> None:
        self.answer(None)

    def answer(self, answer: Answer | None) -> None:
        if self.is_active:  # A key that was typed twice must not close the screen below.
            self.dismiss(answer)


class _Confirm(Dialog[bool]):
    BINDINGS = [bind("n", "back", "Cancel"), bind("y", "yes", "Go ahead", "y yes")]

    def __init__(self, question: str) -> None:
        super().__init__()
        self._question = question

    def compose(self) -> ComposeResult:
        question = paragraph(self._question).append("\n\ny", "bold cyan").append(" yes   ")
        question.append("n", "bold cyan").append(" no")
        with Vertical():
            yield Drawing(lambda *_: question, id="question")
        yield Hints()

    def action_yes(self) -> None:
        self.answer(True)


async def confirm(asker: Screen[Any], question: str) -> bool:
    """Ask yes or no. If another dialog is open it answers no, so typed-ahead keys cannot agree."""
    dialog: Screen[bool | None] = _Confirm(question)
    return asker.is_active and bool(await asker.app.push_screen_wait(dialog))


class Ask(Dialog[str]):
    """Asks for a line of text. `names` maps each suggested answer to a remark."""

    AUTO_FOCUS = "Entry"
    DEFAULT_CSS = """
    Ask Entry { margin-top: 1; }
    Ask Rows { height: 11; }
    """
    BINDINGS = [
        bind("down", "offer(1)", "Next on offer", "↑↓ choose"),
        bind("up", "offer(-1)", "Previous on offer"),
        bind("tab", "complete", "Complete", "tab complete"),
    ]

    def __init__(
        self,
        question: str,
        value: str = "",
        names: Mapping[str, str] | None = None,
        *,
        paths: bool = False,
    ) -> None:
        super().__init__()
        self._question, self._names, self._paths = question, names or {}, paths
        self._entry = Entry(value)
        self._offers: Rows[str] = Rows(self._columns, str)
        self._offers.can_focus = False
        self._offers.display = bool(names or paths)

    def compose(self) -> ComposeResult:
        with Vertical():
            yield Drawing(lambda *_: paragraph(self._question, "bold"), id="question")
            yield self._entry
            yield self._offers
        yield Hints()

    def on_mount(self) -> None:
        self._list_offers()

    def on_input_changed(self) -> None:
        if self._entry.value != self._offers.current:
            self._list_offers()

    def _list_offers(self) -> None:
        """List the suggestions after the typed text, so that Enter takes that by default."""
        typed = self._entry.value
        start = "" if typed in self._names else typed
        found = completions(start, list(self._names), paths=self._paths)
        self._offers.show(found if typed in found else [typed, *found])
        self._offers.point_at(typed)

    def _columns(self, width: int) -> list[RowsColumn[str]]:
        longest = max(map(cell_len, self._offers.items), default=0)
        name: RowsColumn[str] = RowsColumn("", min(width, longest), plain)
        return [name, RowsColumn("", room_left(width, [name]), self._remark)]

    def _remark(self, offer: str) -> Text:
        return plain(self._names.get(offer, "" if offer else "type above, or choose below"), "dim")

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self._offers.display or action not in ("offer", "complete")

    def action_offer(self, step: int) -> None:
        self._offers.place_cursor(self._offers.cursor + step)
        self.on_rows_moved()

    def on_rows_moved(self) -> None:
        self._type(self._offers.current or "")

    def on_rows_chosen(self) -> None:
        self.on_input_submitted()

    def action_complete(self) -> None:
        found = completions(self._entry.value, list(self._names), paths=self._paths)
        self._type(commonprefix(found) or self._entry.value)  # noqa: RUF071 - by letter is meant
        self._list_offers()

    def _type(self, text: str) -> None:
        self._entry.value = text
        self._entry.cursor_position = len(text)

    def on_input_submitted(self) -> None:
        self.answer(self._entry.value.strip())
