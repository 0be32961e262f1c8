"""The one rule for which of a run's trained networks is its result. Test scores play no part."""

from collections.abc import Iterable
from statistics import fmean

from engine.records.run import Run, Trial, best_trial


def mean_validation(trials: Iterable[Trial]) -> float | None:
    """The mean validation accuracy of the finished trials, each at its best epoch."""
    scores = [trial.outcome.val_accuracy or 0.0 for trial in trials if trial.outcome]
    return fmean(scores) if scores else None


def best_variant(run: Run) -> str | None:
    """The best on validation among the variants, or finalists, that diverged least often.

    A mean over the seeds that survived would flatter a variant that diverged on the others.
    """
    trials = run.trials_by_variant()
    ranks = {
        name: (-sum(trial.status == "diverged" for trial in trials[name]), score)
        for name in run.variants
        if (score := mean_validation(trials[name])) is not None
    }
    return max(ranks, key=ranks.__getitem__, default=None)


def default_trial(run: Run) -> Trial | None:
    """The trial that `predict` and `export` use unless they are told another."""
    name = best_variant(run)
    return None if name is None else best_trial(run.trials_by_variant()[name])
