"""Figures for any study: the forest plot and the learning curves."""

from matplotlib.ticker import FuncFormatter, MaxNLocator

from engine.records.run import Run, Trial
from engine.results.curves import CurveCache, Quantity, Values, mean_curve
from engine.results.report.drawing import (
    COLOURS,
    GREY,
    add_legend,
    label,
    line_style,
    new_figure,
    save_figure,
)
from engine.results.report.page import SavedFigure

MOST_CURVES = 12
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


def curves(run: Run) -> SavedFigure | None:
    trials = run.trials_by_variant()
    names = [name for name in run.variants if any(trial.epochs for trial in trials[name])]
    if not names:
        return None
    shown = names[:MOST_CURVES]
    figure = new_figure(3.4)
    loss, accuracy = figure.subplots(1, 2)
    for number, name in enumerate(shown):
        loss.plot(*_mean(trials[name], "loss"), **line_style(number))
        accuracy.plot(*_mean(trials[name], "val_score"), marker=".", **line_style(number))
    loss.set_yscale("log")
    loss.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    loss.yaxis.set_minor_formatter(FuncFormatter(_round_minor_label))
    for axes, title in ((loss, "training loss"), (accuracy, f"validation {run.metric.title}")):
        axes.set(xlabel="epoch", ylabel=title)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.grid()
    add_legend(figure, loss.lines, shown)
    of_all = f" of the first {len(shown)} of {len(names)} variants" if names != shown else ""
    return save_figure(figure, "curves", f"Learning curves{of_all}, as means over seeds.")


def _mean(trials: list[Trial], quantity: Quantity) -> tuple[Values, Values]:
    cache = CurveCache()
    mean = mean_curve([cache.curve(each, quantity) for each in trials if each.status != "diverged"])
    return mean.at, mean.values


def _round_minor_label(value: float, position: int) -> str:
    """Matplotlib's own labels on a log axis are formulas, and formulas are switched off."""
    return f"{value:g}" if f"{value:e}"[0] in "25" else ""
