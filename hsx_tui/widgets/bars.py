"""The lines at the top and bottom of every screen."""

from collections.abc import Callable, Sequence
from functools import partial

from rich.text import Text

from hsx_tui.keys import Command, commands
from hsx_tui.widgets.drawing import Drawing

PINNED = ("launch", "sort", "stop", "resume", "back", "app.quit")
"""Actions whose hints stay at the right end, however little room there is."""


def spread(left: Text, right: Text, width: int) -> Text:
    """Make one line with a part at each end. The left one is cut if they meet."""
    left = left.copy()
    left.truncate(max(1, width - right.cell_len - 2), overflow="ellipsis", pad=True)
    return Text.assemble(left, "  ", right, no_wrap=True, overflow="crop")


class TitleBar(Drawing):
    DEFAULT_CSS = "TitleBar { height: 1; background: $panel; padding-right: 1; }"

    def __init__(self, parts: Callable[[int], tuple[Text, Text]]) -> None:
        """Make the bar. `parts` gives its left and right ends for a width."""
        super().__init__(self._line)
        self._parts = parts

    def _line(self, width: int, height: int) -> Text:
        left, right = self._parts(width)
        return spread(Text.assemble((" hsx ", "bold cyan reverse"), " ", left), right, width)


class Buttons(Drawing):
    """A line of words, each of which can be clicked."""

    DEFAULT_CSS = "Buttons { height: 1; }"

    def __init__(self) -> None:
        super().__init__(self._line, clicked=self._click)
        self._targets: list[tuple[range, Callable[[], object]]] = []

    def buttons(self, width: int) -> list[tuple[Text, Callable[[], object]]]:
        raise NotImplementedError

    def _line(self, width: int, height: int) -> Text:
        line, self._targets = Text(no_wrap=True, overflow="crop"), []
        for label, press in self.buttons(width):
            self._targets.append((range(line.cell_len, line.cell_len + label.cell_len), press))
            line.append_text(label)
        return line

    def _click(self, x: int, y: int) -> None:
        for columns, press in self._targets:
            if x in columns:
                self.app.call_later(press)


class Tabs(Buttons):
    def __init__(
        self, titles: Sequence[str], choose: Callable[[int], object], *, numbered: bool
    ) -> None:
        super().__init__()
        self.titles, self.current = titles, 0
        self._choose, self._numbered = choose, numbered
        self.gap = 1 if numbered and len(titles) > 7 else 2  # So that eight fit 80 columns.

    def buttons(self, width: int) -> list[tuple[Text, Callable[[], object]]]:
        return [
            (self._label(index), partial(self._choose, index)) for index in range(len(self.titles))
        ]

    def _label(self, index: int) -> Text:
        number = f"{index + 1} " if self._numbered else ""
        style = "bold cyan underline" if index == self.current else ""
        return Text.assemble(" ", (number, "dim"), (self.titles[index], style), " " * self.gap)


class Hints(Buttons):
    """The bottom line: as many of the active keys as fit, and always the key for help."""

    DEFAULT_CSS = "Hints { dock: bottom; background: $panel; }"

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self.redraw())

    def buttons(self, width: int) -> list[tuple[Text, Callable[[], object]]]:
        available = commands(self.screen)
        pinned = [each for each in available if each.action in PINNED and each.hint]
        pinned.sort(key=lambda each: PINNED.index(each.action))
        last = [(_label(each.hint), each) for each in pinned]
        last += [(_label(_help_hint(each)), each) for each in available if each.action == "help"]
        room = width - sum(label.cell_len for label, _ in last)
        shown = []
        for command in available:
            if command.hint and command not in pinned:
                label = _label(command.hint)
                if label.cell_len > room:
                    break
                shown.append((label, command))
                room -= label.cell_len
        left, right = ([(label, each.run) for label, each in part] for part in (shown, last))
        return [*left, (Text(" " * room), lambda: None), *right]


def _help_hint(command: Command) -> str:
    """Name the help key. It is F1 in a text field, where `?` would be typed."""
    return "? help" if "?" in command.keys else "F1 help"


def _label(hint: str) -> Text:
    keys, _, words = hint.partition(" ")
    return Text.assemble(" ", (keys, "bold cyan"), f" {words} ")
