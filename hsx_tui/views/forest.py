"""The forest plot: each variant's difference from the baseline, with its interval."""

from dataclasses import dataclass

from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from engine.records.run import Comparison, Variant
from hsx_tui.views.axes import round_ticks
from hsx_tui.views.text import plain

VERDICTS = {
    "better": ("▲", "green"),
    "worse": ("▼", "red"),
    "inconclusive": ("○", ""),
    "unstable": ("✗", "yellow"),
}
WIDEST = 140


def verdict_text(comparison: Comparison) -> Text:
    if comparison.verdict is None:
        return Text("one seed" if comparison.pairs == 1 else "", "dim")
    return Text(comparison.verdict, VERDICTS[comparison.verdict][1])


@dataclass(frozen=True)
class Forest:
    """Fills the width that it is given. Variants without a difference yet are left out."""

    variants: list[Variant]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        shown = [variant for variant in self.variants if variant.comparison.delta is not None]
        if not shown:
            return
        total = min(options.max_width, WIDEST)
        names = [plain(variant.name) for variant in shown]
        name_width = min(max(name.cell_len for name in names), total // 3)
        width = max(9, total - name_width - len("  " + "  inconclusive"))
        ends = [end for variant in shown for end in _ends(variant.comparison)]
        scale = _Scale(min(0, *ends), max(0, *ends), width)

        for name, variant in zip(names, shown, strict=True):
            name.truncate(name_width, overflow="ellipsis", pad=True)
            bar, verdict = _bar(variant.comparison, scale), verdict_text(variant.comparison)
            yield Text.assemble(name, "  ", bar, "  ", verdict, no_wrap=True)
        caption = "← worse    points of test accuracy    better →"
        for line in (*_axis(scale), caption.center(width) if len(caption) <= width else ""):
            yield Text(" " * (name_width + 2) + line.rstrip(), "dim", no_wrap=True)


@dataclass(frozen=True)
class _Scale:
    low: float
    high: float
    width: int

    def cell(self, value: float) -> int:
        if self.high == self.low:
            return self.width // 2
        return 1 + round((value - self.low) / (self.high - self.low) * (self.width - 3))


def _ends(comparison: Comparison) -> tuple[float, float]:
    delta = comparison.delta or 0.0
    return comparison.interval or (delta, delta)


def _bar(comparison: Comparison, scale: _Scale) -> Text:
    mark, style = VERDICTS[comparison.verdict or "inconclusive"]
    zero = scale.cell(0)
    left, right = map(scale.cell, _ends(comparison))
    # Rounding must not let a decided interval touch the zero line.
    if comparison.verdict == "better":
        left, right = max(left, zero + 1), max(right, zero + 1)
    if comparison.verdict == "worse":
        left, right = min(left, zero - 1), min(right, zero - 1)
    cells = ["─" if left <= place <= right else " " for place in range(scale.width)]
    cells[zero] = "┼" if left <= zero <= right else "│"
    cells[left], cells[right] = "├", "┤"
    cells[min(max(scale.cell(comparison.delta or 0), left), right)] = mark
    bar = Text("".join(cells), "dim")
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
