"""A row of choices, of which one or several are ticked."""

from collections.abc import Callable, Sequence

from rich.text import Text

from engine.spec.paths import short_name
from hsx_tui.dialogs.questions import Ask
from hsx_tui.keys import bind
from hsx_tui.tasks import task
from hsx_tui.views.flow import flow, flow_places
from hsx_tui.views.text import plain
from hsx_tui.widgets.drawing import Drawing

LONGEST_LABEL = 40
MARK_WIDTH = 2
"""The width of the mark, which is not highlighted: reversed, a tick would look unticked."""


def tick(label: Text, *, ticked: bool, several: bool = True) -> Text:
    mark = ("■" if ticked else "□") if several else ("●" if ticked else "○")
    chip = Text.assemble((f"{mark} ", "" if ticked else "dim"), label)
    chip.stylize_before("bold cyan" if ticked else "")
    return chip


class Chips(Drawing, can_focus=True):
    DEFAULT_CSS = "Chips { height: auto; }"
    BINDINGS = [
        bind("right", "move(1)", "Next choice", "←→ move"),
        bind("left", "move(-1)", "Previous choice"),
        bind("space,enter", "tick", "Tick the choice", "space tick"),
    ]

    def __init__(
        self,
        choices: Sequence[str],
        ticked: Sequence[str],
        changed: Callable[[list[str]], None],
        *,
        several: bool,
        other: str | None = None,
        names: Sequence[str] = (),
        paths: bool = False,
    ) -> None:
        """Make the chips. With `other`, a last one asks that question for a custom value.

        Its answer is completed from `names`, or as a path.
        """
        super().__init__(self._draw_chips, clicked=self._click)
        self._choices = list(dict.fromkeys([*choices, *ticked]))
        self._ticked, self._changed = list(ticked), changed
        self._several, self._other, self._paths = several, other, paths
        self._names = dict.fromkeys(names, "")
        self._cursor = self._choices.index(ticked[0]) if ticked else 0

    def _chips(self) -> list[Text]:
        chips = [
            tick(_label(choice), ticked=choice in self._ticked, several=self._several)
            for choice in self._choices
        ]
        if self._other:
            chips.append(Text("+ other…"))
        if self.has_focus:
            chips[self._cursor].stylize("reverse not dim", MARK_WIDTH)
        return chips

    def _draw_chips(self, width: int, height: int) -> Text:
        return flow(self._chips(), width)

    def watch_has_focus(self, has_focus: bool) -> None:
        self.redraw()

    def action_move(self, step: int) -> None:
        self._cursor = (self._cursor + step) % (len(self._choices) + bool(self._other))
        self.redraw()

    def action_tick(self) -> None:
        if self._cursor == len(self._choices):
            self._ask_for_other()
        else:
            self._toggle(self._choices[self._cursor])

    def _toggle(self, choice: str) -> None:
        others = [each for each in self._ticked if each != choice] if self._several else []
        self._ticked = others if self._several and choice in self._ticked else [*others, choice]
        self._changed(self._ticked)
        self.redraw()

    @task
    async def _ask_for_other(self) -> None:
        question = Ask(self._other or "", names=self._names, paths=self._paths)
        answer = await self.app.push_screen_wait(question)
        if answer and answer not in self._ticked:
            self._choices = list(dict.fromkeys([*self._choices, answer]))
            self._cursor = self._choices.index(answer)
            self._toggle(answer)

    def _click(self, x: int, y: int) -> None:
        chips = self._chips()
        for index, (line, column) in enumerate(flow_places(chips, self.size.width)):
            if line == y and column <= x < column + chips[index].cell_len:
                self._cursor = index
                self.action_tick()


def _label(choice: str) -> Text:
    """Shorten a long path to its file name."""
    return plain(choice if len(choice) <= LONGEST_LABEL else f"…/{short_name(choice)}")
