"""A run as the JSON document that scripts read. Every released key keeps its meaning."""

from typing import Any

from engine.experiments.study.conclusion import conclusion
from engine.records.collapses import warning_about
from engine.records.metrics import METRICS
from engine.records.run import Run, Trial, Variant, differences
from engine.records.search import Measures
from engine.records.selection import default_trial, mean_scores
from engine.results.setup_notes import run_notes
from engine.results.study import variant_row
from engine.results.tuning import tuning_document, tuning_warnings
from engine.results.verdict_notes import coverage_notes, outlook_notes

_RUN_FIELDS = {
    "id",
    "status",
    "created",
    "ended",
    "error",
    "spec",
    "provenance",
    "data",
    "left_out",
}


def document(run: Run, name: str = "") -> dict[str, Any]:
    """Build the JSON document. `name` is the run's new name, if the user has given it one."""
    trials, chosen = run.trials_by_variant(), default_trial(run)
    probes = run.trials_by_variant(probes=True)
    common = {
        "id": run.id,
        "name": name or run.spec.name,
        "kind": run.spec.kind,
        **run.model_dump(mode="json", include=_RUN_FIELDS),
        "variants": [
            _variant(run, each, trials[each.name], probes[each.name])
            for each in run.variants.values()
        ],
        "chosen": chosen and {"variant": chosen.variant, "seed": chosen.seed},
        "notes": run_notes(run),
    }
    if run.spec.kind == "search":
        return common | _search(run)
    notes = [*coverage_notes(run), *outlook_notes(run), *tuning_warnings(run)]
    return common | {"conclusion": conclusion(run), "verdict_notes": notes}


def differences_document(baseline: Variant, variant: Variant) -> dict[str, Any]:
    pairs = differences(baseline, variant).items()
    return {key: {"baseline": before, "variant": after} for key, (before, after) in pairs}


def _variant(
    run: Run, variant: Variant, trials: list[Trial], probes: list[Trial]
) -> dict[str, Any]:
    row = variant_row(run, variant.name, trials)
    return {
        "name": variant.name,
        "accuracy": row["test"],
        **variant.comparison.model_dump(mode="json", exclude={"score"}),
        "val_accuracy": row["val"],
        "metrics": mean_scores(trials, "test"),
        "train_seconds": row["train_seconds"],
        **{key: row[key] for key in ("sd", "params", "flops", "latency_ms")},
        "tuning": tuning_document(run, variant, probes),
        "sites": variant.sites,
        "differences": differences_document(next(iter(run.variants.values())), variant),
        "trials": [_trial(run, trial) for trial in trials],
    }


def _trial(run: Run, trial: Trial) -> dict[str, Any]:
    test, own = (
        mean_scores([trial], "test"),
        {"id", "error", "device", "precision", "role", "config", "reused_from"},
    )
    fields = {
        "seed": trial.seed,
        "status": trial.status,
        "accuracy": test.get("accuracy"),
        "val_accuracy": mean_scores([trial], "val").get("accuracy"),
        "metrics": test,
        **{k: getattr(trial.outcome, k, None) for k in ("best_epoch", "train_seconds", "params")},
        **trial.model_dump(mode="json", include=own),
        "learnt": [x.model_dump() for x in trial.outcome.learnt] if trial.outcome else [],
        "warning": warning_about(trial, run),
        "epochs": [
            x.model_dump(exclude={"val_score"}) | {"val_accuracy": x.val_score}
            for x in trial.epochs
        ],
    }
    if trial.phases:
        fields["phases"] = trial.phases.model_dump(mode="json", exclude={"timelines"})
    return fields


def _search(run: Run) -> dict[str, Any]:
    """What a search adds to the document. A fitness compares only within one `epochs`."""
    from engine.experiments.search.ranking import effects, rank_candidates

    candidates, weights = run.candidates.values(), run.spec.search.weights
    ranking = rank_candidates(candidates, weights)
    fitness = rank_candidates(candidates, weights, first=True).fitness | ranking.fitness
    trials = run.trials_by_variant()
    entries = {
        found.id: {
            **_measures(found),
            **found.model_dump(mode="json", exclude={"arrival", "clock", "metrics"}),
            "screening": found.screening and _measures(found.screening),
            "test_accuracy": run.test_score(found),
            "fitness": fitness.get(found.id),
            "train_seconds": sum(e.seconds for x in trials.get(found.id, []) for e in x.epochs),
        }
        for found in candidates
    }
    return {
        "objectives": [goal.name for goal in ranking.objectives],
        "front": [entries[found.id] for found in ranking.front],
        "finalists": [entries[found.id] for found in candidates if found.roles],
        "generations": [generation.model_dump(mode="json") for generation in run.generations],
        "effects": [vars(effect) for effect in effects(candidates, ranking.front)],
        "candidates": list(entries.values()),
    }


def _measures(measures: Measures) -> dict[str, Any]:
    names = (name for name, metric in METRICS.items() if not metric.needs_video)
    return {"epochs": measures.epochs, **dict.fromkeys(names), **measures.metrics}
