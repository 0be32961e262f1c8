"""A run as the JSON document that scripts read."""

from typing import Any

from engine.experiments.study.conclusion import conclusion
from engine.records.collapses import warning_about
from engine.records.run import Run, Trial, Variant
from engine.records.selection import default_trial, mean_validation
from engine.results.setup_notes import run_notes


def document(run: Run, name: str = "") -> dict[str, Any]:
    """`name` is the one that the user gave the run after its start, if any."""
    fields = run.model_dump(
        mode="json", include={"created", "ended", "error", "spec", "provenance", "data", "left_out"}
    )
    trials, chosen = run.trials_by_variant(), default_trial(run)
    common = {
        "id": run.id,
        "name": name or run.spec.name,
        "kind": run.spec.kind,
        "status": run.status,
        **fields,
        "variants": [_variant(each, trials[each.name], run) for each in run.variants.values()],
        "chosen": chosen and {"variant": chosen.variant, "seed": chosen.seed},
        "notes": run_notes(run),
    }
    if run.spec.kind == "study":
        return common | {"conclusion": conclusion(run)}
    from engine.experiments.search.generations import search_document

    return common | search_document(run)


def mean_train_seconds(trials: list[Trial]) -> float | None:
    seconds = [trial.outcome.train_seconds for trial in trials if trial.outcome]
    return sum(seconds) / len(seconds) if seconds else None


def _variant(variant: Variant, trials: list[Trial], run: Run) -> dict[str, Any]:
    return {
        "name": variant.name,
        **variant.comparison.model_dump(mode="json"),
        "val_accuracy": mean_validation(trials),
        "train_seconds": mean_train_seconds(trials),
        "latency_ms": variant.latency_ms,
        "sites": variant.sites,
        "trials": [_trial(trial) | {"warning": warning_about(trial, run.data)} for trial in trials],
    }


def _trial(trial: Trial) -> dict[str, Any]:
    scores = ("accuracy", "val_accuracy", "best_epoch", "train_seconds", "params")
    fields = {
        "seed": trial.seed,
        "status": trial.status,
        **{name: getattr(trial.outcome, name, None) for name in scores},
        **trial.model_dump(mode="json", include={"id", "error", "device", "precision", "epochs"}),
    }
    if trial.phases:
        fields["phases"] = trial.phases.model_dump(mode="json", exclude={"timelines"})
    return fields
