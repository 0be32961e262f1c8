"""Gathering a variant's scores from the record, and its test units from the stored predictions."""

from collections.abc import Iterable
from statistics import fmean
from zipfile import BadZipFile

from engine.experiments.study.statistics import Evidence, Rules, compare
from engine.experiments.study.variance import Floats
from engine.records.predictions import read_predictions
from engine.records.run import Comparison, Run, Trial
from engine.records.units import scores_by_unit
from engine.spec.runtimes import INT8
from engine.store.folder import RunFolder
from engine.training.jobs import PREDICTIONS


class EvidenceReader:
    """Reads each trial's predictions once."""

    def __init__(self, folder: RunFolder, run: Run) -> None:
        self._folder, self._run = folder, run
        self._units: dict[str, Floats | None] = {}

    def of(self, trials: Iterable[Trial]) -> Evidence:
        """The evidence from one variant's seeds."""
        scores, units, diverged, is_fixed, is_chance = {}, {}, 0, False, False
        for trial in sorted(trials, key=lambda trial: trial.seed):
            diverged += trial.status == "diverged"
            is_chance = bool(self._run.variants[trial.variant].untrained)
            is_fixed = not (trial.planned_epochs or is_chance or self._run.spec.runtime == INT8)
            if trial.outcome:
                scores[trial.seed] = trial.outcome.test[self._run.metric.name]
                if (own := self._units_of(trial)) is not None:
                    units[trial.seed] = own
        return Evidence(scores, diverged, units, is_fixed, is_chance)

    def _units_of(self, trial: Trial) -> Floats | None:
        """A trial that has no predictions, as one of format 1, counts only towards seed noise."""
        if trial.id not in self._units:
            metric, path = self._run.metric, self._folder.trial(trial.id) / PREDICTIONS
            try:
                predictions = read_predictions(path, "test", metric.needs_probabilities)
                self._units[trial.id] = scores_by_unit(metric, predictions)
            except (OSError, ValueError, KeyError, EOFError, BadZipFile):
                self._units[trial.id] = None
        return self._units[trial.id]


def comparisons(run: Run, reader: EvidenceReader) -> dict[str, Comparison]:
    """Compare a study's variants on the trials that have ended."""
    probes, evidence = run.trials_by_variant(probes=True), {}
    for name, trials in run.trials_by_variant().items():
        # A variant whose probes all diverged gets no seeds, and those probes make it unstable.
        is_hopeless = all(probe.status == "diverged" for probe in probes[name])
        evidence[name] = reader.of(trials or probes[name] * is_hopeless)
    return compare(evidence, run.reference, rules_of(run))


def rules_of(run: Run) -> Rules:
    assert run.data
    metric, examples = run.metric, run.data.counts["test"]
    if metric.is_mean_over_classes:
        # The steps differ from class to class, so this is their root mean square over the classes.
        counts = list(filter(None, run.data.class_counts["test"]))
        examples = round(len(counts) / fmean(count**-2 for count in counts) ** 0.5)
    step, margin = 100 * metric.point / examples, run.spec.margin * metric.point
    return Rules(margin, run.spec.most_seeds, step, metric.sign, max(1, len(run.rivals)))
