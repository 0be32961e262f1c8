"""Where a trial's folds lie among its epochs, which run on from one fold to the next."""

from bisect import bisect_left
from itertools import accumulate

from engine.records.run import Run, Trial


def fold_count(run: Run) -> int:
    return run.data.folds if run.data else 1


def fold_lengths(trial: Trial) -> list[int]:
    """Each fold's number of epochs. Data with a single split has one fold."""
    if trial.config and trial.config.input.folds > 1:
        return [recipe.epochs for recipe in trial.config.recipes]
    return [trial.planned_epochs]


def fold_at(trial: Trial, epoch: float) -> int:
    """The fold, counted from 0, that was training at this point. A fold's end belongs to it."""
    return bisect_left(list(accumulate(fold_lengths(trial)))[:-1], epoch)


def next_epoch(trial: Trial) -> tuple[int, int]:
    """The fold that is training, counted from 0, and its epoch, counted from 1."""
    number = min(len(trial.epochs) + 1, trial.planned_epochs)
    fold = fold_at(trial, number)
    return fold, number - sum(fold_lengths(trial)[:fold])


def fold_text(trial: Trial) -> str:
    """Name the fold that is training, as in `fold 2/5`. Without folds it is empty."""
    count = len(fold_lengths(trial))
    return f"fold {next_epoch(trial)[0] + 1}/{count}" if count > 1 else ""
