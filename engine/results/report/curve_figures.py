"""The figure of a run's learning curves."""

from matplotlib.ticker import FuncFormatter, MaxNLocator

from engine.records.run import Run, Trial
from engine.results.curves import CurveCache, Quantity, Values, mean_curve
from engine.results.report.drawing import add_legend, line_style, new_figure, save_figure
from engine.results.report.page import SavedFigure

MOST_CURVES = 12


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
