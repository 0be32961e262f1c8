"""Finished trials whose score should not be taken at face value."""

import math
from statistics import median

from engine.records.data import DataInfo
from engine.records.run import Run, Trial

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
    if trial.outcome is None or data is None:
        return None
    if trial.outcome.only_class is not None:
        example = "frame" if run.spec.is_video else "image"
        return f"predicts '{data.classes[trial.outcome.only_class]}' for every {example}"
    fall = _fall_in_accuracy(trial, data) or _rise_in_loss(trial, data)
    return fall and f"collapsed: {fall}"


def _fall_in_accuracy(trial: Trial, data: DataInfo) -> str | None:
    """A collapse gives up more than half of the lead that the trial had over guessing."""
    guessing = 100 / len(data.classes)
    noise = 100 * math.sqrt(0.5 / max(1, data.counts.get("val", 1)))
    best = 0.0
    for epoch in trial.epochs:
        now = epoch.val_score or 0.0
        if best - now > max((best - guessing) / 2, STANDARD_ERRORS * noise, LEAST_FALL):
            return (
                f"validation accuracy fell from {best:.0f}% to {now:.0f}% in epoch {epoch.number}"
            )
        best = max(best, now)
    return None


def _rise_in_loss(trial: Trial, data: DataInfo) -> str | None:
    """Between two validations, a collapse shows as a loss that goes back to that of guessing."""
    guessing = math.log(len(data.classes))
    losses = [math.inf if loss is None else loss for loss in trial.losses]
    lowest = math.inf
    for end in range(POINTS_IN_A_STRETCH, len(losses) + 1):
        now = median(losses[end - POINTS_IN_A_STRETCH : end])
        if lowest < guessing / 2 and now > guessing:
            epoch = math.ceil(trial.loss_at[end - 1 - POINTS_IN_A_STRETCH // 2])
            return f"the training loss rose from {lowest:.2f} to {now:.2f} in epoch {epoch}"
        lowest = min(lowest, now)
    return None
