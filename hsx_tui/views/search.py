"""A search's results: the front, the generations, the finalists, and what goes with success."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from engine.experiments.search_results import FINAL
from engine.experiments.standings import Standings, effects, standings
from engine.store.records import Run
from engine.store.search_records import Candidate, Generation

MOST_GENERATIONS_SHOWN = 20


def compact(number: float) -> str:
    for size, unit in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if number >= 0.9995 * size:
            return f"{number / size:.3g}{unit}"
    return f"{number:.0f}"


@dataclass(frozen=True)
class Measure:
    title: str
    format: Callable[[float], str]

    def text(self, value: float | None) -> str:
        return "–" if value is None else self.format(value)


MEASURES = {
    "accuracy": Measure("val %", "{:.2f}".format),
    "latency_ms": Measure("ms", "{:.3f}".format),
    "memory_mb": Measure("MB", "{:.2f}".format),
    "params": Measure("params", compact),
    "flops": Measure("FLOPs", compact),
    "robustness": Measure("robust %", "{:.1f}".format),
    "scaled_accuracy_change": Measure("Δ acc", "{:+.1f}".format),
    "scaled_cost_change": Measure("Δ ms %", "{:+.0f}".format),
}
_PERCENT = MEASURES["accuracy"].text


def _table(title: str, left: Sequence[str], right: Sequence[str], caption: str = "") -> Table:
    table = Table(
        title=Text(title, "bold"),
        caption=Text(caption, "dim") if caption else None,
        box=box.SIMPLE_HEAD,
        title_justify="left",
        caption_justify="left",
        show_edge=False,
        pad_edge=False,
        collapse_padding=True,
        min_width=max(len(title), min(len(caption), 60)),
    )
    for heading in left:
        table.add_column(heading, no_wrap=True)
    for heading in right:
        table.add_column(heading, justify="right", no_wrap=True)
    return table


def _epochs(count: int) -> str:
    return f"{count} epoch{'' if count == 1 else 's'}"


def front_table(table: Standings) -> Table:
    names = [name for name in MEASURES if getattr(table.front[0], name) is not None]
    title = f"Front: {len(table.front)} of the {len(table.ranked)} given {_epochs(table.epochs)}"
    headings = [MEASURES[name].title for name in names]
    view = _table(title, ["id"], [*headings, "fitness"])
    view.add_column("")
    for found in table.front:
        roles = [role for role in ("fittest", "knee") if table.holder(role) is found]
        view.add_row(
            Text(found.id),
            *(MEASURES[name].text(getattr(found, name)) for name in names),
            f"{table.fitness[found.id]:.3f}",
            " ".join(roles),
            style="bold" if roles else "",
        )
    return view


def genomes_table(candidates: Sequence[Candidate]) -> Table:
    view = Table.grid(padding=(0, 2))
    view.add_column(no_wrap=True)
    view.add_column(overflow="fold")
    for found in candidates:
        view.add_row(Text(found.id), Text(found.label, "dim"))
    return view


def generations_table(generations: Sequence[Generation]) -> Table:
    """A long search shows evenly spaced generations, with its first and its last."""
    step = -(-len(generations) // MOST_GENERATIONS_SHOWN)
    headings = ["generation", "best", "median", "worst", "front", "hypervolume", "trained s"]
    view = _table("Validation error by generation, %", [], headings)
    for row in [*generations[:-1:step], generations[-1]]:
        view.add_row(
            str(row.index),
            *map(_PERCENT, (row.best_error, row.median_error, row.worst_error)),
            str(len(row.front)),
            "–" if row.hypervolume is None else f"{row.hypervolume:.4f}",
            f"{row.train_seconds:,.0f}",
        )
    return view


def effects_table(run: Run, table: Standings) -> Table | None:
    found = effects(run.candidates.values(), table.front)
    if not found:
        return None
    view = _table(
        "What goes with better results",
        ["block" if run.spec.search.space == "blocks" else "activation"],
        ["candidates", "on front", "points", "±"],
        "Accuracy above the rest at equal FLOPs, ± two standard errors: an association, "
        "which a study can test.",
    )
    for effect in found:
        is_clear = abs(effect.accuracy) > 2 * effect.standard_error
        view.add_row(
            Text(effect.name),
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
    title = f"Finalists, retrained for {_epochs(run.spec.train.epochs)}"
    view = _table(title, ["id", "chosen as"], ["val %", "test %"])
    for found in finalists:
        trial = run.trials.get(f"{found.id}{FINAL}")
        outcome = trial and trial.outcome
        view.add_row(
            Text(found.id),
            Text(", ".join(found.roles)),
            _PERCENT(outcome.val_accuracy if outcome else None),
            _PERCENT(found.test_accuracy) if outcome or not trial else trial.status,
        )
    return view


def tally(run: Run) -> Text:
    candidates = list(run.candidates.values())
    search, epochs = run.spec.search, run.spec.train.epochs
    first, full = search.first_epochs(epochs), search.full_epochs(epochs)
    finished = sum(found.status == "finished" for found in candidates)
    words = f"{search.strategy.capitalize()} search: {finished} trained for {_epochs(first)}"
    if first < full:
        promoted = sum(found.promotion == "finished" for found in candidates)
        words += f", {promoted} of them again for {full}"
    if failed := [found for found in candidates if found.error]:
        words += f"; {len(failed)} failed ({failed[0].id}: {failed[0].error})"
    return Text(words + ".")


def search_view(run: Run) -> RenderableType:
    """All of a search's results, as `hsx show` prints them."""
    table = standings(run.candidates.values(), run.spec.search.weights)
    if not table.front:
        return tally(run)
    parts = [
        generations_table(run.generations) if run.generations else None,
        effects_table(run, table),
        front_table(table),
        genomes_table(table.front),
        finalists_table(run),
    ]
    return Group(tally(run), *(spaced for part in parts if part for spaced in (Text(), part)))
