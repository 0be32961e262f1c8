"""What each variant's probes scored, and which values it picked."""

from statistics import fmean
from typing import Any

from engine.base.text import MISSING, listed
from engine.experiments.study.tuning import edges, probe_score, probes_in_order, tuned_values
from engine.records.folds import fold_count
from engine.records.metrics import ACCURACY
from engine.records.run import Run, Trial, Variant
from engine.records.score_text import (
    unit_suffix,
)
from engine.records.selection import mean_scores
from engine.results.tables import Column, Row, Table
from engine.spec.writing import as_typed

MOST_COLUMNS = 6
"""With more recipes than this, the table has only each variant's choice."""


def values_text(values: dict[str, Any]) -> str:
    return " ".join(f"{key.removeprefix('train.')}={as_typed(x)}" for key, x in values.items())


def trial_name(run: Run, trial: Trial) -> str:
    """Name a trial by its variant and its seed, or a probe by the values that it tries."""
    if trial.role == "probe" and trial.variant in run.rivals:
        return f"{trial.variant}, probe {trial.id}"
    if trial.role == "probe" and trial.config:
        values = tuned_values(run.variants[trial.variant], trial.config.train)
        return f"{trial.variant}, probe {values_text(values)}"
    return f"{trial.variant}, seed {trial.seed}"


def choices(variant: Variant) -> dict[int, list[int]]:
    """The folds, counted from 0, that chose each recipe, by its index. One split is one fold."""
    found: dict[int, list[int]] = {}
    if variant.tuning and variant.tuning.chosen is not None:
        for fold, index in enumerate(variant.tuning.by_fold or [variant.tuning.chosen]):
            found.setdefault(index, []).append(fold)
    return found


def chosen_text(variant: Variant) -> str:
    """The values that it chose. Where its folds disagree, each comes with their number."""
    chosen = sorted(choices(variant).items(), key=lambda pair: -len(pair[1]))
    return ", ".join(
        values_text(_values(variant, index)) + f" ×{len(folds)}" * (len(chosen) > 1)
        for index, folds in chosen
    )


def chosen_edges(variant: Variant) -> dict[tuple[str, str, str], list[int]]:
    """The folds that chose a value at the edge of its list, by the key, the value and the side."""
    found: dict[tuple[str, str, str], list[int]] = {}
    for index, folds in choices(variant).items():
        for key, side in _edges(variant, index).items():
            value = as_typed(_values(variant, index)[key])
            found.setdefault((key, value, side), []).extend(folds)
    return found


def _values(variant: Variant, index: int) -> dict[str, Any]:
    return tuned_values(variant, variant.recipes[index])


def _edges(variant: Variant, index: int) -> dict[str, str]:
    return edges(variant.model_copy(update={"train": variant.recipes[index]}))


def tuning_document(run: Run, variant: Variant, probes: list[Trial]) -> dict[str, Any] | None:
    if variant.tuning is None:
        return None
    return {
        "chosen": None if variant.awaits_tuning else tuned_values(variant, variant.train),
        "edges": edges(variant),
        "by_fold": [
            {"fold": fold, "chosen": _values(variant, index), "edges": _edges(variant, index)}
            for fold, index in enumerate(variant.tuning.by_fold, start=1)
        ],
        "probes": [
            {
                "values": tuned_values(variant, recipe),
                "val_accuracy": mean_scores([probe], "val").get(ACCURACY.name),
                "val_score": probe_score(run, probe),
                **probe.model_dump(include={"id", "seed", "status", "error", "reused_from"}),
            }
            for recipe, probe in zip(variant.tuning.recipes, probes_in_order(probes), strict=False)
        ],
    }


def tuning_table(run: Run) -> Table | None:
    """With folds, a variant has a row for each choice, scored on the folds that made it."""
    rows: list[Row] = []
    tried: dict[str, None] = {}
    metric, has_folds = run.metric, fold_count(run) > 1
    for name, probes in run.trials_by_variant(probes=True).items():
        if not (probes and (variant := run.variants[name]).tuning):
            continue
        texts = [values_text(tuned_values(variant, recipe)) for recipe in variant.recipes]
        named = dict(zip(texts, probes_in_order(probes), strict=False))
        tried |= dict.fromkeys(named)
        for chosen, folds in (
            {texts[k]: x for k, x in choices(variant).items()} or {"": []}
        ).items():
            scores = {text: _probe_text(run, x, folds * has_folds) for text, x in named.items()}
            own = {"chosen": chosen, "val": scores.get(chosen), "folds": _numbers(folds)}
            rows.append({"variant": name, **own, **scores})
    if not rows:
        return None
    columns = [Column("val", f"val{unit_suffix(metric)}", str)]
    if len(tried) <= MOST_COLUMNS:
        columns = [Column(text, text, str) for text in tried]
    columns = [Column("variant", "variant"), *columns, Column("chosen", "chosen")]
    title = f"Tuning: validation {metric.label} of one probe each{unit_suffix(metric, ', ')}"
    return Table(columns + [Column("folds", "by folds")] * has_folds, rows, title)


def _probe_text(run: Run, probe: Trial, folds: list[int]) -> str:
    """Its mean score over these folds, or without any its score as a whole."""
    if probe.outcome is None:
        return probe.status if probe.status in ("diverged", "failed") else MISSING
    parts = [probe.outcome.folds[fold].val for fold in folds] or [probe.outcome.val]
    scores = [part[run.metric.name] for part in parts if run.metric.name in part]
    return run.metric.text(fmean(scores) if scores else None)


def _numbers(folds: list[int]) -> str:
    return ", ".join(str(fold + 1) for fold in folds)


def tuning_warnings(run: Run) -> list[str]:
    """Name the variants whose best value may lie outside its list, and those that have none."""
    at_edge: dict[tuple[str, str, str], list[str]] = {}
    lines = []
    for name, probes in run.trials_by_variant(probes=True).items():
        variant = run.variants.get(name)
        for edge, folds in chosen_edges(variant).items() if variant else ():
            share = f" in {len(folds)} of {fold_count(run)} folds"
            at_edge.setdefault(edge, []).append(name + share * (len(folds) < fold_count(run)))
        if probes and all(probe.status == "diverged" for probe in probes):
            lines.append(f"Every probe of {name} diverged, so it has no seeds; tune lower rates.")
        elif any(probe.status == "failed" for probe in probes):
            lines.append(f"A probe of {name} failed, so it has no seeds until a resume mends that.")
    return lines + [
        f"For {listed(names)}, the best {key} is at the edge of the list: {value}, its {side}. "
        "A better one may lie beyond."
        for (key, value, side), names in at_edge.items()
    ]
