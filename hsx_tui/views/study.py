"""A study's result."""

from itertools import groupby

from rich.table import Table
from rich.text import Text

from engine.records.collapses import suspect_trials
from engine.records.run import BASELINE, Comparison, Run, Variant
from engine.records.selection import default_trial, mean_validation
from engine.results.document import mean_train_seconds
from hsx_tui.views.forest import verdict_text
from hsx_tui.views.text import counted, duration, number, paragraph, plain, table

RESULT_HEADINGS = ("variant", ">seeds", ">val %", ">test %", ">Δ", ">95% interval", "verdict",
                   ">train", ">latency")  # fmt: skip


def results_table(run: Run, width: int = 100) -> Table:
    """Below 99 columns the verdicts are left to the forest plot, and below 86 `val %` goes."""
    hidden = {"verdict": width < 99, ">val %": width < 86}
    if len(run.variants) == 1:
        hidden = dict.fromkeys([">Δ", ">95% interval", "verdict"], True)
    shown = [column for column, name in enumerate(RESULT_HEADINGS) if not hidden.get(name)]
    result = table(*(RESULT_HEADINGS[column] for column in shown))
    trials = run.trials_by_variant()
    for variant in run.variants.values():
        own, comparison = trials[variant.name], variant.comparison
        finished = sum(trial.status == "finished" for trial in own)
        cells = (
            plain(variant.name),
            str(finished) if finished == len(own) else f"{finished}/{len(own)}",
            number(mean_validation(own)),
            number(comparison.accuracy),
            "" if comparison.delta is None else f"{comparison.delta:+.2f}",
            interval_text(comparison),
            verdict_text(comparison),
            duration(mean_train_seconds(own)),
            _latency(variant, run),
        )
        result.add_row(*(cells[column] for column in shown))
    return result


def interval_text(comparison: Comparison) -> str:
    if comparison.interval is None:
        return ""
    # More digits where two would round an end to zero, and so seem to gainsay the verdict.
    digits = 2 if min(map(abs, comparison.interval)) >= 0.005 else 4
    return " to ".join(f"{end:+.{digits}f}" for end in comparison.interval)


def seeds_needed(run: Run) -> Text | None:
    """How many seeds would settle each inconclusive variant."""
    estimates = [
        f"{variant.name} {variant.comparison.seeds_needed or 'over 1,000'}"
        for variant in run.variants.values()
        if variant.comparison.verdict == "inconclusive"
    ]
    return plain(f"Seeds to settle, about: {', '.join(estimates)}.", "dim") if estimates else None


def chosen_network(run: Run) -> Text | None:
    trial = default_trial(run)
    if trial is None or run.live or run.spec.keep == "none":
        return None
    score = mean_validation(run.trials_by_variant()[trial.variant])
    diverged = any(
        each.status == "diverged" and each.variant in run.variants for each in run.trials.values()
    )
    among = " among those that diverged least" * diverged
    return plain(
        f"predict and export use {trial.variant}, the best on validation{among} ({score:.2f}%), "
        f"with seed {trial.seed}.",
        "dim",
    )


def collapsed_trials(run: Run) -> Text | None:
    """Trials that collapsed or predict one class. Their scores count like any others."""
    seeds: dict[tuple[str, str], list[str]] = {}
    for name, warning in suspect_trials(run).items():
        trial = run.trials[name]
        seeds.setdefault((trial.variant, warning), []).append(str(trial.seed))
    lines = [
        f"! {variant}, seed{'s' * (len(own) > 1)} {', '.join(own)}, {warning}."
        for (variant, warning), own in seeds.items()
    ]
    advice = "These scores may reflect the recipe more than the network; try another train.lr."
    return paragraph("\n".join([*lines, advice]), "yellow") if lines else None


def lost_trials(run: Run) -> Text | None:
    """Trials that diverged or failed, with their causes."""
    lines = []
    for name, trials in run.trials_by_variant().items():
        lost = [trial for trial in trials if trial.status in ("diverged", "failed")]
        for (status, error), alike in groupby(lost, lambda trial: (trial.status, trial.error)):
            seeds = [str(trial.seed) for trial in alike]
            noun = counted(len(seeds), "seed").partition(" ")[2]
            lines.append(f"✗ {name}, {noun} {', '.join(seeds)}, {status}: {error}")
    return paragraph("\n".join(lines), "red") if lines else None


def _latency(variant: Variant, run: Run) -> str:
    baseline = run.variants[BASELINE].latency_ms if BASELINE in run.variants else None
    if variant.latency_ms and baseline and variant.name != BASELINE:
        return f"{variant.latency_ms / baseline:.2f}×"
    return number(variant.latency_ms, ".3g") + (" ms" if variant.latency_ms else "")
