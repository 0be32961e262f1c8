"""A search's results: the front, the generations, the finalists, and what goes with success."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from engine.experiments.plan import Plan
from engine.experiments.search.generations import FINAL
from engine.experiments.search.ranking import Ranking, effects, rank_candidates
from engine.records.run import Run
from engine.records.search import Candidate, Generation
from hsx_tui.views.run import spaced
from hsx_tui.views.text import MISSING, counted, number, plain, table

MOST_GENERATIONS_SHOWN = 20
COLUMN_WIDTH = 9
WIDTH_BESIDE_MEASURES = 28


def compact(count: float) -> str:
    for size, unit in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if count >= 0.9995 * size:
            return f"{count / size:.3g}{unit}"
    return f"{count:.0f}"


@dataclass(frozen=True)
class Measure:
    title: str
    format: Callable[[float], str]

    def text(self, value: float | None) -> str:
        return MISSING if value is None else self.format(value)


MEASURES = {
    "accuracy": Measure("val %", "{:.2f}".format),
    "latency_ms": Measure("ms", "{:.3f}".format),
    "memory_mb": Measure("MB", "{:.3f}".format),
    "params": Measure("params", compact),
    "flops": Measure("FLOPs", compact),
    "robustness": Measure("robust %", "{:.1f}".format),
    "scaled_accuracy_change": Measure("Δ acc", "{:+.1f}".format),
    "scaled_cost_change": Measure("Δ ms %", "{:+.0f}".format),
}
_PERCENT = MEASURES["accuracy"].text


def front_table(ranking: Ranking, width: int = 100) -> Table:
    """Measures that are no objectives go first when room is short."""
    aims = [goal.name for goal in ranking.objectives]
    known = [name for name in MEASURES if getattr(ranking.front[0], name) is not None]
    has_room = len(known) * COLUMN_WIDTH + WIDTH_BESIDE_MEASURES <= width
    names = [name for name in known if has_room or name in ("accuracy", *aims)]
    schedule = counted(ranking.epochs, "epoch")
    view = table(
        "id",
        *(f">{MEASURES[name].title}" for name in names),
        ">fitness",
        "",
        title=f"Front: {len(ranking.front)} of {len(ranking.ranked)}, at {schedule}",
    )
    for found in ranking.front:
        roles = [role for role in ("fittest", "knee") if ranking.holder(role) is found]
        view.add_row(
            plain(found.id),
            *(MEASURES[name].text(getattr(found, name)) for name in names),
            f"{ranking.fitness[found.id]:.3f}",
            " ".join(roles),
            style="bold" if roles else "",
        )
    return view


def genomes_table(candidates: Sequence[Candidate]) -> Table:
    view = Table.grid(padding=(0, 2))
    view.add_column(no_wrap=True)
    view.add_column(overflow="fold")
    for found in candidates:
        view.add_row(plain(found.id), plain(found.label, "dim"))
    return view


def generations_table(generations: Sequence[Generation]) -> Table:
    """A long search shows evenly spaced generations, with its first and its last."""
    step = -(-len(generations) // MOST_GENERATIONS_SHOWN)
    headings = ["generation", "best", "median", "worst", "front", "hypervolume", "trained s"]
    view = table(*(f">{name}" for name in headings), title="Validation error by generation, %")
    for row in [*generations[:-1:step], generations[-1]]:
        view.add_row(
            str(row.index),
            *map(_PERCENT, (row.best_error, row.median_error, row.worst_error)),
            str(len(row.front)),
            number(row.hypervolume, ".4f"),
            f"{row.train_seconds:,.0f}",
        )
    return view


def effects_table(run: Run, ranking: Ranking) -> Table | None:
    found = effects(run.candidates.values(), ranking.front)
    if not found:
        return None
    subject = "block" if run.spec.search.space == "blocks" else "activation"
    headings = (subject, ">candidates", ">on front", ">accuracy", ">± 2 s.e.")
    view = table(*headings, title="What goes with better results, at equal FLOPs")
    for effect in found:
        is_clear = abs(effect.accuracy) > 2 * effect.standard_error
        view.add_row(
            plain(effect.name),
            str(effect.count),
            str(effect.on_front),
            f"{effect.accuracy:+.1f}",
            f"{2 * effect.standard_error:.1f}",
            style="" if is_clear else "dim",
        )
    return view


def finalists_table(run: Run) -> Table | None:
    finalists = [found for found in run.candidates.values() if found.roles]
    if not finalists:
        return None
    title = f"Finalists, at {counted(run.spec.train.epochs, 'epoch')}"
    view = table("id", "chosen as", ">val %", ">test %", title=title)
    for found in finalists:
        trial = run.trials.get(f"{found.id}{FINAL}")
        outcome = trial and trial.outcome
        view.add_row(
            plain(found.id),
            plain(", ".join(found.roles)),
            _PERCENT(outcome.val_accuracy if outcome else None),
            _PERCENT(found.test_accuracy) if outcome or not trial else trial.status,
        )
    return view


def tally(run: Run) -> Text:
    candidates = list(run.candidates.values())
    search, epochs = run.spec.search, run.spec.train.epochs
    first, full = search.first_epochs(epochs), search.full_epochs(epochs)
    finished = sum(found.status == "finished" for found in candidates)
    words = (
        f"{search.strategy.capitalize()} search: {finished} trained for {counted(first, 'epoch')}"
    )
    if first < full:
        promoted = sum(found.promotion == "finished" for found in candidates)
        words += f", {promoted} of them again for {full}"
    if failed := [found for found in candidates if found.error]:
        words += f"; {len(failed)} failed ({failed[0].id}: {failed[0].error})"
    return plain(words + ".")


def search_view(run: Run, width: int) -> RenderableType:
    """All of a search's results, as `hsx show` prints them."""
    ranking = rank_candidates(run.candidates.values(), run.spec.search.weights)
    if not ranking.front:
        return tally(run)
    return spaced(
        tally(run),
        generations_table(run.generations) if run.generations else None,
        effects_table(run, ranking),
        front_table(ranking, width),
        genomes_table(ranking.front),
        finalists_table(run),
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
    weights = search.weights.by_measure()
    facts = {
        "strategy": search.strategy,
        search.space: ", ".join(choices),
        "objectives": ", ".join(f"{name} {weight:g}" for name, weight in weights.items()),
        "candidates": schedule,
        "ends after": " or ".join(end for end in ends if not end.startswith("0 ")),
        "finalists": finalists if search.finalists else "none",
    }
    view = Table.grid(padding=(0, 2))
    for name, fact in facts.items():
        view.add_row(plain(name, "dim"), plain(fact))
    return view
