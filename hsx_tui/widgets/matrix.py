"""A confusion matrix that the arrows walk through. It draws only the cells in view."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from rich.console import Group, RenderableType
from textual.message import Message

from hsx_tui.keys import bind
from hsx_tui.views.confusion import Cell, Grid, cell_sentence, lay_out, matrix_lines
from hsx_tui.widgets.drawing import Drawing


class Matrix(Drawing, can_focus=True):
    BINDINGS = [
        bind("down,j", "move(1, 0)", "Next true class"),
        bind("up,k", "move(-1, 0)", "Previous true class"),
        bind("right,l", "move(0, 1)", "Next predicted class"),
        bind("left,h", "move(0, -1)", "Previous predicted class"),
        bind("pagedown", "turn(1)", "A page down the diagonal"),
        bind("pageup", "turn(-1)", "A page up the diagonal"),
    ]

    class Moved(Message):
        """The user put the cursor on another cell."""

    class Chosen(Message):
        """The user clicked on the cell under the cursor."""

    def __init__(self) -> None:
        super().__init__(self._draw_matrix, clicked=self._click)
        self._names: Sequence[str] = []
        self._confusion = np.zeros((0, 0), dtype=np.int64)
        self._grid: Grid | None = None
        self._room = (0, 0)
        self._corner: Cell = (0, 0)
        self.cursor: Cell = (0, 0)

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self.redraw())

    def show(self, classes: Sequence[str], confusion: NDArray[np.int64]) -> None:
        self._names, self._confusion, self._grid = classes, confusion, None
        self.redraw()

    def _draw_matrix(self, width: int, height: int) -> RenderableType:
        names, confusion = self._names, self._confusion
        if not names:
            return ""
        if self._grid is None or self._room != (width, height):
            self._grid = lay_out(names, int(confusion.max()), width, height - 1)
            self._room = (width, height)
        grid = self._grid
        top, left = (
            min(max(first, here - room + 1), here, len(names) - room)
            for first, here, room in zip(
                self._corner, self.cursor, (grid.rows, grid.columns), strict=True
            )
        )
        self._corner = (top, left)
        dark = self.app.current_theme.dark
        lines = matrix_lines(confusion, grid, self._corner, self.cursor, dark=dark)
        return Group(*lines, cell_sentence(names, confusion, self.cursor, width))

    def action_move(self, down: int, across: int) -> None:
        last, (true, predicted) = len(self._names) - 1, self.cursor
        self.cursor = (max(0, min(true + down, last)), max(0, min(predicted + across, last)))
        self.redraw()
        self.post_message(self.Moved())

    def action_turn(self, pages: int) -> None:
        step = pages * min(self._grid.rows, self._grid.columns) if self._grid else 0
        self.action_move(step, step)

    def _click(self, x: int, y: int) -> None:
        if grid := self._grid:
            row, column = y - 1, (x - grid.label_width) // grid.cell_width
            if 0 <= row < grid.rows and 0 <= column < grid.columns:
                down = self._corner[0] + row - self.cursor[0]
                across = self._corner[1] + column - self.cursor[1]
                if down or across:
                    self.action_move(down, across)
                else:
                    self.post_message(self.Chosen())
