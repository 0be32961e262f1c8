"""A search's plan and its results, as the terminal prints them."""

from rich.console import RenderableType
from rich.table import Table

from engine.base.text import counted
from engine.experiments.plan import Plan
from engine.experiments.search.ranking import rank_run
from engine.records.metrics import METRICS
from engine.records.run import Run
from engine.records.score_text import margin_text
from engine.results import rivals, search
from engine.results.study import other_metrics_table
from engine.results.tables import note_of
from engine.spec.runtimes import TITLES
from engine.spec.sections import FIRST_SEEDS
from hsx_tui.views.tables import Part, spaced
from hsx_tui.views.text import facts_table

COLUMN_WIDTH = 9
WIDTH_BESIDE_MEASURES = 28
WIDTH_FOR_WHOLE_VERDICTS = 100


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
        facts_table({found.id: found.label for found in ranking.front + ranking.rivals}),
        search.finalists_table(run),
        other_metrics_table(run),
    )


def verdict_parts(run: Run, width: int) -> list[Part]:
    """The end of a search with rivals. The finalists' table has what a narrow screen drops."""
    hidden = ["seeds", "test"] * (width < WIDTH_FOR_WHOLE_VERDICTS)
    tables = [table.without(hidden) for table in rivals.verdict_tables(run)]
    return [
        *tables,
        *rivals.rival_notes(run),
        note_of(filter(None, [rivals.rivals_conclusion(run)]), "lead"),
    ]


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
    return facts_table(facts | (_rival_facts(plan) if plan.rivals else {}))


def _rival_facts(plan: Plan) -> dict[str, str]:
    spec = plan.spec
    lines = [rivals.probing_text(spec, rival) for rival in plan.rivals]
    lines.append("rivals go first, outside the search's budget and caps")
    seeds = f"{spec.first_seeds} to " * (spec.seeds is None) + counted(spec.most_seeds, "seed")
    verdicts = f"each finalist and rival gets {seeds} of {counted(spec.train.epochs, 'epoch')}"
    if not spec.search.finalists:
        verdicts = "none, as there are no finalists"
    elif spec.first_seeds < FIRST_SEEDS:
        verdicts += f"; a verdict takes {FIRST_SEEDS}"
    else:
        verdicts += f"; equivalent within {margin_text(METRICS[spec.metric], spec.margin)}"
    return {"rivals": "\n".join(lines), "verdicts": verdicts}
