"""A search's plan and its results, as the terminal prints them."""

from rich.console import RenderableType
from rich.table import Table

from engine.base.text import counted
from engine.experiments.plan import Plan
from engine.experiments.search.ranking import rank_run
from engine.records.run import Run
from engine.results import search
from engine.results.study import other_metrics_table
from engine.spec.runtimes import TITLES
from hsx_tui.views.tables import spaced
from hsx_tui.views.text import facts_table

COLUMN_WIDTH = 9
WIDTH_BESIDE_MEASURES = 28


def search_view(run: Run, width: int) -> RenderableType:
    """Show a search's results. A narrow screen drops the metrics that are not objectives."""
    ranking = rank_run(run)
    if not ranking.front:
        return spaced(search.tally(run))
    known = search.measured(ranking.front, run.metric)
    spare = set(known) - {run.metric.name, *(goal.name for goal in ranking.objectives)}
    has_room = len(known) * COLUMN_WIDTH + WIDTH_BESIDE_MEASURES <= width
    return spaced(
        search.tally(run),
        search.generations_table(run.generations, run.metric) if run.generations else None,
        search.effects_table(run, ranking),
        search.front_table(ranking, run.spec.runtime).without([] if has_room else spare),
        facts_table({found.id: found.label for found in ranking.front}),
        search.finalists_table(run),
        other_metrics_table(run),
    )


def search_plan_view(plan: Plan) -> Table:
    search, epochs = plan.spec.search, plan.spec.train.epochs
    first, full = search.first_epochs(epochs), search.full_epochs(epochs)
    schedule = counted(first, "epoch") + (f"; the promising get {full}" if first < full else "")
    if search.scaling:
        schedule += f"; each again {search.scale_factor:g} × {search.scaling}"
    ends = [
        f"{counted(search.generation_limit or 0, 'generation')} of {search.population}",
        counted(search.trainings or 0, "training"),
        f"{search.minutes or 0:g} min",
    ]
    choices = search.activations
    if search.space == "blocks":
        choices = [f"{search.depths[0]} to {search.max_depth} of {search.blocks[0]}"]
        choices += search.blocks[1:]
    finalists = f"{' and '.join(search.finalists)}, for {counted(epochs, 'epoch')}"
    weights = search.weights.by_measure(plan.spec.metric)
    limit = search.max_latency_ms
    facts = {
        "strategy": search.strategy,
        search.space: ", ".join(choices),
        "objectives": ", ".join(f"{name} {weight:g}" for name, weight in weights.items()),
        **({"limit": f"{limit:g} ms in {TITLES[plan.spec.runtime]}"} if limit else {}),
        "candidates": schedule,
        "ends after": " or ".join(end for end in ends if not end.startswith("0 ")),
        "finalists": finalists if search.finalists else "none",
    }
    return facts_table(facts)
