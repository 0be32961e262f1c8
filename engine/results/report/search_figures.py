"""Figures for a search: the front, its progress, and a candidate's architecture."""

from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from engine.base.text import compact, counted
from engine.experiments.search.ranking import Ranking
from engine.records.metrics import ACCURACY, METRICS, Metric
from engine.records.score_text import (
    error_name,
    unit_suffix,
)
from engine.records.search import Candidate, Generation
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
from engine.results.search import measures
from engine.spec.runtimes import TITLES, Runtime


def front(ranking: Ranking, runtime: Runtime) -> SavedFigure:
    """Draw the run's metric against each other objective."""
    metric = ranking.metric
    others = [goal.name for goal in ranking.objectives if goal.name != metric.name] or ["params"]
    columns = min(2, len(others))
    rows = -(-len(others) // columns)
    figure = new_figure(0.5 + 3 * rows)
    panels = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel()
    on_front = {found.id for found in ranking.front}
    dominated = [found for found in ranking.ranked if found.id not in on_front]
    for axes, name in zip(panels, others, strict=False):
        for members, marker, colour in ((dominated, "x", GREY), (ranking.front, "o", COLOURS[1])):
            across = [found.metrics[name] for found in members]
            axes.plot(
                across, [found.score(metric) for found in members], marker, color=colour, ms=5
            )
        rivals = [rival for rival in ranking.rivals if name in rival.metrics]
        if ranking.rivals:
            across, scores = [x.metrics[name] for x in rivals], [x.score(metric) for x in rivals]
            axes.plot(across, scores, "^", color=COLOURS[2], ms=7)
        for number, found in enumerate(each for each in ranking.ranked + rivals if each.roles):
            axes.annotate(
                label(found.id),
                xy=(found.metrics[name], found.score(metric)),
                xytext=(0, -26 - 14 * number),
                textcoords="offset points",
                ha="center",
                arrowprops={"arrowstyle": "-", "color": COLOURS[0], "linewidth": 0.6},
            )
        low, high = axes.dataLim.intervalx
        if METRICS[name].ideal == 0 and high > 10 * low > 0:
            axes.set_xscale("log")
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
            axes.xaxis.set_minor_formatter(NullFormatter())
        axes.xaxis.set_major_formatter(FuncFormatter(_tick))
        where = f" in {TITLES[runtime]}" * (name == "latency_ms")
        axes.set_xlabel(measures(metric)[name].title + where)
        axes.grid()
    for axes in panels[::columns]:
        axes.set_ylabel(f"validation {metric.title}")
    for axes in panels[len(others) :]:
        axes.remove()
    add_legend(
        figure, panels[0].lines, ["dominated", "on the front", *["rival"] * bool(ranking.rivals)]
    )
    caption = (
        f"The Pareto front over all objectives, among the {len(ranking.ranked)} candidates that "
        f"had {counted(ranking.epochs, 'epoch')}. "
        f"Finalists {'and rivals ' * bool(ranking.rivals)}are named."
    )
    return save_figure(figure, "front", caption)


def progress(generations: list[Generation], metric: Metric = ACCURACY) -> SavedFigure:
    figure = new_figure(3.1)
    errors, volume = figure.subplots(1, 2)
    indices = [generation.index for generation in generations]
    kinds = ("best", "median", "worst")
    for number, kind in enumerate(kinds):
        values = [getattr(generation, f"{kind}_error") for generation in generations]
        errors.plot(indices, values, marker=".", **line_style(number))
    volume.plot(indices, [each.hypervolume for each in generations], marker=".", **line_style(0))
    error = f"validation {error_name(metric)}{unit_suffix(metric, ', ')}"
    for axes, title in ((errors, error), (volume, "hypervolume of the front")):
        axes.set(xlabel="generation", ylabel=title)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.grid()
    add_legend(figure, errors.lines, kinds)
    return save_figure(figure, "generations", "Each generation's errors, and the front so far.")


def architecture(candidate: Candidate) -> SavedFigure:
    layers = candidate.layers
    figure = new_figure(0.2 + 0.36 * len(layers))
    axes = figure.subplots()
    axes.set(xlim=(0, 1), ylim=(len(layers) - 0.5, -0.5))
    axes.axis("off")
    axes.plot([0.22, 0.22], [0, len(layers) - 1], color=GREY, linewidth=1)
    box = {"boxstyle": "round,pad=0.35", "facecolor": "#f0f6fb", "edgecolor": COLOURS[1]}
    most = max(1, *(layer.flops for layer in layers))
    for row, layer in enumerate(layers):
        axes.text(0.22, row, label(layer.label), ha="center", va="center", bbox=box)
        if layer.shape:
            axes.text(0.46, row, " × ".join(map(str, layer.shape)), va="center")
            axes.text(0.69, row, f"{compact(layer.params)} params", ha="right", va="center")
            length = 0.17 * layer.flops / most
            axes.barh(row, length, height=0.5, left=0.72, color=COLOURS[6])
            axes.text(0.725 + length, row, f"{compact(layer.flops)} MACs", va="center")
    caption = f"{candidate.id} ({', '.join(candidate.roles) or 'fittest'}), from input to output."
    name = "".join(filter(str.isalnum, candidate.id))
    return save_figure(figure, f"architecture-{name}", caption)


def _tick(value: float, position: int) -> str:
    return compact(value) if value >= 1000 else f"{value:g}"
