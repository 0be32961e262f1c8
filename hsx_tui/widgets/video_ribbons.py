"""A list of videos as ribbons, with a current video and a cursor on its frames."""

from collections.abc import Callable, Sequence
from math import ceil

from rich.console import Group, RenderableType
from rich.text import Text

from engine.base.text import counted
from engine.phases.decoders import RAW, Decoder
from engine.records.phases import Video
from hsx_tui.decodings import Decodings
from hsx_tui.views import timeline
from hsx_tui.views.listing import name_order
from hsx_tui.views.ribbons import clock
from hsx_tui.views.text import plain
from hsx_tui.widgets.drawing import Drawing
from hsx_tui.widgets.rows import Order, RowsColumn
from hsx_tui.zoom import Zoom


class VideoRibbons(Drawing):
    """Videos are known by their indices in `Decodings.videos`. Its owner redraws it."""

    def __init__(
        self,
        fps: Callable[[], float | None],
        place: Callable[[], str],
        clicked: Callable[[], object],
    ) -> None:
        """`place` says where the cursor is. `clicked` is called when a click has moved it."""
        super().__init__(self._draw_videos, clicked=self._click)
        self._fps, self._place, self._after_click = fps, place, clicked
        self._shown: Decodings | None = None
        self._decoder = RAW
        self._first_in_view = 0
        self.current = 0
        self.zoom = Zoom()
        self.order: Order[int] = Order()

    def show(self, shown: Decodings | None, decoder: Decoder) -> None:
        self._shown, self._decoder = shown, decoder
        if shown:
            self.current = max(0, min(self.current, len(shown.videos) - 1))

    @property
    def shown(self) -> Decodings:
        assert self._shown
        return self._shown

    @property
    def video(self) -> Video:
        return self.shown.videos[self.current]

    @property
    def cursor(self) -> int | None:
        """The index of the predicted frame under the cursor."""
        if not (self._shown and self._shown.videos):
            return None
        return _frame_range(self.zoom, self.video.frames).cursor

    def tracks(self, index: int) -> list[timeline.Track]:
        raw, smoothed = self.shown.under(RAW), self.shown.under(self._decoder)
        truth, predicted = raw.predictions.pairs[index]
        decoded = smoothed.predictions.pairs[index][1]
        return [
            timeline.Track("truth", truth),
            timeline.Track("raw", predicted, raw.accuracies[index]),
            timeline.Track("smoothed", decoded, smoothed.accuracies[index]),
        ]

    def sort(self) -> None:
        keys: dict[str, Callable[[int], object]] = {
            "name": lambda n: name_order(self.shown.videos[n].name),
            "length": lambda n: self.shown.videos[n].frames / self.shown.videos[n].fps,
            "raw %": lambda n: self.shown.under(RAW).accuracies[n],
            "smoothed %": lambda n: self.shown.under(self._decoder).accuracies[n],
        }
        self.order.advance([RowsColumn(title, 0, str, key=key) for title, key in keys.items()])

    def move(self, step: int) -> None:
        if order := self._sorted():
            self.current = order[max(0, min(order.index(self.current) + step, len(order) - 1))]

    def step(self, steps: int) -> None:
        """Move the cursor by cells, or by frames where a frame is wider than a cell."""
        frames = self.video.frames * self.zoom.length
        cells = timeline.ribbon_width(self.size.width, cursor=True)
        self.zoom.step(steps / min(cells, max(1, frames)))

    def find_mistake(self, step: int) -> bool:
        """Put the cursor on the start of the next (1) or previous (-1) mistake, if there is one."""
        order, cursor = self._sorted(), self.cursor
        for index in order[order.index(self.current) :: step]:
            starts = [each.start for each in self.shown.under(self._decoder).mistakes(index)]
            if index == self.current and cursor is not None:
                starts = [start for start in starts if (start - cursor) * step > 0]
            if starts:
                self.current = index
                self._point_at(starts[::step][0])
                return True
        return False

    def _point_at(self, frame: int) -> None:
        """Move the cursor, and centre the view on it if it would be out of sight."""
        zoom = self.zoom
        zoom.cursor = (frame + 0.5) / self.video.frames
        if not zoom.start <= zoom.cursor <= zoom.stop:
            zoom.magnify(1)

    def _sorted(self) -> Sequence[int]:
        return self.order.sorted(range(len(self._shown.videos) if self._shown else 0))

    def _draw_videos(self, width: int, height: int) -> RenderableType:
        room, order = max(1, height // timeline.LINES_A_VIDEO), self._sorted()
        if not order:
            return ""
        here = order.index(self.current)
        first = min(here, max(self._first_in_view, here - room + 1))
        self._first_in_view = first = max(0, min(first, len(order) - room))
        lines, fps = [], self._fps()
        for place, index in enumerate(order[first : first + room], start=first + 1):
            video, is_current = self.shown.videos[index], index == self.current
            span = _frame_range(self.zoom if is_current else Zoom(), video.frames)
            length = clock(video.frames / fps) if fps else counted(video.frames, "frame")
            about = f"  {place}/{len(order)}  {length}"
            if span.cursor is not None:
                about += " · ".join(filter(None, [f" · ▲ {self._place()}", self.shown.fold(index)]))
            title = Text.assemble(
                ("▌" if is_current else " ", "cyan"),
                plain(video.name, "bold" if is_current else ""),
                (about, "dim"),
            )
            tracks = self.tracks(index)
            lines += timeline.timeline_lines(title, fps, tracks, self.shown.phases, span, width)
        return Group(*lines)

    def _click(self, x: int, y: int) -> None:
        if order := self._sorted():
            step = self._first_in_view + y // timeline.LINES_A_VIDEO - order.index(self.current)
            if not step:
                cells = timeline.ribbon_width(self.size.width, cursor=self.cursor is not None)
                self.zoom.point((x + 0.5 - timeline.LABEL_WIDTH) / cells)
            self.move(step)
            self._after_click()


def _frame_range(zoom: Zoom, frames: int) -> timeline.FrameRange:
    start = min(int(zoom.start * frames), frames - 1)
    stop = min(max(ceil(zoom.stop * frames), start + 1), frames)
    cursor = None if zoom.cursor is None else min(int(zoom.cursor * frames), stop - 1)
    return timeline.FrameRange(start, stop, cursor)
