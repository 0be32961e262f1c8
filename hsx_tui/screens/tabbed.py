"""The base of the screens that show runs in tabs and follow their events."""

from collections.abc import Callable, Sequence

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.screen import Screen

from engine.records.events import StatusChanged
from engine.store.reading import Follower
from hsx_tui.keys import bind
from hsx_tui.panes.pane import Pane
from hsx_tui.widgets.bars import Hints, Tabs, TitleBar
from hsx_tui.widgets.load import LoadMeter

SECONDS_BETWEEN_POLLS = 0.5
MOST_TABS = 8

PaneMakers = dict[str, Callable[[], Pane]]


class TabbedScreen(Screen[None]):
    AUTO_FOCUS = ""
    DEFAULT_CSS = """
    TabbedScreen #tabs { height: 1; }
    """
    BINDINGS = [
        bind("tab", "turn(1)", "Next tab (or its number)", "tab views"),
        bind("shift+tab", "turn(-1)", "Previous tab"),
        *(bind(str(index + 1), f"show({index})", "") for index in range(MOST_TABS)),
        bind("escape,q", "back", "Back to the runs", "esc back"),
    ]

    def __init__(self, followers: Sequence[Follower], makers: PaneMakers) -> None:
        """Follow these runs. Each pane is made when it is first shown."""
        super().__init__()
        self._followers, self._makers = followers, list(makers.values())
        self._panes: dict[int, Pane] = {}
        self._title = TitleBar(self.title_parts)
        self._tabs = Tabs(list(makers), self.action_show, numbered=True)
        self._tabs.styles.width = sum(len(title) + 3 + self._tabs.gap for title in makers)

    def title_parts(self, width: int) -> tuple[Text, Text]:
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        yield self._title
        yield Horizontal(self._tabs, LoadMeter(), id="tabs")
        yield Hints()

    async def on_mount(self) -> None:
        await self.action_show(0)
        self.set_interval(SECONDS_BETWEEN_POLLS, self.poll)

    def poll(self) -> None:
        if not self.is_current:
            return
        events = [event for follower in self._followers for event in follower.poll()]
        for pane in self._panes.values():
            pane.apply_events(events)
        if events:
            self._title.redraw()
        if any(isinstance(event, StatusChanged) for event in events):
            self.refresh_bindings()

    async def action_show(self, index: int) -> None:
        if index >= len(self._makers):
            return
        for number, pane in self._panes.items():
            pane.display = number == index
        if index not in self._panes:
            pane = self._makers[index]()
            await self.mount(pane)
            self._panes[index] = pane
        pane = self._panes[index]
        pane.update()
        self.set_focus(next((each for each in pane.query("*") if each.can_focus), pane))
        self._tabs.current = index
        self._tabs.redraw()

    async def action_turn(self, step: int) -> None:
        await self.action_show((self._tabs.current + step) % len(self._makers))

    def action_back(self) -> None:
        if self.is_active:
            self.dismiss()
