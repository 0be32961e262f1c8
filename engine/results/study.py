"""A study's table, and the notes that go with any run's trials."""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import groupby
from statistics import fmean, stdev

from engine.base.text import MISSING, counted, duration, listed
from engine.phases.sweep import decoder_metric
from engine.records.collapses import suspect_trials
from engine.records.folds import fold_count
from engine.records.guessing import (
    guess_notes,
    guess_warning,
)
from engine.records.metrics import ACCURACY, METRICS, Metric, main_metrics
from engine.records.run import Run, Trial
from engine.records.score_text import (
    decimals,
    difference_text,
    named_score,
    unit_suffix,
)
from engine.records.selection import default_trial, eligible, mean_scores
from engine.results.class_tables import class_tables
from engine.results.fold_scores import folds_table
from engine.results.learnt import learnt_table
from engine.results.setup_notes import difference_notes
from engine.results.shown_metrics import leading_metrics
from engine.results.tables import Column, Note, Row, Table, note_of
from engine.results.tuning import tuning_table, tuning_warnings
from engine.results.verdict_notes import coverage_notes, outlook_notes
from engine.spec.runtimes import INT8, TITLES


def variant_row(run: Run, name: str, trials: list[Trial]) -> Row:
    """All figures of a variant. Its test scores go by their metrics' names."""
    variant = run.variants[name]
    comparison, reference = variant.comparison, run.variants.get(run.reference, variant)
    low, high = comparison.interval or (None, None)
    outcomes = {trial.seed: trial.outcome for trial in trials if trial.outcome}
    scores = {seed: outcome.test[run.metric.name] for seed, outcome in sorted(outcomes.items())}
    accuracies = [outcome.test[ACCURACY.name] for outcome in outcomes.values()]
    val = mean_scores(trials, "val")
    return mean_scores(trials, "test") | {
        "variant": name,
        "metric": run.metric,
        "seeds": len(outcomes),
        "planned": len(trials),
        "scores": scores,
        "val": val.get(run.metric.name),
        "val_accuracy": val.get(ACCURACY.name),
        "accuracy_sd": stdev(accuracies) if len(accuracies) > 1 else None,
        "test": comparison.score,
        "float_val": mean_scores(trials, "float_val").get(run.metric.name),
        "float_test": mean_scores(trials, "float_test").get(run.metric.name),
        "sd": stdev(scores.values()) if len(scores) > 1 else None,
        "delta": comparison.delta,
        "low": low,
        "high": high,
        "verdict": comparison.verdict,
        "verdict_text": comparison.verdict or "one seed" * (comparison.pairs == 1),
        "train_seconds": fmean(x.train_seconds for x in outcomes.values()) if outcomes else None,
        "params": next((outcome.params for outcome in outcomes.values()), None),
        "flops": variant.flops,
        "latency_ms": variant.latency_ms,
        "runtime": run.spec.runtime,
        "reference_ms": None if variant is reference else reference.latency_ms,
    }


def seeds_text(row: Row) -> str:
    return str(row["seeds"]) + f"/{row['planned']}" * (row["seeds"] < row["planned"])


def interval_text(row: Row, digits: int = 2) -> str:
    if row["low"] is None:
        return ""
    # More digits where an end would round to zero, and so seem to gainsay the verdict.
    ends = row["low"], row["high"]
    digits += 2 * any(round(end, digits) == 0 for end in ends)
    return " to ".join(f"{end:+.{digits}f}" for end in ends)


def _latency(row: Row) -> str:
    own, baseline = row["latency_ms"], row["reference_ms"]
    return MISSING if not own else f"{own / baseline:.2f}×" if baseline else f"{own:.3g} ms"


def _figure(key: str, heading: str) -> Column:
    return Column(key, heading, show=lambda row: row["metric"].text(row[key]))


def _delta(row: Row) -> str:
    return "" if row["delta"] is None else difference_text(row["metric"], row["delta"])


_COLUMNS = [
    Column("variant", "variant"),
    Column("seeds", "seeds", show=seeds_text),
    _figure("val", "val"),
    _figure("test", "test"),
    _figure("float_test", "float"),
    _figure("sd", "sd"),
    Column("delta", "Δ", show=_delta),
    Column(
        "interval", "95% interval", show=lambda row: interval_text(row, decimals(row["metric"]))
    ),
    Column("verdict_text", "verdict"),
    Column("train_seconds", "train", duration),
    Column("latency_ms", "latency", show=_latency),
]
STUDY_COLUMNS = {column.key: column for column in _COLUMNS}
"""Each writes a figure by the metric of its own row."""


def columns_for(metrics: Iterable[Metric]) -> dict[str, Column]:
    """The study's columns, with a unit in the scores' headings if these metrics share one."""
    units = {unit_suffix(metric) for metric in metrics}
    unit = units.pop() if len(units) == 1 else ""
    return STUDY_COLUMNS | {key: _figure(key, key + unit) for key in ("val", "test")}


