"""A study asks for every variant with every seed, and compares them as they finish."""

from engine.experiments.inputs import RunInputs
from engine.experiments.study.conclusion import headline
from engine.experiments.study.statistics import compare
from engine.records.events import Compared
from engine.records.run import BASELINE, Comparison, Run, Trial
from engine.store.journal import Journal


class StudyExperiment:
    def __init__(self, journal: Journal, inputs: RunInputs) -> None:
        self._journal, self._run, self._inputs = journal, journal.run, inputs
        self._compare()

    def unfinished(self) -> list[Trial]:
        """The trials go seed by seed, so that pairs finish early."""
        run, spec = self._run, self._run.spec
        return [
            Trial.of(name, variant.name, self._inputs.config(spec, variant, seed=seed))
            for seed in range(spec.seed, spec.seed + spec.seeds)
            for number, variant in enumerate(run.variants.values())
            if run.is_due(name := f"v{number}-seed{seed}")
        ]

    def ask(self) -> list[Trial]:
        return []

    def tell(self, trial: Trial) -> None:
        self._compare()

    def most_at_once(self) -> int:
        return max(1, sum(not trial.ended for trial in self._run.trials.values()))

    def fraction_done(self) -> float:
        trials = self._run.trials.values()
        return sum(trial.epochs_done for trial in trials) / sum(t.planned_epochs for t in trials)

    def headline(self) -> str:
        return headline(self._run)

    def _compare(self) -> None:
        found = comparisons(self._run).items()
        if changed := {k: x for k, x in found if x != self._run.variants[k].comparison}:
            self._journal.record(Compared(comparisons=changed))


def comparisons(run: Run) -> dict[str, Comparison]:
    assert run.data
    scores = {
        name: {trial.seed: trial.outcome.test[run.metric.name] for trial in trials if trial.outcome}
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
            found[name].verdict, found[name].seeds_needed = "unstable", None
    return found
