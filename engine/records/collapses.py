"""Finished trials whose score should not be taken at face value."""

import math
from bisect import bisect_right
from statistics import harmonic_mean, median

from engine.records.data import DataInfo
from engine.records.metrics import ACCURACY, Metric
from engine.records.run import Epoch, Run, Trial

STANDARD_ERRORS = 4
"""A fall in accuracy must be this many times what chance gives on a validation set of its size."""
LEAST_FALL = 10.0
POINTS_IN_A_STRETCH = 7


def suspect_trials(run: Run) -> dict[str, str]:
    """The warning for each trial that collapsed or predicts one class, by the trial's id."""
    found = {
        trial.id: warning_about(trial, run)
        for trial in run.trials.values()
        if trial.variant in run.variants and trial.role != "probe"
    }
    return {name: warning for name, warning in found.items() if warning}


def warning_about(trial: Trial, run: Run) -> str | None:
    data = run.data
    if trial.outcome is None or data is None or not trial.planned_epochs:
        return None
    if trial.outcome.only_class is not None:
        example = "frame" if run.spec.is_video else "image"
        return f"predicts '{data.classes[trial.outcome.only_class]}' for every {example}"
    for fold in range(data.folds):
        epochs = [epoch for epoch in trial.epochs if epoch.fold == fold]
        if fall := _fall_in_score(epochs, run.metric, data) or _rise_in_loss(trial, epochs, data):
            return f"collapsed: {fall}" + f" (fold {fold + 1})" * (data.folds > 1)
    return None


def _fall_in_score(epochs: list[Epoch], metric: Metric, data: DataInfo) -> str | None:
    """A collapse gives up more than half of the lead that the trial had over guessing."""
    if not metric.higher_is_better or metric.needs_video:
        return None
    guessing, examples = 100 / len(data.classes), data.counts.get("val", 1)
    if metric is not ACCURACY and data.guess:
        # Such a score is as noisy as the rarest classes make it.
        guessing = data.guess.test.get(metric.name, guessing)
        counts = list(filter(None, data.class_counts["val"]))
        examples = round(len(counts) * harmonic_mean(counts))
    noise = 100 * math.sqrt(0.5 / max(1, examples))
    best = 0.0
    for epoch in epochs:
        now = epoch.val_score or 0.0
        if best - now > max((best - guessing) / 2, STANDARD_ERRORS * noise, LEAST_FALL):
            fall = f"fell from {best:.0f}% to {now:.0f}% in epoch {epoch.number}"
            return f"validation {metric.label} {fall}"
        best = max(best, now)
    return None


def _rise_in_loss(trial: Trial, epochs: list[Epoch], data: DataInfo) -> str | None:
    """Between two validations, a collapse shows as a loss that goes back to that of guessing."""
    guessing = math.log(len(data.classes))
    losses = [math.inf if loss is None else loss for loss in trial.losses]
    lowest, first, last = math.inf, 0, len(losses)
    if data.folds > 1 and epochs:
        ends = (epochs[0].number - 1, epochs[-1].number)
        first, last = (bisect_right(trial.loss_at, end) for end in ends)
    for end in range(first + POINTS_IN_A_STRETCH, last + 1):
        now = median(losses[end - POINTS_IN_A_STRETCH : end])
        if lowest < guessing / 2 and now > guessing:
            epoch = math.ceil(trial.loss_at[end - 1 - POINTS_IN_A_STRETCH // 2])
            return f"the training loss rose from {lowest:.2f} to {now:.2f} in epoch {epoch}"
        lowest = min(lowest, now)
    return None
