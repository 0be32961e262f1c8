"""Handing the scheduler's jobs to a pool, and deciding what follows when one goes wrong."""

import logging
from collections import Counter, deque

from engine.base.errors import BadInput
from engine.experiments.scheduler import Scheduler
from engine.records.events import TrialEnded, TrialStarted
from engine.records.folds import fold_text, next_epoch
from engine.records.score_text import (
    named_score,
)
from engine.runner.pool import JobEnded, Pool, may_be_one_off
from engine.runner.tidying import tidy
from engine.store.journal import Journal
from engine.training.jobs import Job

log = logging.getLogger(__name__)

MOST_RESTARTS = 3


class DiskFull(Exception):
    """The disk is full. The whole run ends, since no later trial could save its work either."""


class Dispatcher:
    def __init__(self, journal: Journal, scheduler: Scheduler, pool: Pool) -> None:
        self._journal, self._scheduler, self._pool = journal, scheduler, pool
        self.running: dict[str, Job] = {}
        self._retries: deque[Job] = deque()
        self._restarts: Counter[str] = Counter()
        self._met_cuda_error: set[str] = set()

    def submit_jobs(self) -> bool:
        """Submit jobs until the pool is full. Returns False once nothing is left to do."""
        while self._pool.has_room():
            job = self._retries.popleft() if self._retries else self._scheduler.next_job()
            if job is None:
                return bool(self.running)
            self.running[job.id] = job
            self._pool.submit(job)
        return True

    def collect(self, timeout: float) -> None:
        for message in self._pool.poll(timeout):
            if isinstance(message, JobEnded):
                self._job_ended(message)
                continue
            self._journal.record(message)
            if isinstance(message, TrialStarted | TrialEnded):
                self._log(message)

    def _job_ended(self, end: JobEnded) -> None:
        job = self.running.pop(end.job)
        run = self._journal.run
        trial = run.trials.get(job.id)
        if end.fault and not (trial and trial.ended):
            if self._should_retry(job, end):
                self._retries.append(job)
                return
            if trial:
                failure = TrialEnded(trial=job.id, status="failed", error=self._cause(end))
                self._journal.record(failure)
                self._log(failure)
        self._scheduler.job_ended(job)
        if trial:
            siblings = [each for each in run.trials.values() if each.variant == trial.variant]
            tidy(self._journal.folder, run, siblings)

    def _should_retry(self, job: Job, end: JobEnded) -> bool:
        if end.fault == "disk_full":
            raise DiskFull
        if end.fault == "bad_input" and (job.config.is_tested or job.config.role == "probe"):
            raise BadInput(end.cause)
        if end.fault == "device":
            log.info("%s goes to another worker: %s", job.id, end.cause)
            return True
        if end.fault == "out_of_memory" and self._pool.reduce_concurrency(job):
            log.info("%s ran out of memory; running fewer trials at once", job.id)
            return True
        if end.fault == "crash" and may_be_one_off(end) and job.id not in self._met_cuda_error:
            self._met_cuda_error.add(job.id)
            log.info("%s: %s; it is tried once more from its last checkpoint", job.id, end.cause)
            return True
        if end.fault == "lost" and self._restarts[job.id] < MOST_RESTARTS:
            self._restarts[job.id] += 1
            log.info("%s: %s; it restarts from its last checkpoint", job.id, end.cause)
            return True
        return False

    def _cause(self, end: JobEnded) -> str:
        if end.fault == "out_of_memory":
            return f"out of memory even alone on its device; lower train.batch_size ({end.cause})"
        if end.fault == "lost":
            return f"{end.cause}; gave up after {MOST_RESTARTS} restarts"
        return end.cause

    def _log(self, event: TrialStarted | TrialEnded) -> None:
        trial = self._journal.run.trials[event.trial]
        if isinstance(event, TrialStarted):
            fold = fold_text(trial)
            epoch = (
                f"{fold}, epoch {next_epoch(trial)[1]}"
                if fold
                else f"epoch {len(event.epochs) + 1}"
            )
            what = f"starts {epoch} on {event.device} in {event.precision}"
        elif event.outcome:
            metric = self._journal.run.metric
            score = named_score(metric, event.outcome.val.get(metric.name))
            what = f"finished with {score} on validation"
        else:
            what = f"{event.status}: {event.error}"
        log.info("%s (%s, seed %d) %s", trial.id, trial.variant, trial.seed, what)
