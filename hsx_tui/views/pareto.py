"""A search's charts: the front on two metrics, one candidate, and progress by generation."""

from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from engine.base.text import compact, counted
from engine.evolution.pareto import front_of
from engine.experiments.search.ranking import Ranking, losses_of, objective
from engine.records.metrics import ACCURACY, METRICS
from engine.records.run import Run
from engine.records.score_text import (
    unit_suffix,
)
from engine.records.search import Candidate, Generation
from engine.results.search import measured, measures
from engine.spec.runtimes import TITLES
from hsx_tui.views.flow import flow
from hsx_tui.views.plot import Axis, Plot, score_axis, short
from hsx_tui.views.text import plain

LOG_FROM_RATIO = 20


def front_on(candidates: Sequence[Candidate], x: str, y: str) -> list[Candidate]:
    """Return the candidates that are non-dominated on these two metrics, from left to right."""
    rows = front_of(losses_of(candidates, [objective(x), objective(y)]))
    return sorted((candidates[row] for row in rows), key=lambda found: found.metrics[x])


def pareto_plot(
    ranking: Ranking, axes: tuple[str, str], current: Candidate, size: tuple[int, int]
) -> Plot:
    """Plot the front over all objectives, with steps that join the best on the two shown."""
    x, y = axes
    known = measures(ranking.metric)
    title = Text.assemble((known[y].title, "bold"), (" by ", "dim"), (known[x].title, "bold"))
    in_more = len(ranking.objectives) > 2 and size[0] > 78
    front = f"  ● front of all {len(ranking.objectives)} objectives" if in_more else "  ● front"
    title.append("  ▲ rival" * bool(ranking.rivals), "red")
    title.append(front, "cyan").append("  ∘ beaten" * (size[0] > 58 or not ranking.rivals), "dim")
    title.append("  ★ fittest" * (size[0] > 62 + 9 * bool(ranking.rivals)), "yellow")
    rivals = [rival for rival in ranking.rivals if is_placed(rival, axes)]
    shown = ranking.ranked + rivals
    plot = Plot(title, _axis(shown, x), _axis(shown, y), *size)

    def point(found: Candidate) -> tuple[float, float]:
        return found.metrics[x], found.metrics[y]

    best = [point(found) for found in front_on(ranking.ranked, x, y)]
    twice_x, twice_y = ([each[n] for each in best for _ in range(2)] for n in range(2))
    if METRICS[x].higher_is_better:
        plot.line(twice_x[:-1], twice_y[1:], "dim cyan")
    else:
        plot.line(twice_x[1:], twice_y[:-1], "dim cyan")
    for found in ranking.ranked:
        plot.mark(*point(found), "∘", "dim")
    for found in ranking.front:
        plot.mark(*point(found), "●", "cyan")
    plot.mark(*point(ranking.ranked[0]), "★", "yellow")
    for rival in rivals:
        plot.mark(*point(rival), "▲", "red")
    if is_placed(current, axes):
        plot.rule(point(current)[0])
        plot.mark(*point(current), "◆", "bold magenta")
    return plot


def is_placed(found: Candidate, axes: tuple[str, str]) -> bool:
    """Whether it has both measures. A rival that cannot be scaled lacks those of a twin."""
    return found.metrics.keys() >= set(axes)


def _axis(candidates: Sequence[Candidate], name: str) -> Axis:
    values = [found.metrics[name] for found in candidates]
    if METRICS[name].unit == "%" and METRICS[name].higher_is_better:
        return score_axis(values)
    log = not METRICS[name].higher_is_better and max(values) > LOG_FROM_RATIO * min(values)
    label = short if METRICS[name].unit or METRICS[name].function else compact
    return Axis.around(values, log=log, room=0.02, label=label)


def roles_of(found: Candidate, ranking: Ranking) -> list[str]:
    if "rival" in found.roles:
        return found.roles
    holders = {role: ranking.holder(role) for role in ("fittest", "knee")}
    roles = [role for role, holder in holders.items() if holder and holder.id == found.id]
    return roles or ["front"] * any(each.id == found.id for each in ranking.front)