def study_table(run: Run) -> Table:
    trials, metric = run.trials_by_variant(), run.metric
    rows = [variant_row(run, name, trials[name]) for name in run.variants]
    facts = [f"Scores are {metric.label}"] * (metric is not ACCURACY or fold_count(run) > 1)
    facts += ["lower is better"] * (not metric.higher_is_better)
    facts += [f"a seed pools {fold_count(run)} folds"] * (fold_count(run) > 1)
    is_quantised, runtime = run.spec.runtime == INT8, TITLES[run.spec.runtime]
    facts += ["scores are int8's, but for the float network's test score"] * is_quantised
    facts += [f"latency in {runtime}"] * any(row["latency_ms"] for row in rows)
    title = "; ".join(facts)
    table = Table(list(columns_for([metric]).values()), rows, title[:1].upper() + title[1:])
    table = table.without([] if is_quantised else ["float_test"])
    return table.without(["delta", "interval", "verdict_text"] if len(run.variants) == 1 else [])


def further_tables(run: Run) -> list[Table | None]:
    scores = [other_metrics_table(run), folds_table(run), *class_tables(run)]
    return [tuning_table(run), learnt_table(run), *scores]


def other_metrics_table(run: Run) -> Table | None:
    """The test scores that a run's main tables leave out."""
    rows = study_table(run).rows
    names = {key for row in rows for key in row}
    shown = [run.metric]
    if run.spec.kind == "search":
        shown += leading_metrics(run.metric, names)
    elif run.spec.is_video:
        shown += leading_metrics(decoder_metric(run.metric), names)
    others = [each for each in main_metrics(names) if each.function and each not in shown]
    columns = [Column(each.name, each.heading, each.format) for each in others]
    title = "Other test scores, %" + " (log loss in nats)" * (METRICS["log_loss"] in others)
    return Table([_COLUMNS[0], *columns], rows, title) if columns else None


def study_notes(run: Run) -> list[Note | None]:
    return [
        note_of(difference_notes(run), "note"),
        note_of(tuning_warnings(run), "warning"),
        left_out_note(run.left_out),
        lost_trials(run),
        note_of([*coverage_notes(run), *outlook_notes(run), *reuse_notes(run)], "note"),
        *trial_notes(run),
    ]


def reuse_notes(run: Run) -> list[str]:
    sources = Counter(trial.reused_from for trial in run.trials.values() if trial.reused_from)
    return [f"Reused {reused_text(sources)}."] if sources else []


def reused_text(sources: Mapping[str, int]) -> str:
    """Put the number of trials from each run into words."""
    return listed([f"{counted(count, 'trial')} of run {name}" for name, count in sources.items()])


def left_out_note(reasons: list[str]) -> Note | None:
    return note_of((f"Left out {reason}." for reason in reasons), "warning")


def trial_notes(run: Run) -> list[Note | None]:
    """What guessing scores, the trials that are suspect, and the one that leaves the run."""
    lines = _by_cause([(run.trials[name], why) for name, why in suspect_trials(run).items()], "!")
    advice = "These scores may reflect the recipe more than the network; try another train.lr."
    warning = guess_warning(run)
    notes = [
        note_of(guess_notes(run), ""),
        Note(f"! {warning}.", "trouble") if warning else None,
        note_of([*lines, advice] if lines else [], "warning"),
    ]
    if (trial := default_trial(run)) and not run.live and run.spec.keep != "none":
        every = run.trials_by_variant()
        trials = {name: eligible(run, every[name]) for name in run.variants}
        score = mean_scores(trials[trial.variant], "val")[run.metric.name]
        diverged = any(x.status == "diverged" for name in run.variants for x in trials[name])
        has_more = any(len(every[name]) > len(own) for name, own in trials.items())
        among = f" over the first {counted(run.choice_seeds, 'seed')}" * has_more
        among += " among those that diverged least" * diverged
        choice = (
            f"{trial.variant}, the best on validation{among} ({named_score(run.metric, score)})"
        )
        choice += ", in float unless exported with --int8" * (run.spec.runtime == INT8)
        notes.append(Note(f"predict and export use {choice}, with {_network(trial)}.", "note"))
        if run.variants[trial.variant].comparison.verdict == "unstable" and not diverged:
            notes.append(Note(f"{trial.variant} diverged on a later seed.", "warning"))
    return notes


def _network(trial: Trial) -> str:
    if not (trial.outcome and trial.outcome.folds):
        return f"seed {trial.seed}"
    return (
        f"seed {trial.seed} and its best fold on validation, fold {trial.outcome.kept_fold + 1} of "
        f"{len(trial.outcome.folds)}. That network trained on that fold's training data only"
    )


def lost_trials(run: Run) -> Note | None:
    lost = [trial for trial in run.trials.values() if trial.is_lost]
    return note_of(_by_cause([(x, f"{x.status}: {x.error}") for x in lost], "✗"), "trouble")


def _by_cause(trials: list[tuple[Trial, str]], mark: str) -> list[str]:
    """A line for the seeds of a variant that share a cause."""
    lines = []
    ordered = sorted(trials, key=lambda pair: pair[0].variant)
    for (name, cause), alike in groupby(ordered, lambda pair: (pair[0].variant, pair[1])):
        seeds = [str(trial.seed) for trial, _ in alike if trial.role != "probe"]
        which = f"seed{'s' * (len(seeds) > 1)} {', '.join(seeds)}" if seeds else "in tuning"
        lines.append(f"{mark} {name}, {which}, {cause}")
    return lines
