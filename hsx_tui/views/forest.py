"""The forest plot: each variant's difference from the baseline, with its interval."""

from collections.abc import Iterable
from dataclasses import dataclass

from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from engine.results.study import STUDY_COLUMNS
from engine.results.tables import Row
from hsx_tui.views.axes import round_ticks
from hsx_tui.views.tables import VERDICTS, cell
from hsx_tui.views.text import plain

WIDEST = 140
VERDICT_WIDTH = len("  inconclusive")


class Forest:
    """Draws the rows of a study's table that have a difference yet, as wide as there is room."""

    def __init__(self, rows: Iterable[Row]) -> None:
        self.rows = [row for row in rows if row["delta"] is not None]

    def lines(self, room: int) -> tuple[list[Text], list[Text]]:
        """Draw each row's bar with its verdict, and the lines of the axis."""
        ends = [end for row in self.rows for end in _ends(row)]
        scale = _Scale(min(0, *ends), max(0, *ends), max(9, min(room, WIDEST) - VERDICT_WIDTH))
        bars = [
            _bar(row, scale) + "  " + cell(STUDY_COLUMNS["verdict_text"], row) for row in self.rows
        ]
        caption = "← worse    points of test accuracy    better →"
        axis = (*_axis(scale), caption.center(scale.width) * (len(caption) <= scale.width))
        return bars, [Text(line.rstrip(), "dim") for line in axis]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        total = min(options.max_width, WIDEST)
        names = [plain(row["variant"]) for row in self.rows]
        name_width = min(max(name.cell_len for name in names), total // 3)
        bars, axis = self.lines(total - name_width - 2)
        for name, line in zip([*names, *(Text() for _ in axis)], [*bars, *axis], strict=True):
            name.truncate(name_width, overflow="ellipsis", pad=True)
            yield Text.assemble(name, "  ", line, no_wrap=True)


@dataclass(frozen=True)
class _Scale:
    low: float
    high: float
    width: int

    def cell(self, value: float) -> int:
        if self.high == self.low:
            return self.width // 2
        return 1 + round((value - self.low) / (self.high - self.low) * (self.width - 3))


def _ends(row: Row) -> tuple[float, float]:
    return (row["delta"],) * 2 if row["low"] is None else (row["low"], row["high"])


def _bar(row: Row, scale: _Scale) -> Text:
    mark, style = VERDICTS[row["verdict"] or "inconclusive"]
    zero = scale.cell(0)
    left, right = map(scale.cell, _ends(row))
    # Rounding must not let a decided interval touch the zero line.
    if row["verdict"] == "better":
        left, right = max(left, zero + 1), max(right, zero + 1)
    if row["verdict"] == "worse":
        left, right = min(left, zero - 1), min(right, zero - 1)
    cells = ["─" if left <= place <= right else " " for place in range(scale.width)]
    cells[zero] = "┼" if left <= zero <= right else "│"
    cells[left], cells[right] = "├", "┤"
    cells[min(max(scale.cell(row["delta"]), left), right)] = mark
    bar = Text.assemble(("".join(cells), "dim"))
    bar.stylize(f"not dim {style}", left, right + 1)
    return bar


def _axis(scale: _Scale) -> tuple[str, str]:
    line, labels = ["─"] * scale.width, [" "] * (scale.width + 8)
    for tick in round_ticks(scale.low, scale.high, most=max(3, scale.width // 5)):
        label = f"{tick:+g}" if tick else "0"
        line[scale.cell(tick)] = "┬" if tick else "┼"
        start = max(0, scale.cell(tick) - len(label) // 2)
        labels[start : start + len(label)] = label
    return "".join(line), "".join(labels)
