"""A run as the JSON document that scripts read. Every released key keeps its meaning."""

from statistics import fmean
from typing import Any

from engine.experiments.study.conclusion import conclusion
from engine.phases.per_phase import per_phase
from engine.records.base import Scores
from engine.records.collapses import warning_about
from engine.records.guessing import (
    guess_score,
    no_better_than_guess,
)
from engine.records.metrics import ACCURACY, METRICS
from engine.records.run import Run, Trial, Variant, differences
from engine.records.search import Candidate, Measures
from engine.records.selection import default_trial, mean_scores
from engine.results.by_video import recorded_scores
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
        "metric": run.metric.name,
        "runtime": run.spec.runtime,
        **run.model_dump(mode="json", include=_RUN_FIELDS),
        "variants": [
            _variant(run, each, trials[each.name], probes[each.name])
            for each in run.variants.values()
        ],
        "chosen": chosen
        and {"variant": chosen.variant, "seed": chosen.seed, "fold": _kept_fold(chosen)},
        "guess": _guess(run),
        "notes": run_notes(run),
    }
    if run.spec.kind == "search":
        return common | _search(run) | (_rivals(run) if run.rivals else {})
    notes = [*coverage_notes(run), *outlook_notes(run), *tuning_warnings(run)]
    return common | {"conclusion": conclusion(run), "verdict_notes": notes}


def differences_document(baseline: Variant, variant: Variant) -> dict[str, Any]:
    pairs = differences(baseline, variant).items()
    return {key: {"baseline": before, "variant": after} for key, (before, after) in pairs}


def _variant(
    run: Run, variant: Variant, trials: list[Trial], probes: list[Trial]
) -> dict[str, Any]:
    row = variant_row(run, variant.name, trials)
    is_compared = guess_score(run) is not None and row["test"] is not None
    is_compared &= not variant.untrained
    return {
        "name": variant.name,
        "accuracy": row.get(ACCURACY.name),
        "score": row["test"],
        **variant.comparison.model_dump(mode="json", exclude={"score"}),
        "val_accuracy": row["val_accuracy"],
        "val_score": row["val"],
        "sd": row["accuracy_sd"],
        "score_sd": row["sd"],
        "beats_guess": variant.name not in no_better_than_guess(run) if is_compared else None,
        "metrics": mean_scores(trials, "test"),
        "float": _in_float(run, trials),
        "untrained": variant.untrained,
        "classes": _classes(run, trials),
        **_by_video(run, trials),
        "train_seconds": row["train_seconds"],
        **{key: row[key] for key in ("params", "flops", "latency_ms")},
        "tuning": tuning_document(run, variant, probes),
        "sites": variant.sites,
        "differences": differences_document(next(iter(run.variants.values())), variant),
        "trials": [_trial(run, trial) for trial in trials],
    }


def _by_video(run: Run, trials: list[Trial]) -> dict[str, Any]:
    if not run.spec.is_video:
        return {}
    results = [trial.phases for trial in trials if trial.phases and trial.phases.metrics]
    empty: dict[str, Any] = {"videos": [], "by_phase": [], "spread": {}}
    return recorded_scores(run, results).document() if results else empty


def _guess(run: Run) -> dict[str, Any] | None:
    if not (run.data and (guess := run.data.guess)):
        return None
    return {
        "class": run.data.classes[guess.label],
        "score": guess_score(run),
        "accuracy": guess.test.get(ACCURACY.name),
        "metrics": guess.test,
    }


def _kept_fold(trial: Trial) -> int | None:
    return trial.outcome.kept_fold + 1 if trial.outcome and trial.outcome.folds else None


def _scores(run: Run, val: Scores, test: Scores) -> dict[str, Any]:
    return {
        "accuracy": test.get(ACCURACY.name),
        "val_accuracy": val.get(ACCURACY.name),
        "score": test.get(run.metric.name),
        "val_score": val.get(run.metric.name),
        "metrics": test,
    }


def _in_float(run: Run, trials: list[Trial]) -> dict[str, Any] | None:
    """The float network's scores, if the others are the int8 network's."""
    val, test = mean_scores(trials, "float_val"), mean_scores(trials, "float_test")
    return _scores(run, val, test) if val else None


