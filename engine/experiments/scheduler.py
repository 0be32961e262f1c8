"""The one scheduler. A study or a search asks for trials, and it records them and makes jobs."""

from collections import deque
from dataclasses import replace
from typing import Protocol

from engine.experiments.inputs import RunInputs
from engine.experiments.reuse import Reuser
from engine.experiments.study.experiment import StudyExperiment
from engine.records.events import ProvenanceNoted, TrialsAdded
from engine.records.run import Run, Trial, Variant
from engine.spec.runtimes import TORCH, require_onnx
from engine.store.journal import Journal
from engine.system.environment import versions
from engine.training.jobs import Job, LatencyJob, TrialJob


class Experiment(Protocol):
    """It is built from the run's record alone, so that starting and resuming are the same code."""

    def unfinished(self) -> list[Trial]:
        """The trials that are due from the start, each with its config."""

    def ask(self) -> list[Trial]:
        """More trials, when a worker is free and none waits. Without any, the run may be over."""

    def tell(self, trial: Trial) -> None:
        """Take note of a trial whose end is in the record."""

    def most_at_once(self) -> int:
        """An upper bound on the trials that could run together from now on."""

    def work(self) -> tuple[float, float]:
        """The work done and the work expected in all, in one unit. The second may change."""

    def headline(self) -> str:
        """The result so far in a few words. It is asked for about once a second."""


class Scheduler:
    def __init__(self, journal: Journal, inputs: RunInputs, reuser: Reuser | None = None) -> None:
        self._journal, self._run, self._inputs = journal, journal.run, inputs
        if (runtime := self._run.spec.runtime) != TORCH:
            require_onnx(f'runtime = "{runtime}"')
            journal.record(ProvenanceNoted(provenance=versions(("onnxruntime",))))
        self.experiment: Experiment
        if self._run.spec.kind == "search":
            from engine.experiments.search.experiment import SearchExperiment

            self.experiment = SearchExperiment(journal, inputs)
        else:
            self.experiment = StudyExperiment(journal, inputs, reuser)
        self._waiting: deque[str] = deque()
        self._enqueue(self.experiment.unfinished())
        self._has_timed = False

    def next_job(self) -> Job | None:
        """Return the next job, or None if there is none until a running job ends."""
        run, inputs = self._run, self._inputs
        if not self._waiting:
            self._enqueue(self.experiment.ask())
        if self._waiting:
            trial = run.trials[self._waiting.popleft()]
            assert trial.config
            own = inputs.enlarged if trial.scaled else inputs.varied.get(trial.variant)
            files = (own or inputs).files
            return TrialJob(trial.id, trial.config, files, keeps_weights=run.spec.keep != "none")
        if not self._has_timed and any(x.latency_ms is None for x in _comparable(run)):
            self._has_timed = True
            configs = {each.name: inputs.config_of(run, each) for each in _comparable(run)}
            return LatencyJob("latency", configs, replace(inputs.files, weights={}))
        return None

    def job_ended(self, job: Job) -> None:
        """Tell the experiment of a job that will not be tried again."""
        if isinstance(job, TrialJob):
            self.experiment.tell(self._run.trials[job.id])

    def _enqueue(self, trials: list[Trial]) -> None:
        """A trial that has begun keeps its config and its curves. A failed one is tried again."""
        changed = []
        for trial in trials:
            known = self._run.trials.get(trial.id, trial)
            again = {"status": "queued", "error": None, "config": known.config or trial.config}
            if known is trial or known.ended or known.config is None:
                changed.append(known.model_copy(update=again))
        if changed:
            self._journal.record(TrialsAdded(trials=changed))
        self._waiting.extend(trial.id for trial in trials)


def _comparable(run: Run) -> list[Variant]:
    """A study's reference or a search's first rival, and then those that can be timed beside it.

    A temporal network is timed without its backbone, so it compares only with those that share it.
    """
    reference = run.reference if run.spec.kind == "study" else next(iter(run.rivals), "")
    if (first := run.variants.get(reference)) is None:
        return []
    rest = (x for x in run.variants.values() if x is not first)
    return [first, *(x for x in rest if x.network.backbone == first.network.backbone)]
