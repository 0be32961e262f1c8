"""Which variants get a further seed."""

from engine.records.run import Run


def awaits_round(run: Run) -> bool:
    """A round is decided only when all earlier trials have ended."""
    return run.spec.seeds is None and all(trial.ended for trial in run.trials.values())


def next_round(run: Run) -> dict[str, int]:
    """Give each open variant its next seed, and the reference one to pair with it.

    Seeds are given by their place, which counts from 0.
    """
    counts = {
        name: len(own)
        for name, own in run.trials_by_variant().items()
        if own and all(trial.status != "failed" for trial in own)
    }
    if run.reference not in counts:
        return {}
    wanted = {name: n for name, n in counts.items() if run.variants[name].comparison.wants_seed}
    if counts[run.reference] <= max(wanted.values(), default=0):
        wanted = {run.reference: counts[run.reference]} | wanted
    return wanted
