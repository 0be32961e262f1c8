"""The result of the run under the list's cursor, read and drawn in a thread."""

import asyncio
import time
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console, Group, RenderableType
from rich.segment import SegmentLines

from engine.base.errors import BadInput
from engine.store.folder import RunFolder
from engine.store.index import LIVE, RunRow
from hsx_tui.tasks import read_in_thread, task
from hsx_tui.views.text import paragraph, plain
from hsx_tui.widgets.drawing import Drawing

if TYPE_CHECKING:
    from engine.store.reading import Follower

SECONDS_AT_REST = 0.15
"""How long the cursor must stay on a run, so that scrolling past runs reads none of them."""
SECONDS_BETWEEN_UPDATES = 3.0
MOST_BYTES = 8_000_000
"""Parsing JSON holds up every thread, so a larger record would delay the keys."""


class RunPreview(Drawing):
    DEFAULT_CSS = "RunPreview { overflow-y: auto; }"

    def __init__(self, root: Path) -> None:
        super().__init__(lambda *_: self._drawn)
        self._root = root
        self._row: RunRow | None = None
        self._drawn: RenderableType = ""
        self._loaded: tuple[RunRow, int] | None = None
        self._next_update = 0.0
        self._follower: Follower | None = None

    def show(self, row: RunRow | None) -> None:
        if (row and row.id) != (self._row and self._row.id):
            self._drawn, self._loaded, self._next_update = "", None, 0.0
            self.redraw()
        self._row = row
        if self._wanted():
            self._load()

    def on_resize(self) -> None:
        self.show(self._row)

    def _wanted(self) -> tuple[RunRow, int] | None:
        """Return the row and the width that have yet to be drawn. A hidden preview has no width."""
        width = self.size.width - self.styles.scrollbar_size_vertical
        wanted = (self._row, width) if self._row and width > 0 else None
        return wanted if wanted != self._loaded and self.is_attached else None

    @task
    async def _load(self) -> None:
        while wanted := self._wanted():
            await asyncio.sleep(SECONDS_AT_REST)
            if wanted != self._wanted() or time.monotonic() < self._next_update:
                continue
            self._loaded = wanted
            drawn = await read_in_thread(self._lines_of, *wanted)
            if self._loaded is wanted and self.is_attached:  # Else the cursor has moved on.
                self._drawn = drawn
                self._next_update = time.monotonic() + SECONDS_BETWEEN_UPDATES * (
                    wanted[0].status in LIVE
                )
                self.redraw()

    def _lines_of(self, row: RunRow, width: int) -> SegmentLines:
        try:
            view = self._view(row, width)
        except BadInput as error:
            view = paragraph(str(error), "red")
        lines = Console(width=width, highlight=False).render_lines(view, pad=False)
        return SegmentLines(lines, new_lines=True)

    def _view(self, row: RunRow, width: int) -> RenderableType:
        from engine.records.selection import best_variant
        from engine.store.reading import Follower
        from hsx_tui.views.run import run_view

        folder, follower = RunFolder(self._root / row.id), self._follower
        if follower and follower.folder.id == row.id and follower.run.live:
            follower.poll()
        elif folder.database.is_file() and folder.database.stat().st_size > MOST_BYTES:
            return plain("This run is too large to preview; Enter opens it.", "dim")
        else:
            follower = self._follower = Follower(folder)
        view = run_view(follower.run, row.name, width)
        if follower.run.live and (best := best_variant(follower.run)):
            return Group(plain(f"So far, {best} is the best on validation.", "bold"), view)
        return view
