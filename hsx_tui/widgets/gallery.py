"""Test images to walk through, as thumbnails or one at a time. A thread decodes those in view."""

from functools import lru_cache

import numpy as np
from rich.console import Group, RenderableType
from rich.segment import SegmentLines
from rich.text import Text

from engine.base.errors import describe_error
from engine.records.segments import Labels
from engine.results.answers import Answer, Answers
from engine.results.pictures import Pictures
from hsx_tui.keys import bind
from hsx_tui.tasks import read_in_thread, task
from hsx_tui.views.picture import Lines, picture_lines
from hsx_tui.views.text import paragraph
from hsx_tui.views.thumbnails import GAP, Tiles, caption, facts, side_by_side, tile
from hsx_tui.widgets.bars import spread
from hsx_tui.widgets.drawing import Drawing

DECODED_SIDE = 400
"""No terminal shows many more pixels than this."""
KEPT_PICTURES = 128
LINES_OF_TEXT = 3


class Gallery(Drawing, can_focus=True):
    BINDINGS = [
        bind("right,l", "move(1)", "Next image", "←→ image"),
        bind("left,h", "move(-1)", "Previous image"),
        bind("down,j", "move_rows(1)", "Next row"),
        bind("up,k", "move_rows(-1)", "Previous row"),
        bind("pagedown", "turn(1)", ""),
        bind("pageup", "turn(-1)", ""),
        bind("home", "move(-1_000_000_000)", ""),
        bind("end", "move(1_000_000_000)", ""),
        bind("enter,f", "enlarge", "Enlarge the image, or show several", "enter enlarge"),
    ]

    def __init__(self, pictures: Pictures) -> None:
        super().__init__(self._draw_gallery, clicked=self._click)
        self._pictures = pictures
        self._heading = Text()
        self._answers: Answers | None = None
        self._places: Labels = np.zeros(0, dtype=int)
        self._decoded: dict[int, np.ndarray | str] = {}
        """The pixels of recent images, or why there are none, by the images' numbers."""
        self._drawn = lru_cache(KEPT_PICTURES)(self._draw_picture)
        self._is_mixed = False
        """Whether the images come from more than one cell of the confusion matrix."""
        self._aspect: float | None = None
        self._tiles = Tiles(1, 1, 1, 1)
        self._cursor = 0
        self.is_enlarged = False

    def show(self, heading: Text, answers: Answers | None, places: Labels) -> None:
        if answers is not self._answers or not np.array_equal(places, self._places):
            self._cursor = 0
        self._heading, self._answers, self._places = heading, answers, places
        sides = (answers.truth, answers.predicted) if answers else ()
        self._is_mixed = any(len(np.unique(labels[places])) > 1 for labels in sides)
        self.redraw()

    @property
    def _first_in_view(self) -> int:
        return self._cursor - self._cursor % self._tiles.count

    def _in_view(self) -> list[Answer]:
        places = self._places[self._first_in_view :][: self._tiles.count]
        return [self._answers.at(place) for place in places] if self._answers else []

    def _draw_gallery(self, width: int, height: int) -> RenderableType:
        room = max(2, height - LINES_OF_TEXT)
        whole = Tiles(1, 1, width, room)
        self._tiles = tiles = whole if self.is_enlarged else tile(width, room, self._aspect or 1)
        shown = self._in_view()
        if not shown:
            return self._heading
        if self._undecoded():
            self._decode()
        current = shown[self._cursor - self._first_in_view]
        blocks = [self._picture(answer, tiles) for answer in shown]
        if not self.is_enlarged:
            captions = (
                caption(x, tiles.width, is_current=x is current, with_classes=self._is_mixed)
                for x in shown
            )
            blocks = [
                [*block, list(text.render(self.app.console))]
                for block, text in zip(blocks, captions, strict=True)
            ]
        place = Text(f"{self._cursor + 1:,}/{len(self._places):,}", "dim")
        pictures = SegmentLines(side_by_side(blocks, tiles), new_lines=True)
        return Group(spread(self._heading, place, width), pictures, *facts(current, width))

    def _picture(self, answer: Answer, tiles: Tiles) -> Lines:
        decoded, console = self._decoded.get(answer.example, "…"), self.app.console
        if isinstance(decoded, str):
            options = self.app.console_options.update(width=tiles.width, height=tiles.height)
            return console.render_lines(paragraph(decoded, "yellow"), options)
        return self._drawn(answer.example, tiles.width, tiles.height)

    def _draw_picture(self, example: int, width: int, height: int) -> Lines:
        pixels = self._decoded[example]
        assert not isinstance(pixels, str)
        colours = None if self.app.no_color else self.app.console.color_system
        return picture_lines(pixels, width, height, colours)

    def _undecoded(self) -> list[Answer]:
        return [answer for answer in self._in_view() if answer.example not in self._decoded]

    @task
    async def _decode(self) -> None:
        """Decode until all in view are done, so that pages passed over cost next to nothing."""
        while self.is_attached and (wanted := self._undecoded()):
            self._decoded |= await read_in_thread(self._read, wanted)
            kept = max(KEPT_PICTURES, 2 * self._tiles.count)
            self._decoded = dict([*self._decoded.items()][-kept:])
            shapes = (x.shape for x in self._decoded.values() if not isinstance(x, str))
            self._aspect = self._aspect or next((w / h for h, w, _ in shapes), None)
            if self.is_attached:
                self.redraw()

    def _read(self, wanted: list[Answer]) -> dict[int, np.ndarray | str]:
        found: dict[int, np.ndarray | str] = {}
        for answer in wanted:
            try:
                found[answer.example] = np.asarray(self._pictures.read(answer, DECODED_SIDE))
            except Exception as error:  # One image's trouble belongs in that image's place.
                found[answer.example] = describe_error(error).replace(
                    answer.file or answer.name, "the file"
                )
        return found

    def action_move(self, step: int) -> None:
        self._cursor = max(0, min(self._cursor + step, len(self._places) - 1))
        self.redraw()

    def action_move_rows(self, rows: int) -> None:
        self.action_move(rows * self._tiles.across)

    def action_turn(self, pages: int) -> None:
        self.action_move(pages * self._tiles.count)

    def action_enlarge(self) -> None:
        self.is_enlarged = not self.is_enlarged
        self.redraw()

    def _click(self, x: int, y: int) -> None:
        tiles = self._tiles
        row, column = (y - 1) // (tiles.height + 1), x // (tiles.width + GAP)
        if 0 <= row < tiles.down and column < tiles.across:
            step = self._first_in_view + row * tiles.across + column - self._cursor
            if step:
                self.action_move(step)
            elif self.has_focus:
                self.action_enlarge()
