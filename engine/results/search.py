"""A search's tables: the front, the generations, the finalists, and what goes with success."""

from collections.abc import Sequence

from engine.base.text import counted
from engine.experiments.search.ranking import Ranking, effects
from engine.records.metrics import ACCURACY, METRICS, main_metrics
from engine.records.run import Run
from engine.records.search import Candidate, Generation
from engine.results.tables import Column, Note, Row, Table

MOST_GENERATIONS_SHOWN = 20
MEASURES = {
    name: Column(name, "val %" if metric is ACCURACY else metric.heading, metric.format)
    for name, metric in METRICS.items()
    if metric is ACCURACY or metric.function is None
}
"""A column for each metric that a search can weigh."""


def measured(candidates: Sequence[Candidate]) -> list[str]:
    """The metrics of `MEASURES` that all of these candidates have."""
    return [name for name in MEASURES if all(name in found.metrics for found in candidates)]


def front_table(ranking: Ranking) -> Table:
    rows: list[Row] = []
    for found in ranking.front:
        roles = " ".join(role for role in ("fittest", "knee") if ranking.holder(role) is found)
        own = {"id": found.id, "fitness": ranking.fitness[found.id], "roles": roles}
        rows.append({**found.metrics, **own, "style": "bold" if roles else ""})
    figures = [MEASURES[name] for name in measured(ranking.front)]
    columns = [Column("id", "id"), *figures, Column("fitness", "fitness", "{:.3f}".format)]
    title = f"Front: {len(rows)} of {len(ranking.ranked)}, at {counted(ranking.epochs, 'epoch')}"
    return Table([*columns, Column("roles", "")], rows, title)


def generations_table(generations: Sequence[Generation]) -> Table:
    """A long search shows evenly spaced generations, with its first and its last."""
    step = -(-len(generations) // MOST_GENERATIONS_SHOWN)
    columns = [
        Column("index", "generation", str),
        *(Column(f"{kind}_error", kind, ACCURACY.format) for kind in ("best", "median", "worst")),
        Column("front", "front", lambda front: str(len(front))),
        Column("hypervolume", "hypervolume", "{:.4f}".format),
        Column("train_seconds", "trained s", "{:,.0f}".format),
    ]
    rows = [vars(row) for row in [*generations[:-1:step], generations[-1]]]
    return Table(columns, rows, "Validation error by generation, %")


def effects_table(run: Run, ranking: Ranking) -> Table | None:
    rows = [
        vars(effect) | {"style": "dim" * (abs(effect.accuracy) <= 2 * effect.standard_error)}
        for effect in effects(run.candidates.values(), ranking.front)
    ]
    columns = [
        Column("name", "block" if run.spec.search.space == "blocks" else "activation"),
        Column("count", "candidates", str),
        Column("on_front", "on front", str),
        Column("accuracy", ACCURACY.heading, "{:+.1f}".format),
        Column("standard_error", "± 2 s.e.", lambda error: f"{2 * error:.1f}"),
    ]
    title = "What goes with better results, at equal multiply-adds"
    return Table(columns, rows, title) if rows else None


def finalist_row(run: Run, found: Candidate) -> Row:
    """A candidate's roles, and for a finalist the scores of its retraining."""
    trial = run.final_trial(found)
    row: Row = {"id": found.id, "roles": " ".join(found.roles) or None}
    if trial and trial.outcome:
        test = trial.outcome.test
        row |= {"final_epochs": trial.planned_epochs, "val_accuracy": trial.outcome.val["accuracy"]}
        row |= {f"test_{metric.name}": test[metric.name] for metric in main_metrics(test)}
    return row | {"status": trial.status if trial else ""}


def finalists_table(run: Run) -> Table | None:
    def tested(row: Row) -> str:
        return ACCURACY.text(row["test_accuracy"]) if "test_accuracy" in row else row["status"]

    rows = [finalist_row(run, found) for found in run.candidates.values() if found.roles]
    others = main_metrics(key.removeprefix("test_") for row in rows for key in row)[1:]
    columns = [
        Column("id", "id"),
        Column("roles", "chosen as"),
        Column("val_accuracy", "val %", ACCURACY.format),
        Column("test_accuracy", "test %", show=tested),
        *(Column(f"test_{metric.name}", metric.heading, metric.format) for metric in others),
    ]
    title = f"Finalists, at {counted(run.spec.train.epochs, 'epoch')}"
    return Table(columns, rows, title) if rows else None


def tally(run: Run) -> Note:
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
    return Note(words + ".")
