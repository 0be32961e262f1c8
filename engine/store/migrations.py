"""Bringing the stored form of a format 1 run up to format 2, before it is parsed.

Each step leaves a value of format 2 as it is, since a resumed run's log holds events of both.
"""

from typing import Any

from engine.records.base import FORMAT

Stored = dict[str, Any]

_MEASURES = ("accuracy", "params", "flops", "latency_ms", "memory_mb", "robustness",
             "scaled_accuracy_change", "scaled_cost_change")  # fmt: skip
_ROLES = {"full": "promotion", "final": "finalist"}


def migrate_run(run: Stored) -> Stored:
    """`run` has its keyed tables as dicts. Trials get their configs only if they run again."""
    spec = _spec(run["spec"])
    return run | {
        "format": FORMAT,
        "spec": spec,
        "variants": {k: _variant(x, spec) for k, x in run.get("variants", {}).items()},
        "trials": {k: _trial(x, spec) for k, x in run.get("trials", {}).items()},
        "candidates": {k: _candidate(x) for k, x in run.get("candidates", {}).items()},
    }


def migrate_event(event: Stored, spec: Stored) -> Stored:
    """`spec` is the migrated spec of the event's run."""
    match event["event"]:
        case "spec":
            return event | {"spec": _spec(event["spec"])}
        case "trials":
            return event | {"trials": [_trial(trial, spec) for trial in event["trials"]]}
        case "end":
            return _with_outcome(event)
        case "compared":
            return event | {"comparisons": {k: _score(x) for k, x in event["comparisons"].items()}}
        case "variant":
            return event | {"variant": _variant(event["variant"], spec)}
        case "candidate":
            return event | {"candidate": _candidate(event["candidate"])}
    return event


def _spec(spec: Stored) -> Stored:
    # Its trials decayed all parameters, and those that a resume adds must match them.
    return spec | {"train": {"decay_activations": True} | spec["train"]}


def _variant(variant: Stored, spec: Stored) -> Stored:
    """Workers used to fill in the open settings: from the genome, or else with these defaults."""
    genome, train = variant["network"]["genome"] or {}, spec["train"]
    is_sgd = train["optimizer"] == "sgd"
    defaults = {
        "lr": genome.get("learning_rate") or (0.05 if is_sgd else 0.001),
        "batch_size": genome.get("batch_size") or (8 if spec["phases"]["fps"] else 128),
        "weight_decay": 0.0005 if is_sgd else 0.05,
    }
    added = {
        "train": train | {name: value for name, value in defaults.items() if train[name] is None},
        "candidate": variant["name"].removesuffix("-final") if spec["kind"] == "search" else None,
    }
    return added | variant | {"comparison": _score(variant.get("comparison", {}))}


def _score(comparison: Stored) -> Stored:
    return {"score": comparison.get("accuracy")} | comparison


def _trial(trial: Stored, spec: Stored) -> Stored:
    """A search's trial used to have its role at the end of its id."""
    suffixes = trial["id"].split("-")[1:]
    role = next((_ROLES[suffix] for suffix in suffixes if suffix in _ROLES), "screening")
    added = {"role": role, "scaled": "scaled" in suffixes} if spec["kind"] == "search" else {}
    return added | _with_outcome(trial)


def _with_outcome(holder: Stored) -> Stored:
    outcome = holder["outcome"]
    if not outcome or "val" in outcome:
        return holder
    test = {"accuracy": outcome["accuracy"]} | (holder["phases"] or {}).get("metrics", {})
    scores = {"val": {"accuracy": outcome["val_accuracy"]}, "test": test}
    return holder | {"outcome": outcome | scores}


def _candidate(candidate: Stored) -> Stored:
    def with_metrics(measures: Stored) -> Stored:
        return {"metrics": {name: measures.get(name) for name in _MEASURES}} | measures

    screening = candidate["screening"]
    return with_metrics(candidate) | {"screening": screening and with_metrics(screening)}
