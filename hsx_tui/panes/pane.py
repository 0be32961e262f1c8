"""The base classes of tabs."""

from collections.abc import Sequence

from textual.app import ComposeResult
from textual.containers import Vertical

from engine.records.events import Event, LossesSeen, Progressed
from hsx_tui.widgets.drawing import Draw, Drawing, Page


class Pane(Vertical):
    """One tab's content. It draws nothing while hidden, and catches up when it is shown."""

    IGNORES: tuple[type[Event], ...] = (Progressed, LossesSeen)
    """The events that do not change this pane."""

    def apply_events(self, events: Sequence[Event]) -> None:
        if self.display and not all(isinstance(event, self.IGNORES) for event in events):
            self.update()

    def update(self) -> None:
        """Show the run as it is now, by redrawing every drawing in the pane."""
        for drawing in self.query(Drawing):
            drawing.redraw()


class PagePane(Pane):
    """A pane that scrolls through one renderable."""

    DEFAULT_CSS = "PagePane Page { padding: 1 0 0 1; }"

    def __init__(self, draw: Draw, help: str) -> None:
        super().__init__()
        self._page, self.HELP = Page(draw), help  # type: ignore[misc]

    def compose(self) -> ComposeResult:
        yield self._page
