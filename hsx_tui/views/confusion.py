"""A confusion matrix with a cursor. Shares of each row keep a rare class as plain as any."""

from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from rich.text import Text

from hsx_tui.views.text import plain

Cell = tuple[int, int]
"""A true class and a predicted class."""

NARROWEST_CELL, WIDEST_CELL = 5, 24
SHARES = (2, 5, 10, 25, 50)
"""The percentages at which a cell's colour deepens."""
# From the 256-colour palette, so that tmux shows them as they are. Each ramp starts near its
# theme's background. Right answers are blue, and mistakes are red.
_ON_DARK = "color(231)", (17, 18, 19, 20, 27), (236, 52, 88, 124, 160)
_ON_LIGHT = "color(16)", (195, 153, 117, 75, 33), (230, 223, 216, 209, 202)


@dataclass(frozen=True)
class Grid:
    """How a matrix is laid out in a given room."""

    labels: list[Text]
    headings: list[Text]
    label_width: int
    cell_width: int
    rows: int
    columns: int
    """Both count the classes that are in view at once."""
    has_counts: bool


def lay_out(classes: Sequence[str], largest: int, width: int, height: int) -> Grid:
    """Columns go by their names if these stay distinct when cut, and otherwise by numbers."""
    names, count = [plain(name) for name in classes], len(classes)
    longest = max(name.cell_len for name in names)
    label_width = min(max(longest + len(str(count)) + 2, 6), max(width // 4, 6))
    with_counts = len(f"{largest:,} (100%)") + 2
    wanted = min(max(longest + 2, with_counts), WIDEST_CELL)
    cell_width = max(NARROWEST_CELL, min(wanted, (width - label_width) // count))
    headings = [cut(name, cell_width - 1) for name in names]
    is_legible = cell_width > min(longest, NARROWEST_CELL)
    if not (is_legible and len({heading.plain for heading in headings}) == count):
        headings = [Text(str(number)) for number in range(count)]
        digits = len(str(count - 1))
        names = [Text.assemble((f"{n:>{digits}} ", "dim"), x) for n, x in enumerate(names)]
    columns = max(1, min(count, (width - label_width) // cell_width))
    rows = max(1, min(count, height - 1))
    return Grid(names, headings, label_width, cell_width, rows, columns, cell_width >= with_counts)


def matrix_lines(
    confusion: NDArray[np.int64], grid: Grid, corner: Cell, cursor: Cell, *, dark: bool
) -> list[Text]:
    """Draw the part of the matrix that starts at `corner`."""
    ink, *ramps = _ON_DARK if dark else _ON_LIGHT
    right, wrong = (["", *(f"{ink} on color({n})" for n in ramp)] for ramp in ramps)
    columns = range(corner[1], corner[1] + grid.columns)
    top = Text(no_wrap=True).append("true↓".ljust(grid.label_width), "dim")
    for predicted in columns:
        heading = grid.headings[predicted].copy()
        heading.align("right", grid.cell_width - 1)
        heading.stylize("bold cyan" if predicted == cursor[1] else "")
        top.append_text(heading).append(" ")
    lines = [top]
    for true in range(corner[0], corner[0] + grid.rows):
        label = cut(grid.labels[true], grid.label_width - 1)
        label.stylize("bold cyan" if true == cursor[0] else "")
        line = Text.assemble(label, " " * (grid.label_width - label.cell_len), no_wrap=True)
        total = int(confusion[true].sum())
        for predicted in columns:
            count = int(confusion[true, predicted])
            text = _figure(count, total, grid.has_counts)
            if (true, predicted) == cursor:
                line.append(f"[{text}]".rjust(grid.cell_width), "bold reverse")
                continue
            shades = right if true == predicted else wrong
            style = shades[bisect(SHARES, 100 * count / total)] if count else "dim"
            line.append(f"{text} ".rjust(grid.cell_width), style + " bold" * (true == predicted))
        lines.append(line)
    return lines


def cell_sentence(
    classes: Sequence[str], confusion: NDArray[np.int64], cell: Cell, width: int
) -> Text:
    count, total = int(confusion[cell]), int(confusion[cell[0]].sum())
    true, predicted = (cut(plain(classes[x], "bold"), (width - 32) // 2) for x in cell)
    if not total:
        return Text.assemble("The test data has no ", true)
    share = f": {count:,} of {total:,} ({count / total:.1%})"
    if cell[0] == cell[1]:
        return Text.assemble(true, " recognised", share)
    return Text.assemble(true, " taken for ", predicted, share)


def cut(text: Text, width: int) -> Text:
    text = text.copy()
    text.truncate(max(1, width), overflow="ellipsis")
    return text


def _figure(count: int, total: int, with_count: bool) -> str:
    if not count:
        return "·"
    share = "<1" if 100 * count < total else f"{100 * count / total:.0f}"
    return f"{count:,} ({share}%)" if with_count else share
