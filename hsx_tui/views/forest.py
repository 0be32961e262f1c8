"""The forest plot: each variant's difference from the reference, with its interval and seeds."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import zip_longest
from typing import Self

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from engine.base.text import one_line
from engine.records.metrics import ACCURACY
from engine.records.run import Run
from engine.results.forest import (
    Span,
    axis_span,
    axis_unit,
    interval_of,
    reference_text,
    seed_differences,
)
from engine.results.study import STUDY_COLUMNS
from engine.results.tables import Row
from hsx_tui.views.axes import round_ticks
from hsx_tui.views.tables import VERDICTS, cell
from hsx_tui.views.text import plain

WIDEST = 140
SEED, MARGIN = "•", "┊"
VERDICT_WIDTH = len("  inconclusive")


class Forest:
    """Draws the rows of a study's table that have a difference yet, as wide as there is room."""

    def __init__(
        self,
        rows: Iterable[Row],
        reference: str | None = None,
        margin: float = 0.0,
        *,
        unit: str = axis_unit(ACCURACY),
        sign: int = 1,
        earlier: Span | None = None,
    ) -> None:
        """Seeds are drawn if the `reference` is among the rows. `earlier` is a span to keep.

        `sign` is -1 if a lower score is better, which then lies on the left.
        """
        every = list(rows)
        self.rows = [row for row in every if row["delta"] is not None]
        self._reference = next((row for row in every if row["variant"] == reference), None)
        self.reference_name = one_line(reference_text(reference or ""))
        self._margin, self._unit, self.sign = margin, unit, sign
        self.span = axis_span(self.rows, self._reference, margin, earlier)

    @classmethod
    def of(
        cls, run: Run, rows: Iterable[Row], earlier: Span | None = None, reference: str = ""
    ) -> Self:
        """Plot rows in the run's metric, against its own reference unless another is named."""
        margin, unit = run.spec.margin * run.metric.point, axis_unit(run.metric)
        name = reference or run.reference
        return cls(rows, name, margin, unit=unit, sign=run.metric.sign, earlier=earlier)

    def lines(self, room: int) -> tuple[list[Text], list[Text]]:
        """Draw each row's bar with its verdict, and the lines of the axis."""
        scale = _Scale(*self.span, max(9, min(room, WIDEST) - VERDICT_WIDTH))
        verdict = STUDY_COLUMNS["verdict_text"]
        bars = [self._bar(row, scale) + "  " + cell(verdict, row) for row in self.rows]
        line, labels = _axis(scale)
        key = [f"{SEED} a seed"] * bool(self._reference)
        key += [f"{MARGIN} ±{self._margin:g}"] * bool(self._margin)
        beside = zip_longest((line, labels), key, fillvalue="")
        axis = [*(f"{text:{scale.width}}  {x}" for text, x in beside), self._caption(scale.width)]
        return bars, [Text(text.rstrip(), "dim") for text in axis]

    def _caption(self, width: int) -> str:
        """Say as much of what the axis measures as fits."""
        middles = [self._unit]
        if self.reference_name:
            middles.insert(0, f"{middles[0]}, from {self.reference_name}")
        left, right = ("worse", "better")[:: self.sign]
        captions = (f"← {left}    {middle}    {right} →" for middle in middles)
        return next((each.center(width) for each in captions if cell_len(each) <= width), "")

    def _bar(self, row: Row, scale: "_Scale") -> Text:
        mark, style = VERDICTS[row["verdict"] or "inconclusive"]
        zero, (low, high) = scale.cell(0), interval_of(row)
        left, right = scale.cell(low), scale.cell(high)
        # Rounding must not let a decided interval touch the zero line.
        side = self.sign * {"better": 1, "worse": -1}.get(row["verdict"], 0)
        if side > 0:
            left, right = max(left, zero + 1), max(right, zero + 1)
        if side < 0:
            left, right = min(left, zero - 1), min(right, zero - 1)
        cells = [" "] * scale.width
        if self._margin:
            cells[scale.cell(-self._margin)] = cells[scale.cell(self._margin)] = MARGIN
        cells[left : right + 1] = "─" * (right + 1 - left)
        cells[zero] = "┼" if left <= zero <= right else "│"
        seeds = seed_differences(row, self._reference)
        for difference in seeds:
            if (place := scale.cell(difference)) != zero or left <= zero <= right:
                cells[place] = SEED
        cells[left], cells[right] = "├", "┤"
        cells[min(max(scale.cell(row["delta"]), left), right)] = mark
        if min([low, *seeds]) < scale.low:
            cells[0] = "←"
        if max([high, *seeds]) > scale.high:
            cells[-1] = "→"
        bar = Text.assemble(("".join(cells), "dim"))
        bar.stylize(f"not dim {style}", left, right + 1)
        return bar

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
        """The first and the last cell stand for all that lies beyond the scale."""
        if not self.low <= value <= self.high:
            return 0 if value < self.low else self.width - 1
        if self.high == self.low:
            return self.width // 2
        return 1 + round((value - self.low) / (self.high - self.low) * (self.width - 3))


def _axis(scale: _Scale) -> tuple[str, str]:
    line, labels = ["─"] * scale.width, [" "] * (scale.width + 8)
    for tick in round_ticks(scale.low, scale.high, most=max(3, scale.width // 5)):
        label = f"{tick:+g}" if tick else "0"
        line[scale.cell(tick)] = "┬" if tick else "┼"
        start = max(0, scale.cell(tick) - len(label) // 2)
        labels[start : start + len(label)] = label
    return "".join(line), "".join(labels).rstrip()
