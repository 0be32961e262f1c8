"""The forest plot of a study."""

from engine.records.run import Run
from engine.results.report.drawing import COLOURS, GREY, label, new_figure, save_figure
from engine.results.report.page import SavedFigure

_MARKS = {"better": ("^", COLOURS[3]), "worse": ("v", COLOURS[4])}


def forest(run: Run) -> SavedFigure | None:
    variants = [each for each in run.variants.values() if each.comparison.delta is not None]
    if not variants:
        return None
    figure = new_figure(0.9 + 0.3 * len(variants))
    axes = figure.subplots()
    axes.axvline(0, color=GREY, linewidth=1)
    for row, variant in enumerate(variants):
        comparison = variant.comparison
        marker, colour = _MARKS.get(comparison.verdict or "", ("o", COLOURS[1]))
        if comparison.interval:
            axes.plot(comparison.interval, [row, row], "|-", color=colour, linewidth=1.6)
        axes.plot([comparison.delta or 0.0], [row], marker, color=colour)
    rows = range(len(variants))
    axes.set_yticks(rows, [label(variant.name) for variant in variants])
    axes.set_ylim(len(variants) - 0.4, -0.6)
    verdicts = axes.secondary_yaxis("right")
    verdicts.set_yticks(rows, [each.comparison.verdict or "one seed" for each in variants])
    for side in (axes, verdicts):
        side.tick_params(axis="y", length=0)
        side.spines[["left", "right"]].set_visible(False)
    axes.grid(axis="x")
    axes.set_xlabel(f"difference from the baseline, in points of test {run.metric.label}")
    caption = "Mean paired differences, with 95% intervals that hold for all variants at once."
    return save_figure(figure, "forest", caption)
