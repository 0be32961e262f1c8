"""The forest plot of a study."""

from matplotlib.axes import Axes

from engine.records.run import Run
from engine.records.score_text import (
    difference_text,
    margin_text,
)
from engine.results.forest import (
    Span,
    axis_span,
    axis_unit,
    interval_of,
    reference_text,
    seed_differences,
)
from engine.results.report.drawing import COLOURS, GREY, label, new_figure, save_figure
from engine.results.report.page import SavedFigure
from engine.results.study import study_table
from engine.results.tables import Row

_MARKS = {
    "better": ("^", COLOURS[3]),
    "worse": ("v", COLOURS[4]),
    "equivalent": ("D", COLOURS[1]),
    "unstable": ("X", COLOURS[2]),
}


def forest(run: Run) -> SavedFigure | None:
    every = study_table(run).rows
    rows = [row for row in every if row["delta"] is not None]
    if not rows:
        return None
    reference = next(row for row in every if row["variant"] == run.reference)
    metric = run.metric
    margin = run.spec.margin * metric.point
    low, high = axis_span(rows, reference, margin)
    padding = 0.04 * (high - low) or metric.point
    figure = new_figure(0.9 + 0.3 * len(rows))
    axes = figure.subplots()
    axes.set_xlim(low - padding, high + padding)
    axes.axvspan(-margin, margin, color=GREY, alpha=0.2, linewidth=0)
    axes.axvline(0, color=GREY, linewidth=1)
    for place, row in enumerate(rows):
        _draw_row(axes, place, row, seed_differences(row, reference), axes.get_xlim())
    places = range(len(rows))
    axes.set_yticks(places, [label(row["variant"]) for row in rows])
    axes.set_ylim(len(rows) - 0.4, -0.6)
    verdicts = axes.secondary_yaxis("right")
    verdicts.set_yticks(places, [row["verdict_text"] for row in rows])
    for side in (axes, verdicts):
        side.tick_params(axis="y", length=0, pad=8)
        side.spines[["left", "right"]].set_visible(False)
    axes.grid(axis="x")
    name = label(reference_text(run.reference))
    direction = "; lower is better" * (not metric.higher_is_better)
    axes.set_xlabel(f"difference from {name}, in {axis_unit(metric)}{direction}")
    caption = (
        "Mean paired differences, with 95% intervals that hold for all variants at once. "
        "Each dot is the difference on one seed."
    )
    caption += f" The band is the margin of {margin_text(metric, run.spec.margin)}." * bool(margin)
    return save_figure(figure, "forest", caption)


def _draw_row(axes: Axes, place: int, row: Row, seeds: list[float], edges: Span) -> None:
    marker, colour = _MARKS.get(row["verdict"], ("o", COLOURS[0]))
    ends = interval_of(row)
    if row["low"] is not None:
        axes.plot(ends, [place] * 2, "|-", color=colour, linewidth=1.6)
    axes.plot(seeds, [place + 0.25] * len(seeds), ".", color=colour, alpha=0.6, markersize=4)
    axes.plot([row["delta"]], [place], marker, color=colour)
    for edge, arrow, sign, side in ((edges[0], "<", -1, "left"), (edges[1], ">", 1, "right")):
        if any(sign * (value - edge) > 0 for value in (*ends, *seeds)):
            axes.plot([edge], [place], arrow, color=colour, clip_on=False)
        if sign * (row["delta"] - edge) > 0:
            axes.annotate(
                difference_text(row["metric"], row["delta"], 1),
                (edge, place),
                xytext=(-6 * sign, 2),
                textcoords="offset points",
                ha=side,
                color=colour,
            )
