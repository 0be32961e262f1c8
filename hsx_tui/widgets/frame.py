"""The frame under a cursor, beside its caption. A thread reads it, so keys never wait."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

from rich.console import RenderableType
from rich.segment import Segment, SegmentLines
from textual.app import ComposeResult
from textual.containers import Horizontal

from engine.base.errors import describe_error
from engine.data.videos.video_file import Frame
from engine.records.phases import Video
from engine.records.run import Run
from engine.results.footage import Footage, Numbering, Sides, open_footage
from hsx_tui.tasks import read_in_thread, task
from hsx_tui.views.picture import Lines, picture_lines
from hsx_tui.views.text import paragraph
from hsx_tui.widgets.drawing import Draw, Drawing

CAPTION_WIDTH = 28
MESSAGE_WIDTH = 36
CELLS_A_SECOND = 8_000
"""Pictures follow a held key at this rate, which leaves the interface and SSH time for the rest."""
SECONDS_AT_REST = 0.15


@dataclass(frozen=True)
class Wanted:
    variant: str
    name: str
    index: int
    room: Sides
    video: Video = field(compare=False)


class FrameView(Horizontal):
    DEFAULT_CSS = """
    FrameView { padding-left: 1; }
    FrameView #picture { width: 0; margin-right: 2; }
    """

    def __init__(self, run: Run, caption: Draw, changed: Callable[[], object]) -> None:
        """`changed` is called when a video's numbering or a picture has arrived."""
        super().__init__()
        self._run, self._changed = run, changed
        self._picture = Drawing(self._draw_picture, id="picture")
        self.caption = Drawing(caption)
        self._cursor: tuple[str, Video, int] | None = None
        self._opened: tuple[str, str] | None = None
        self._footage: Footage | str = ""
        """The opened video, or why there is none."""
        self._drawn: Wanted | None = None
        self._lines: Lines | str = ""

    def compose(self) -> ComposeResult:
        yield self._picture
        yield self.caption

    def point_at(self, cursor: tuple[str, Video, int] | None) -> None:
        """Take a variant, a video and the index of a predicted frame. Hidden, it only numbers."""
        self._cursor = cursor
        if self.is_behind:
            self._follow()

    def on_resize(self) -> None:
        self.point_at(self._cursor)

    def numbering(self, video: Video) -> Numbering | None:
        if isinstance(self._footage, str) or not self._opened or self._opened[1] != video.name:
            return None
        return self._footage.numbering

    @property
    def is_behind(self) -> bool:
        """Whether the picture is still that of an earlier place of the cursor."""
        return self._wanted not in (None, self._drawn)

    @property
    def _wanted(self) -> Wanted | None:
        if self._cursor is None:
            return None
        variant, video, index = self._cursor
        width, height = self.size if self.display else (0, 0)
        room = 2 * height, max(width - CAPTION_WIDTH * self.caption.display, width // 2)
        return Wanted(variant, video.name, index, room, video)

    @task
    async def _follow(self) -> None:
        """Read until the picture is the cursor's, so that frames passed over cost nothing."""
        while self.is_attached and (wanted := self._wanted) and wanted != self._drawn:
            if self._opened != (wanted.variant, wanted.name):
                self._show("", None)
                self._footage = await read_in_thread(self._open, wanted)
                self._opened = wanted.variant, wanted.name
                self._show("", None)
            elif isinstance(self._footage, str) or not all(wanted.room):
                self._show(self._footage if isinstance(self._footage, str) else "", wanted)
            else:
                await self._fetch(self._footage, wanted)

    async def _fetch(self, footage: Footage, wanted: Wanted) -> None:
        colours = None if self.app.no_color else self.app.console.color_system
        height, width = wanted.room

        def lines_of(read: Callable[[int, Sides], Frame | None]) -> Lines | str | None:
            try:
                pixels = read(wanted.index, wanted.room)
            except Exception as error:  # One frame's trouble belongs in that frame's place.
                return describe_error(error)
            return None if pixels is None else picture_lines(pixels, width, height // 2, colours)

        if preview := await read_in_thread(lines_of, footage.preview):
            await asyncio.sleep(max(self._show(preview, None), SECONDS_AT_REST))
            if wanted != self._wanted:
                return
        while (lines := await read_in_thread(lines_of, footage.read)) is None:
            if not self.is_attached or wanted != self._wanted:
                return
        await asyncio.sleep(self._show(lines, wanted))

    def _open(self, wanted: Wanted) -> Footage | str:
        run = self._run
        assert run.data
        try:
            return open_footage(run.spec_of(run.variants[wanted.variant]), run.data, wanted.video)
        except Exception as error:
            return describe_error(error)

    def _show(self, lines: Lines | str, drawn: Wanted | None) -> float:
        """Put up a picture or a message, and return the seconds to wait before the next."""
        self._lines, self._drawn = lines, drawn
        if not self.is_attached:
            return 0
        if lines:
            width = MESSAGE_WIDTH if isinstance(lines, str) else Segment.get_line_length(lines[0])
            self._picture.styles.width = width
        self._picture.redraw()
        self._changed()
        return 0 if isinstance(lines, str) else self._picture.size.area / CELLS_A_SECOND

    def _draw_picture(self, width: int, height: int) -> RenderableType:
        if isinstance(self._lines, str):
            return paragraph(self._lines and f"No picture: {self._lines}", "yellow")
        return SegmentLines(self._lines, new_lines=True)
