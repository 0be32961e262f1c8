"""Which of a run's trained networks is its result. Test scores play no part."""

from collections.abc import Iterable
from statistics import fmean

from engine.records.config import TESTED_ROLES
from engine.records.run import Run, Trial


def mean_scores(trials: Iterable[Trial], split: str) -> dict[str, float]:
    """The scores that all finished trials have on a split, such as `val`, as their means."""
    scores = [getattr(trial.outcome, split) for trial in trials if trial.outcome]
    shared = [name for name in next(iter(scores), ()) if all(name in each for each in scores)]
    return {name: fmean(each[name] for each in scores) for name in shared}


def eligible(run: Run, trials: Iterable[Trial]) -> list[Trial]:
    """The trials that may become the run's network, whose number no test score has decided."""
    last = run.spec.seed + run.choice_seeds
    return [x for x in trials if x.role in TESTED_ROLES and x.seed < last]


def best_trial(run: Run, trials: Iterable[Trial]) -> Trial | None:
    """The eligible trial that is best on validation, and of equals the one with the lowest seed."""
    by_seed = sorted(eligible(run, trials), key=lambda trial: trial.seed)
    return run.metric.best(by_seed, lambda trial: mean_scores([trial], "val").get(run.metric.name))


def best_variant(run: Run) -> str | None:
    """The best on validation among the variants, or finalists, that diverged least often.

    A mean over the seeds that survived would flatter a variant that diverged on the others. A
    search's rivals take no part.
    """
    trials = {name: eligible(run, own) for name, own in run.trials_by_variant().items()}
    means = {
        name: mean_scores(trials[name], "val") for name in run.variants if name not in run.rivals
    }
    lost = {
        name: sum(x.status == "diverged" for x in trials[name]) for name in means if means[name]
    }
    stable = [name for name in lost if lost[name] == min(lost.values())]
    return run.metric.best(stable, lambda name: means[name].get(run.metric.name))


def default_trial(run: Run) -> Trial | None:
    """The trial that `predict` and `export` use unless they are told another."""
    return best_trial(run, run.trials_by_variant().get(best_variant(run) or "", []))
