"""A search's tables: the front, the generations, the finalists, and what goes with success."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from engine.base.text import compact, counted
from engine.experiments.search.ranking import Ranking, effects
from engine.records.guessing import (
    guess_warning,
)
from engine.records.metrics import ACCURACY, METRICS, Metric, main_metrics
from engine.records.run import Run
from engine.records.score_text import (
    decimals,
    difference_text,
    error_name,
    score_text,
    unit_suffix,
)
from engine.records.search import Candidate, Generation
from engine.records.selection import mean_scores
from engine.results.shown_metrics import leading_metrics
from engine.results.tables import Column, Note, Row, Table
from engine.spec.runtimes import INT8, TITLES, Runtime

MOST_GENERATIONS_SHOWN = 20


@cache
def measures(metric: Metric) -> dict[str, Metric]:
    """All that a search by this metric can weigh, under the headings that its tables use."""
    found = {metric.name: replace(metric, heading=f"val{unit_suffix(metric)}")}
    found |= {name: each for name, each in METRICS.items() if each.function is None}
    if metric is not ACCURACY:
        name, label = "scaled_accuracy_change", f"improvement in {metric.label} when scaled"
        found[name] = replace(found[name], label=label, heading="Δ score")
    return found


def measured(candidates: Sequence[Candidate], metric: Metric) -> list[str]:
    """The names of the `measures` that all of these candidates have."""
    return [name for name in measures(metric) if all(name in x.metrics for x in candidates)]


def _by(metric: Metric) -> str:
    return "" if metric is ACCURACY else f", by {metric.label}"


def front_table(ranking: Ranking, runtime: Runtime) -> Table:
    rows: list[Row] = []
    for found in ranking.front:
        roles = " ".join(role for role in ("fittest", "knee") if ranking.holder(role) is found)
        own: Row = {"id": found.id, "fitness": ranking.fitness[found.id], "roles": roles}
        own["float_val"] = found.float_metrics.get(ranking.metric.name)
        rows.append({**found.metrics, **own, "style": "bold" if roles else ""})
    rows += [
        {**rival.metrics, "id": rival.id, "roles": "rival"}
        | {"float_val": rival.float_metrics.get(ranking.metric.name)}
        for rival in ranking.rivals
    ]
    shown = (measures(ranking.metric)[name] for name in measured(ranking.front, ranking.metric))
    figures = [Column(each.name, each.heading, each.format) for each in shown]
    if runtime == INT8:
        figures.insert(1, Column("float_val", "float", ranking.metric.format))
    columns = [Column("id", "id"), *figures, Column("fitness", "fitness", "{:.3f}".format)]
    title = f"Front: {len(ranking.front)} of {len(ranking.ranked)}"
    title += f", at {counted(ranking.epochs, 'epoch')}" + _by(ranking.metric)
    if runtime == INT8 or any(column.key == "latency_ms" for column in figures):
        title += f"; {'scores and ' * (runtime == INT8)}ms in {TITLES[runtime]}"
    return Table([*columns, Column("roles", "")], rows, title)


def generations_table(generations: Sequence[Generation], metric: Metric) -> Table:
    """A long search shows evenly spaced generations, with its first and its last."""
    step = -(-len(generations) // MOST_GENERATIONS_SHOWN)
    columns = [
        Column("index", "generation", str),
        *(Column(f"{kind}_error", kind, metric.format) for kind in ("best", "median", "worst")),
        Column("front", "front", lambda front: str(len(front))),
        Column("hypervolume", "hypervolume", "{:.4f}".format),
        Column("train_seconds", "trained s", "{:,.0f}".format),
    ]
    rows = [vars(row) for row in [*generations[:-1:step], generations[-1]]]
    title = f"Validation {error_name(metric)} by generation{unit_suffix(metric, ', ')}"
    return Table(columns, rows, title)


def effects_table(run: Run, ranking: Ranking) -> Table | None:
    metric = run.metric
    rows = [
        vars(effect) | {"style": "dim" * (abs(effect.score) <= 2 * effect.standard_error)}
        for effect in effects(run.candidates.values(), ranking.front, metric)
    ]
    columns = [
        Column("name", "block" if run.spec.search.space == "blocks" else "activation"),
        Column("count", "candidates", str),
        Column("on_front", "on front", str),
        Column("score", metric.heading, lambda score: difference_text(metric, score, 1)),
        Column("standard_error", "± 2 s.e.", lambda error: f"{2 * error:.{decimals(metric) - 1}f}"),
    ]
    title = "What goes with better results, at equal multiply-adds"
    return Table(columns, rows, title) if rows else None


def finalist_row(run: Run, found: Candidate) -> Row:
    """A candidate's roles, and for a finalist or a rival the mean scores of its last trainings."""
    trials = run.final_trials(found)
    row: Row = {"id": found.id, "roles": " ".join(found.roles) or None}
    if test := mean_scores(trials, "test"):
        val = mean_scores(trials, "val")
        row |= {"final_epochs": trials[0].planned_epochs, "val_accuracy": val["accuracy"]}
        row |= {f"test_{metric.name}": test[metric.name] for metric in main_metrics(test)}
        row |= {"val_score": val.get(run.metric.name), "test_score": run.test_score(found)}
        if in_float := mean_scores(trials, "float_test"):
            row["float_test_score"] = in_float.get(run.metric.name)
        if run.rivals:
            row["seeds"] = sum(trial.outcome is not None for trial in trials)
    return row | {"status": trials[0].status if trials else ""}


