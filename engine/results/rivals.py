"""A search's rivals: the recipes that they picked, and each finalist's verdict against them."""

from dataclasses import replace
from typing import Any

from engine.base.text import MISSING, compact, counted, listed
from engine.experiments.search.probing import (
    GENE_NAMES,
    most_probes,
    probes_of,
    recipe_of,
    recipe_text,
)
from engine.experiments.study.conclusion import conclusion
from engine.experiments.study.tuning import probe_score
from engine.records.rival_studies import rival_studies
from engine.records.run import Rival, Run
from engine.results.study import lost_trials, study_table
from engine.results.tables import Column, Note, Row, Table, note_of
from engine.results.verdict_notes import coverage_notes, outlook_notes
from engine.spec import Spec
from engine.spec.runtimes import INT8, TITLES

COSTS = {"flops": "multiply-adds", "params": "parameters", "latency_ms": "latency"}
"""The costs that stand beside a verdict."""


def verdict_rows(study: Run) -> list[Row]:
    """The rival's row and then the finalists', each with its costs over the rival's."""
    rival, *finalists = study_table(study).rows
    for row in finalists:
        for key in COSTS:
            row[f"{key}_ratio"] = row[key] / rival[key] if row[key] and rival[key] else None
    return [rival, *finalists]


def verdict_tables(run: Run) -> list[Table]:
    tables = []
    for study in rival_studies(run):
        table = study_table(study).without(
            ["val", "float_test", "sd", "train_seconds", "latency_ms"]
        )
        costs = [
            _cost_column("flops", "MACs"),
            _cost_column("params", "params"),
            _cost_column("latency_ms", "latency"),
        ]
        columns = [replace(table.columns[0], heading="network"), *table.columns[1:], *costs]
        title = f"Against {study.reference}, on test {run.metric.label}"
        title += " in int8" * (run.spec.runtime == INT8)
        title += f"; latency in {TITLES[run.spec.runtime]}"
        tables.append(Table(columns, verdict_rows(study), title))
    return tables


def _cost_column(key: str, heading: str) -> Column:
    def show(row: Row) -> str:
        if f"{key}_ratio" in row or not row[key]:
            return _ratio_text(row.get(f"{key}_ratio"))
        return f"{row[key]:.3g} ms" if key == "latency_ms" else compact(row[key])

    return Column(key, heading, show=show)


def _ratio_text(ratio: float | None) -> str:
    return MISSING if ratio is None else f"{ratio:.2f}×" if ratio >= 0.1 else f"{ratio:.2g}×"


def rivals_conclusion(run: Run) -> str:
    """A line for each rival: the verdicts in one sentence, and the finalists' costs in another."""
    lines = []
    names = COSTS | {"latency_ms": f"latency in {TITLES[run.spec.runtime]}"}
    for study in rival_studies(run):
        clauses = []
        for row in verdict_rows(study)[1:]:
            ratios = {name: row[f"{key}_ratio"] for key, name in names.items()}
            if costs := [f"{_ratio_text(x)} the {name}" for name, x in ratios.items() if x]:
                clauses.append(f"{row['variant']} has {listed(costs)}")
        beside = f" Beside {study.reference}, {'; '.join(clauses)}." * bool(clauses)
        lines.append(conclusion(study) + beside)
    return "\n".join(lines)


def recipe_notes(run: Run) -> list[str]:
    """A sentence for each rival on how it came by its recipe."""
    notes = []
    for rival in run.rivals.values():
        probes = [probe for probe in probes_of(run, rival) if not probe.scaled]
        if rival.recipe is None:
            ended = sum(probe.ended for probe in probes)
            notes.append(f"The rival {rival.name} has had {counted(ended, 'probe')} so far.")
        elif rival.recipe:
            notes.append(
                f"The rival {rival.name} picked {recipe_text(rival.recipe)} from the candidates' "
                f"range, by the validation {run.metric.label} of {counted(len(probes), 'probe')} "
                f"of {counted(rival.epochs, 'epoch')}."
            )
        else:
            notes.append(
                f"The rival {rival.name} had no recipe to pick, and trained with lr "
                f"{rival.train.lr:g}, batch {rival.train.batch_size}."
            )
        if failed := [probe for probe in probes if probe.status == "failed"]:
            notes.append(
                f"{counted(len(failed), 'probe')} of {rival.name} failed, so it may lack its best "
                f"recipe ({failed[0].id}: {failed[0].error})."
            )
    return notes


def verdict_notes(run: Run) -> list[str]:
    notes = []
    for study in rival_studies(run):
        whose = f"Against {study.reference}: " * (len(run.rivals) > 1)
        notes += [*coverage_notes(study), *(whose + note for note in outlook_notes(study))]
    return list(dict.fromkeys(notes))


def rival_notes(run: Run) -> list[Note | None]:
    lost = {x.text: x for x in map(lost_trials, rival_studies(run)) if x}
    return [*lost.values(), note_of([*recipe_notes(run), *verdict_notes(run)], "note")]


def probing_text(spec: Spec, rival: Rival) -> str:
    """What a rival will do before the search, as the plan says it."""
    epochs = counted(spec.search.full_epochs(spec.train.epochs), "epoch")
    unscaled = "; it cannot be scaled" * bool(spec.search.scaling and not rival.twin)
    if not rival.choices:
        recipe = f"lr {rival.train.lr:g}, batch {rival.train.batch_size}"
        return f"{rival.name} trains for {epochs} with {recipe}{unscaled}"
    genes = listed([GENE_NAMES[gene] for gene in rival.choices])
    return (
        f"{rival.name} picks its {genes} in up to {most_probes(rival)} probes of {epochs}{unscaled}"
    )


def rival_document(run: Run, rival: Rival) -> dict[str, Any]:
    """A rival's fields in the JSON document, but for its measures."""
    probes = [
        {
            "values": recipe_of(rival, probe.config),
            "val_score": probe_score(run, probe),
            **probe.model_dump(include={"id", "scaled", "status", "error"}),
        }
        for probe in probes_of(run, rival)
        if probe.config
    ]
    return {
        "id": rival.name,
        "label": rival.label,
        "model": rival.network.model,
        "genome": rival.network.genome,
        "recipe": rival.recipe,
        "probes": probes,
    }


def verdicts_document(run: Run) -> list[dict[str, Any]]:
    """An entry for each finalist against each rival."""
    entries = []
    for study in rival_studies(run):
        rival, *finalists = verdict_rows(study)
        for row in finalists:
            variant = study.variants[row["variant"]]
            names = {"finalist": variant.name, "candidate": variant.candidate}
            names |= {"rival": study.reference, "rival_score": rival["test"]}
            ratios = {f"{key}_ratio": row[f"{key}_ratio"] for key in COSTS}
            entries.append(names | variant.comparison.model_dump(mode="json") | ratios)
    return entries
