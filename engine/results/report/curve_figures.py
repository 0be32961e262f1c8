"""The figures of a run's learning curves."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from engine.base.text import counted
from engine.records.folds import fold_count
from engine.records.run import Run, Trial
from engine.results.curves import (
    SMOOTHING,
    Band,
    Curve,
    CurveCache,
    Quantity,
    mean_curve,
    reference_variant,
    seed_band,
)
from engine.results.report.drawing import (
    COLOURS,
    add_legend,
    label,
    line_style,
    new_figure,
    save_figure,
    set_log_y,
    wrapped_label,
)
from engine.results.report.page import SavedFigure

MOST_TOGETHER = 4
"""With more variants than this, the bands hide each other, so each variant gets a panel."""
PANELS_ACROSS = 4
LETTERS_A_PANEL = 26
MOST_POINTS = 400
MOST_MARKERS = 30
ROOM = 0.04
"""The share of an axis that is left free at each end."""


@dataclass(frozen=True)
class _Summary:
    """One variant's seeds, without those that diverged."""

    mean: Curve
    band: Band
    seeds: int


def curves(run: Run) -> list[SavedFigure]:
    trials = run.trials_by_variant()
    names = [name for name in run.variants if any(trial.epochs for trial in trials[name])]
    if not names:
        return []
    names.sort(key=lambda name: name != reference_variant(run))
    losses = {name: _summarise(trials[name], "loss", SMOOTHING) for name in names}
    scores = {name: _summarise(trials[name], "val_score", 0.0) for name in names}
    score_title = f"validation {run.metric.title}"
    is_loss = not run.metric.higher_is_better
    has_bands = any(len(each.band.at) for each in losses.values())
    means = "as means over " + f"{fold_count(run)} folds and then over " * (fold_count(run) > 1)
    means += "seeds" + ", with bands of ±1 standard deviation" * has_bands
    smoothed = f"The loss is smoothed over {SMOOTHING:.0%} of its points."
    if len(names) <= MOST_TOGETHER:
        figure = _together(losses, scores, score_title, is_loss)
        return [save_figure(figure, "curves", f"Learning curves, {means}. {smoothed}")]
    apart = f"of each variant, {means}. The dashed line is {label(names[0])}."
    return [
        save_figure(
            _apart(losses, "training loss", loss=True),
            "curves",
            f"The training loss {apart} {smoothed}",
        ),
        save_figure(
            _apart(scores, score_title, loss=is_loss),
            "curves-validation",
            f"The validation {run.metric.label} {apart}",
        ),
    ]


def _summarise(trials: list[Trial], quantity: Quantity, smoothing: float) -> _Summary:
    cache = CurveCache()
    seeds = [cache.curve(each, quantity) for each in trials if each.status != "diverged"]
    count = sum(len(seed.at) > 0 for seed in seeds)
    return _Summary(mean_curve(seeds).smoothed(smoothing), seed_band(seeds, smoothing), count)


def _together(
    losses: dict[str, _Summary], scores: dict[str, _Summary], title: str, is_loss: bool
) -> Figure:
    figure = new_figure(3.4)
    left, right = figure.subplots(1, 2)
    for axes, summaries in ((left, losses), (right, scores)):
        for number, summary in enumerate(summaries.values()):
            _draw(axes, summary, line_style(number))
        _set_axes([axes], list(summaries.values()), most_ticks=8, loss=axes is left or is_loss)
    left.set(xlabel="epoch", ylabel="training loss")
    right.set(xlabel="epoch", ylabel=title)
    add_legend(figure, left.lines, [f"{name} ({_seeds(each)})" for name, each in losses.items()])
    return figure


def _apart(summaries: dict[str, _Summary], title: str, *, loss: bool) -> Figure:
    """Draw a panel for each variant, all on the same axes and with the first variant's mean."""
    rows = -(-len(summaries) // PANELS_ACROSS)
    figure = new_figure(0.5 + 1.45 * rows)
    panels = [figure.add_subplot(rows, PANELS_ACROSS, n + 1) for n in range(len(summaries))]
    reference = next(iter(summaries.values()))
    dashed = {"color": COLOURS[0], "linestyle": "--", "linewidth": 0.9}
    for place, (axes, (name, summary)) in enumerate(zip(panels, summaries.items(), strict=True)):
        if summary is reference:
            _draw(axes, summary, dashed)
        else:
            _draw(axes, summary, {"color": COLOURS[1], "linewidth": 1.3})
            _draw_mean(axes, reference.mean, dashed)
        axes.set_title(wrapped_label(name, LETTERS_A_PANEL), loc="left", size=8)
        height, side = (0.97, "top") if loss else (0.03, "bottom")
        axes.text(
            0.98, height, _seeds(summary), ha="right", va=side, size=7, transform=axes.transAxes
        )
        is_lowest = place + PANELS_ACROSS >= len(panels)
        axes.tick_params(labelsize=8, labelleft=place % PANELS_ACROSS == 0, labelbottom=is_lowest)
    _set_axes(panels, list(summaries.values()), most_ticks=5, loss=loss)
    figure.supxlabel("epoch", size=9)
    figure.supylabel(title, size=9)
    return figure


def _seeds(summary: _Summary) -> str:
    return counted(summary.seeds, "seed") if summary.seeds else "diverged"


def _draw(axes: Axes, summary: _Summary, style: dict[str, Any]) -> None:
    band, kept = summary.band, _thinned(len(summary.band.at))
    axes.fill_between(
        band.at[kept], band.low[kept], band.high[kept], color=style["color"], alpha=0.18, lw=0
    )
    _draw_mean(axes, summary.mean, style)


def _draw_mean(axes: Axes, mean: Curve, style: dict[str, Any]) -> None:
    kept = _thinned(len(mean.at))
    marker = "." if len(kept) <= MOST_MARKERS else ""
    axes.plot(
        mean.at[kept], mean.values[kept], marker=marker, markersize=3 * style["linewidth"], **style
    )


def _thinned(count: int) -> list[int]:
    """Choose evenly spread points, as a file that held a long run's every step would be huge."""
    return [round(place) for place in np.linspace(0, count - 1, min(count, MOST_POINTS))]


def _set_axes(
    panels: Sequence[Axes], summaries: Sequence[_Summary], most_ticks: int, *, loss: bool
) -> None:
    """Fit the panels to all curves. Matplotlib's shared axes take quadratic time."""
    values = np.concatenate([each.mean.values for each in summaries])
    log = loss and len(values) > 0 and values.min() > 0
    edges = [edge.values for each in summaries for edge in each.band.edges(log=log, loss=loss)]
    values = np.concatenate([values, *edges])
    scaled = np.log(values) if log else values
    low, high = (scaled.min(), scaled.max()) if len(scaled) else (0, 1)
    room = ROOM * (high - low) if high - low > 1e-6 else 0.1
    epochs = max(each.mean.at.max(initial=1) for each in summaries)
    for axes in panels:
        if log:
            set_log_y(axes, np.exp(low - room), np.exp(high + room), most_ticks)
        else:
            axes.set_ylim(low - room, high + room)
            axes.yaxis.set_major_locator(MaxNLocator(most_ticks, steps=[1, 2, 5, 10]))
        axes.set_xlim(0, epochs * (1 + ROOM))
        axes.xaxis.set_major_locator(MaxNLocator(most_ticks, steps=[1, 2, 5, 10], integer=True))
        axes.grid()
