"""The run's log, under the cause of whatever went wrong."""

import os
from collections.abc import Sequence

from rich.console import Group, RenderableType
from textual.app import ComposeResult
from textual.widgets import Log

from engine.base.text import visible
from engine.records.events import Event
from engine.records.run import Run
from engine.results.study import lost_trials
from engine.store.folder import RunFolder
from hsx_tui.panes.pane import Pane
from hsx_tui.views.tables import rendered
from hsx_tui.views.text import paragraph
from hsx_tui.widgets.drawing import Drawing

TAIL_BYTES = 500_000
MOST_LINES = 10_000


class LogPane(Pane):
    HELP = "The end of what the coordinator and the workers wrote. `hsx logs` prints all of it."
    DEFAULT_CSS = """
    LogPane { padding-left: 1; }
    LogPane #cause { height: auto; max-height: 40%; }
    LogPane Log, LogPane Log:focus {
        background: transparent; background-tint: transparent;
        overflow: auto auto; scrollbar-size: 1 1;
    }
    """

    def __init__(self, folder: RunFolder, run: Run) -> None:
        super().__init__()
        self._folder, self._run = folder, run
        self._bytes_read = 0
        self._cause = Drawing(self._draw_cause, id="cause")
        self._log = Log(max_lines=MOST_LINES)

    def compose(self) -> ComposeResult:
        yield self._cause
        yield self._log

    def on_mount(self) -> None:
        self._log.anchor()

    def apply_events(self, events: Sequence[Event]) -> None:
        if self.display:
            self._read_on()
        super().apply_events(events)

    def update(self) -> None:
        self._cause.redraw()
        self._read_on()

    def _read_on(self) -> None:
        try:
            with self._folder.log.open("rb") as file:
                start = file.seek(max(self._bytes_read, file.seek(0, os.SEEK_END) - TAIL_BYTES))
                unread = file.read(TAIL_BYTES)
        except OSError:
            return
        whole = unread[: unread.rfind(b"\n") + 1]
        self._bytes_read = start + len(whole)
        if whole:
            lines = visible(whole.decode(errors="replace")).splitlines()
            self._log.write_lines(lines, scroll_end=False)

    def _draw_cause(self, width: int, height: int) -> RenderableType:
        run = self._run
        causes = [paragraph(f"✗ {run.error}", "bold red") if run.error else None, lost_trials(run)]
        if not self._folder.log.exists():
            causes.append(paragraph("This run's folder holds no log.", "dim"))
        return Group(*map(rendered, filter(None, causes)), "")