def candidate_view(run: Run, found: Candidate, ranking: Ranking, width: int) -> Group:
    """Show a candidate's scores, costs, parents and blocks."""
    roles = " ".join(roles_of(found, ranking))
    heading = Text.assemble(
        ("◆ ", "bold magenta"), plain(found.id, "bold"), "  ", (roles, "yellow")
    )
    shown = (measures(run.metric)[name] for name in measured([found], run.metric))
    headings = {"latency_ms": f"ms in {TITLES[run.spec.runtime]}"}
    figures = [(x.format(found.metrics[x.name]), headings.get(x.name, x.heading)) for x in shown]
    if (in_float := found.float_metrics.get(run.metric.name)) is not None:
        figures.insert(1, (run.metric.format(in_float), "in float"))
    if (score := run.test_score(found)) is not None:
        figures.append((run.metric.format(score), f"test{unit_suffix(run.metric)}, retrained"))
    pieces = [Text.assemble(value, (f" {title}", "dim")) for value, title in figures]
    parts: list[RenderableType] = [heading, flow(pieces, width), _origin(found)]
    if found.layers:
        parts += ["", _layers_table(found, width)]
    if genes := _genes(found):
        parts.append(flow(genes, width))
    for parent in (run.candidates[each] for each in found.parents if each in run.candidates):
        parts += ["", Text.assemble(plain(f"parent {parent.id} "), plain(parent.label, "dim"))]
    return Group(*parts)


def _origin(found: Candidate) -> Text:
    if "rival" in found.roles:
        return plain("Its best probe; it has no part in the search", "dim")
    words = f"Generation {found.generation}"
    if found.parents:
        words += f", from {' × '.join(found.parents)}"
    if found.operators:
        words += f" by {', '.join(dict.fromkeys(found.operators))}"
    return plain(words, "dim")


def _layers_table(found: Candidate, width: int) -> Table:
    """List a candidate's layers. Those of an activation search have no shapes or costs."""
    layers = Table.grid(padding=(0, 1 + (width >= 56)))
    layers.add_column(overflow="fold")
    if not any(layer.shape for layer in found.layers):
        for layer in found.layers:
            layers.add_row(plain(layer.label))
        return layers
    headings = ["output", "params", "MACs"][: 1 + (width >= 38) + (width >= 50)]
    for _ in headings:
        layers.add_column(justify="right", no_wrap=True)
    layers.add_row("block", *headings, style="dim")
    for layer in found.layers:
        kind, bracket, genes = layer.label.partition("(")
        label = Text.assemble(
            plain(kind), plain(f" {genes.removesuffix(')')}" * len(bracket), "dim")
        )
        costs = ["×".join(map(str, layer.shape)), compact(layer.params), compact(layer.flops)]
        layers.add_row(label, *costs[: len(headings)])
    return layers


def _genes(found: Candidate) -> list[Text]:
    names = {"learning_rate": "lr", "batch_size": "batch", "dropout": "dropout"}
    genome = found.genome if isinstance(found.genome, dict) else {}
    return [plain(f"{word} {genome[key]}", "dim") for key, word in names.items() if key in genome]


def errors_plot(run: Run, width: int, height: int) -> Plot:
    """Plot the errors of each generation's candidates, on the schedule that all of them had."""
    lines = (("worst", "▼", "bright_red"), ("median", "•", "yellow"), ("best", "▲", "green"))
    metric = run.metric
    error = "Error %" if metric is ACCURACY else "100−" * metric.higher_is_better + metric.heading
    title = Text.assemble((error, "bold"), (" by generation" * (width > 48 + len(error)), "dim"))
    points = {name: _by_generation(run.generations, f"{name}_error") for name, _, _ in lines}
    values = [value for each in points.values() for _, value in each]
    plot = _generations_plot(title, run, Axis.around(values, log=True), width, height)
    for name, mark, colour in lines:
        title.append(f"  {mark} {name}", colour)
        _trace(plot, points[name], mark, colour)
    return plot


def hypervolume_plot(run: Run, width: int, height: int) -> Plot:
    """Plot the hypervolume on the longest schedule only, as different budgets do not compare."""
    epochs = max((each.epochs for each in run.generations), default=0)
    points = _by_generation([g for g in run.generations if g.epochs == epochs], "hypervolume")
    budget = f" at {counted(epochs, 'epoch')}" if epochs else ""
    title = Text.assemble(("Hypervolume", "bold"), (budget, "dim"))
    plot = _generations_plot(title, run, Axis.around([y for _, y in points]), width, height)
    _trace(plot, points, "•", "cyan")
    return plot


def _by_generation(generations: Sequence[Generation], name: str) -> list[tuple[int, float]]:
    values = ((each.index, getattr(each, name)) for each in generations)
    return [(index, value) for index, value in values if value is not None]


def _generations_plot(title: Text, run: Run, y: Axis, width: int, height: int) -> Plot:
    plot = Plot(title, Axis(0, max(1, len(run.generations) - 1)), y, width, height)
    plot.x_ticks = [tick for tick in plot.x_ticks if tick == int(tick)]
    return plot


def _trace(plot: Plot, points: Sequence[tuple[int, float]], mark: str, colour: str) -> None:
    plot.line([x for x, _ in points], [y for _, y in points], colour)
    for point in points[:: 1 + 3 * len(points) // plot.canvas.width]:
        plot.mark(*point, mark, colour)
