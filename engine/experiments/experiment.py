"""What the coordinator needs from a study or a search."""

from typing import Protocol

from engine.store.journal import Journal
from engine.training.jobs import Job, RunInputs


class Experiment(Protocol):
    """Built from the run's record alone, so that starting and resuming are the same thing."""

    def next_job(self) -> Job | None:
        """Asked whenever a worker is free. A trial must be recorded before its job is given out.

        None means nothing to do for now; if no job is running either, the run is over.
        """

    def job_ended(self, job: Job) -> None:
        """The job will not be tried again, and a trial's end is in the record."""

    def most_at_once(self) -> int:
        """An upper bound on the jobs that could run together from now on."""

    def fraction_done(self) -> float: ...

    def headline(self) -> str:
        """The result so far in a few words. Asked about once a second."""


def open_experiment(journal: Journal, inputs: RunInputs) -> Experiment:
    if journal.run.spec.kind == "search":
        from engine.experiments.search.experiment import Search

        return Search(journal, inputs)
    from engine.experiments.study.experiment import Study

    return Study(journal, inputs)
