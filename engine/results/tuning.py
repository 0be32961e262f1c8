"""What each variant's probes scored, and which values it picked."""

from typing import Any

from engine.base.text import MISSING, listed
from engine.experiments.study.tuning import edges, probe_score, probes_in_order, tuned_values
from engine.records.run import Run, Trial, Variant
from engine.results.tables import Column, Row, Table
from engine.spec.writing import as_typed

MOST_COLUMNS = 6
"""With more recipes than this, the table has only each variant's choice."""


def values_text(values: dict[str, Any]) -> str:
    return " ".join(f"{key.removeprefix('train.')}={as_typed(x)}" for key, x in values.items())


def trial_name(run: Run, trial: Trial) -> str:
    """Name a trial by its variant and its seed, or a probe by the values that it tries."""
    if trial.role == "probe" and trial.config:
        values = tuned_values(run.variants[trial.variant], trial.config.train)
        return f"{trial.variant}, probe {values_text(values)}"
    return f"{trial.variant}, seed {trial.seed}"


def tuning_document(run: Run, variant: Variant, probes: list[Trial]) -> dict[str, Any] | None:
    if variant.tuning is None:
        return None
    return {
        "chosen": None if variant.awaits_tuning else tuned_values(variant, variant.train),
        "edges": edges(variant),
        "probes": [
            {
                "values": tuned_values(variant, recipe),
                "val_accuracy": probe_score(run, probe),
                **probe.model_dump(include={"id", "seed", "status", "error", "reused_from"}),
            }
            for recipe, probe in zip(variant.tuning.recipes, probes_in_order(probes), strict=False)
        ],
    }


def tuning_table(run: Run) -> Table | None:
    rows: list[Row] = []
    tried: dict[str, None] = {}
    for name, probes in run.trials_by_variant(probes=True).items():
        if not (probes and (found := tuning_document(run, run.variants[name], probes))):
            continue
        scores = {values_text(probe["values"]): probe for probe in found["probes"]}
        chosen = values_text(found["chosen"] or {})
        best = scores[chosen]["val_accuracy"] if chosen else None
        tried |= dict.fromkeys(scores)
        rows.append({"variant": name, "chosen": chosen, "val": best, **scores})
    if not rows:
        return None
    columns = [Column("val", "val %", run.metric.format)]
    if len(tried) <= MOST_COLUMNS:
        columns = [Column(text, text, _probe_text) for text in tried]
    title = f"Tuning: validation {run.metric.label} of one probe each, %"
    return Table([Column("variant", "variant"), *columns, Column("chosen", "chosen")], rows, title)


def _probe_text(probe: dict[str, Any]) -> str:
    if probe["val_accuracy"] is not None:
        return f"{probe['val_accuracy']:.2f}"
    return probe["status"] if probe["status"] in ("diverged", "failed") else MISSING


def tuning_warnings(run: Run) -> list[str]:
    """Name the variants whose best value may lie outside its list, and those that have none."""
    at_edge: dict[tuple[str, str, str], list[str]] = {}
    lines = []
    for name, probes in run.trials_by_variant(probes=True).items():
        variant = run.variants.get(name)
        for key, side in edges(variant).items() if variant else ():
            assert variant
            value = as_typed(tuned_values(variant, variant.train)[key])
            at_edge.setdefault((key, value, side), []).append(name)
        if probes and all(probe.status == "diverged" for probe in probes):
            lines.append(f"Every probe of {name} diverged, so it has no seeds; tune lower rates.")
        elif any(probe.status == "failed" for probe in probes):
            lines.append(f"A probe of {name} failed, so it has no seeds until a resume mends that.")
    return lines + [
        f"For {listed(names)}, the best {key} is at the edge of the list: {value}, its {side}. "
        "A better one may lie beyond."
        for (key, value, side), names in at_edge.items()
    ]
