"""A study: every variant with every seed, then their latencies."""

from collections import deque

from engine.experiments.study.conclusion import headline
from engine.experiments.study.statistics import compare
from engine.records.events import Compared, TrialsAdded
from engine.records.run import BASELINE, Comparison, Run, Trial
from engine.store.journal import Journal
from engine.training.jobs import Job, LatencyJob, RunInputs, TrialJob


class Study:
    def __init__(self, journal: Journal, inputs: RunInputs) -> None:
        self._journal, self._inputs = journal, inputs
        self._run = journal.run
        journal.record(TrialsAdded(trials=_trials_to_add(self._run)))
        self._waiting = deque(trial for trial in self._run.trials.values() if not trial.ended)
        self._untimed = any(each.latency_ms is None for each in self._run.variants.values())
        self._compare()

    def next_job(self) -> Job | None:
        run = self._run
        if self._waiting:
            trial = self._waiting.popleft()
            network = run.variants[trial.variant].network
            return TrialJob(trial.id, run.spec, self._inputs, network, trial.seed)
        if self._untimed:
            self._untimed = False
            networks = {name: variant.network for name, variant in run.variants.items()}
            return LatencyJob("latency", run.spec, self._inputs, networks)
        return None

    def job_ended(self, job: Job) -> None:
        self._compare()

    def most_at_once(self) -> int:
        return max(1, sum(not trial.ended for trial in self._run.trials.values()))

    def fraction_done(self) -> float:
        trials = self._run.trials.values()
        return sum(trial.epochs_done for trial in trials) / sum(t.planned_epochs for t in trials)

    def headline(self) -> str:
        return headline(self._run)

    def _compare(self) -> None:
        changed = {
            name: comparison
            for name, comparison in comparisons(self._run).items()
            if comparison != self._run.variants[name].comparison
        }
        if changed:
            self._journal.record(Compared(comparisons=changed))


def comparisons(run: Run) -> dict[str, Comparison]:
    assert run.data
    scores = {
        name: {
            trial.seed: trial.outcome.accuracy
            for trial in trials
            if trial.outcome and trial.outcome.accuracy is not None
        }
        for name, trials in run.trials_by_variant().items()
    }
    family = len(run.variants) - 1
    resolution = 100 / run.data.counts["test"]
    found = {
        name: compare(own, {} if name == BASELINE else scores[BASELINE], family, resolution)
        for name, own in scores.items()
    }
    # The seeds that survived cannot show that a variant is better, only that it is worse.
    for name in {trial.variant for trial in run.trials.values() if trial.status == "diverged"}:
        if name != BASELINE and found[name].verdict != "worse":
            unstable = {"verdict": "unstable", "seeds_needed": None}
            found[name] = found[name].model_copy(update=unstable)
    return found


def _trials_to_add(run: Run) -> list[Trial]:
    """The missing trials, seed by seed so that pairs finish early; and failed ones, to try again.

    A trial that diverged would only diverge again, so it stays as it is.
    """
    trials = []
    for seed in range(run.spec.seed, run.spec.seed + run.spec.seeds):
        for number, name in enumerate(run.variants):
            trial_id = f"v{number}-seed{seed}"
            known = run.trials.get(trial_id)
            if known is None:
                epochs = run.spec.train.epochs
                trials.append(Trial(id=trial_id, variant=name, seed=seed, planned_epochs=epochs))
            elif known.status == "failed":
                trials.append(known.model_copy(update={"status": "queued", "error": None}))
    return trials