def finalists_table(run: Run) -> Table | None:
    metric, unit = run.metric, unit_suffix(run.metric)

    def tested(row: Row) -> str:
        return metric.text(row["test_score"]) if "test_score" in row else row["status"]

    rows = [finalist_row(run, found) for found in run.candidates.values() if found.roles]
    rows += [finalist_row(run, x.as_candidate()) for x in run.rivals.values() if rows]
    known = {key.removeprefix("test_") for row in rows for key in row if key.startswith("test_")}
    others = [each for each in leading_metrics(metric, known) if each is not metric]
    columns = [
        Column("id", "id"),
        Column("roles", "chosen as"),
        *[Column("seeds", "seeds", str)] * bool(run.rivals),
        Column("val_score", f"val{unit}", metric.format),
        Column("test_score", f"test{unit}", show=tested),
        *[Column("float_test_score", "float", metric.format)] * (run.spec.runtime == INT8),
        *(Column(f"test_{each.name}", each.heading, each.format) for each in others),
    ]
    title = "Finalists" + " and rivals" * bool(run.rivals)
    title += f", at {counted(run.spec.train.epochs, 'epoch')}{_by(metric)}"
    title += ", in int8" * (run.spec.runtime == INT8)
    return Table(columns, rows, title) if rows else None


def search_conclusion(run: Run, ranking: Ranking) -> str:
    """State the search's result in one sentence."""
    clauses = [f"The search found a front of {len(ranking.front)}"]
    clauses += [
        f"the {' and '.join(found.roles)}, {found.id}, reaches {score_text(run.metric, score)} "
        f"test {run.metric.label}{' in int8' * (run.spec.runtime == INT8)} with "
        f"{compact(found.metrics['params'])} parameters"
        for found in run.candidates.values()
        if (score := run.test_score(found)) is not None
    ]
    if warning := guess_warning(run):
        clauses.append(f"but {warning}")
    return "; ".join(clauses) + "."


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
    if too_slow := sum(found.status == "too slow" for found in candidates):
        limit = f"{search.max_latency_ms:g} ms in {TITLES[run.spec.runtime]}"
        words += f"; {too_slow} over the limit of {limit}, and not trained"
    if failed := [found for found in candidates if found.error and found.status != "too slow"]:
        words += f"; {len(failed)} failed ({failed[0].id}: {failed[0].error})"
    return Note(words + ".")