def _classes(run: Run, trials: list[Trial]) -> list[dict[str, Any]]:
    """Each class's test precision and recall, as means over the seeds that leave them defined."""
    outcomes = [trial.outcome for trial in trials if trial.outcome and trial.outcome.right]
    if not (outcomes and run.data and (counts := run.data.class_counts.get("test"))):
        return []
    entries = []
    for label, (name, count) in enumerate(zip(run.data.classes, counts, strict=True)):
        # A class's scores are those of its confusion with all the others.
        totals = ((each.right[label], each.predicted[label]) for each in outcomes)
        seeds = [per_phase([[hit, count - hit], [said - hit, 0]])[0] for hit, said in totals]
        entry: dict[str, Any] = {"name": name, "count": count}
        for key in ("precision", "recall"):
            known = [value for seed in seeds if (value := getattr(seed, key)) is not None]
            entry[key] = fmean(known) if known else None
        entries.append(entry)
    return entries


def _trial(run: Run, trial: Trial) -> dict[str, Any]:
    own = {"id", "error", "device", "precision", "role", "config", "reused_from"}
    fields = {
        "seed": trial.seed,
        "status": trial.status,
        **_scores(run, mean_scores([trial], "val"), mean_scores([trial], "test")),
        "float": _in_float(run, [trial]),
        "classes": _classes(run, [trial]),
        "folds": [
            {"fold": number, **_scores(run, fold.val, fold.test), "best_epoch": fold.best_epoch}
            for number, fold in enumerate(trial.outcome.folds if trial.outcome else [], start=1)
        ],
        "kept_fold": _kept_fold(trial),
        **{k: getattr(trial.outcome, k, None) for k in ("best_epoch", "train_seconds", "params")},
        **trial.model_dump(mode="json", include=own),
        "learnt": [x.model_dump() for x in trial.outcome.learnt] if trial.outcome else [],
        "warning": warning_about(trial, run),
        "epochs": [
            x.model_dump()
            | {"fold": x.fold + 1, "val_accuracy": x.val_score if run.metric is ACCURACY else None}
            for x in trial.epochs
        ],
    }
    if trial.phases:
        fields["phases"] = trial.phases.model_dump(mode="json", exclude={"timelines"})
    return fields


def _search(run: Run) -> dict[str, Any]:
    """What a search adds to the document. A fitness compares only within one `epochs`."""
    from engine.experiments.search.ranking import effects, rank_run

    candidates, ranking = run.candidates.values(), rank_run(run)
    fitness = rank_run(run, first=True).fitness | ranking.fitness
    on_accuracy = {effect.name: effect.score for effect in effects(candidates, ranking.front)}
    trials = run.trials_by_variant()
    entries = {
        found.id: {
            **_measures(run, found),
            **found.model_dump(
                mode="json", exclude={"arrival", "clock", "metrics", "float_metrics"}
            ),
            "screening": found.screening and _measures(run, found.screening),
            **_test_scores(run, found),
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
        "effects": [
            vars(effect) | {"accuracy": on_accuracy[effect.name]}
            for effect in effects(candidates, ranking.front, run.metric)
        ],
        "candidates": list(entries.values()),
    }


def _rivals(run: Run) -> dict[str, Any]:
    """What rivals add to a search's document."""
    from engine.results import rivals

    entries = [
        _measures(run, rival)
        | rivals.rival_document(run, rival)
        | _test_scores(run, rival.as_candidate())
        for rival in run.rivals.values()
    ]
    return {
        "rivals": entries,
        "verdicts": rivals.verdicts_document(run),
        "conclusion": rivals.rivals_conclusion(run),
        "verdict_notes": [*rivals.recipe_notes(run), *rivals.verdict_notes(run)],
    }


def _test_scores(run: Run, found: Candidate) -> dict[str, float | None]:
    in_float = mean_scores(run.final_trials(found), "float_test")
    return {
        "test_accuracy": run.test_score(found, ACCURACY),
        "test_score": run.test_score(found),
        "float_test_score": in_float.get(run.metric.name),
    }


def _measures(run: Run, measures: Measures) -> dict[str, Any]:
    names = (name for name, metric in METRICS.items() if not metric.needs_video)
    score = measures.metrics.get(run.metric.name)
    in_float = measures.float_metrics.get(run.metric.name)
    return {
        "epochs": measures.epochs,
        "score": score,
        "float_score": in_float,
        **dict.fromkeys(names),
        **measures.metrics,
    }
