"""The process that owns a run: it alone writes the run's records, and it outlives any watcher."""

import argparse
import logging
import os
import signal
import threading
import time
from concurrent.futures import Future, wait
from contextlib import closing, suppress
from pathlib import Path

from engine.base.errors import describe_error
from engine.experiments.inputs import RunInputs, gather
from engine.experiments.plan import most_trials
from engine.experiments.reuse import Reuser
from engine.experiments.scheduler import Scheduler
from engine.records.events import DataPrepared, ProvenanceNoted, StatusChanged
from engine.records.examples import write_examples
from engine.records.run import Status
from engine.runner.device_notes import DeviceNotes
from engine.runner.dispatch import DiskFull, Dispatcher
from engine.runner.logs import log_to_stderr
from engine.runner.pool import Pool, fault_of
from engine.runner.progress import ProgressReporter
from engine.runner.provenance import provenance
from engine.runner.queue import QueueEntry
from engine.runner.tidying import tidy
from engine.store.folder import RunFolder
from engine.store.journal import Journal

log = logging.getLogger("engine.coordinator")

TICK = 0.1
RESERVE_BYTES = 64_000


class Stopped(Exception):
    """The user or the system asked the run to stop."""


class Coordinator:
    def __init__(self, folder: RunFolder, entry: QueueEntry | None, ray: str | None) -> None:
        self._folder, self._entry, self._ray = folder, entry, ray
        self._journal = Journal(folder)
        self._run = self._journal.run
        self._progress = ProgressReporter(self._journal)
        self._reserve = folder.path / ".reserve"
        """A file that is deleted when the run ends, so that a full disk has room for the cause."""
        self._device_notes = DeviceNotes(self._journal)
        self.signalled = threading.Event()

    def conduct(self) -> None:
        try:
            self._reserve.write_bytes(os.urandom(RESERVE_BYTES))
            with closing(self._open_pool()) as pool:
                self._train(pool, self._gather(pool))
        except Stopped:
            self._end("stopped")
        except Exception as error:
            if isinstance(error, DiskFull) or fault_of(error) == "disk_full":
                cause = f"the disk is full; free some space, then `hsx resume {self._run.id}`"
                self._end("failed", cause)
            elif fault_of(error) == "bad_input":
                self._end("failed", str(error), bad_input=True)
            else:
                log.exception("the coordinator failed")
                self._end("failed", describe_error(error))
        else:
            trials = list(self._run.trials.values())
            if trials and not any(x.status == "finished" and x.role != "probe" for x in trials):
                cause = next(trial.error for trial in trials if trial.error)
                self._end("failed", f"no trial finished: {cause}")
            else:
                self._end("finished")

    def _open_pool(self) -> Pool:
        if self._ray:
            from engine.runner.ray_pool import RayPool

            return RayPool(self._run, self._folder, self._ray)
        from engine.runner.local import LocalPool

        assert self._entry
        return LocalPool(self._run.spec, self._folder, self._entry, self._run)

    def _gather(self, pool: Pool) -> RunInputs:
        """Prepare the inputs in a thread, so that a stop need not wait for a download."""
        activity = "preparing the data"
        done: Future[tuple[RunInputs, DataPrepared]] = Future()

        def note_progress(what: str, count: int, total: int) -> None:
            nonlocal activity
            activity = f"{what}: {count:,} of {total:,}" if total > 1 else what

        def work() -> None:
            try:
                done.set_result(gather(self._run, self._folder.path, note_progress))
            except Exception as error:
                done.set_exception(error)

        self._arrange(pool, self._most_at_first())
        threading.Thread(target=work, daemon=True).start()
        self._journal.record(ProvenanceNoted(provenance=provenance()))
        while not wait([done], TICK).done:
            self._arrange(pool, self._most_at_first())
            if self._progress.due():
                self._progress.report_activity(activity)
        inputs, event = done.result()
        if inputs.examples.names:
            write_examples(self._folder.examples, inputs.examples)
        self._journal.record(event)
        return inputs

    def _most_at_first(self) -> int:
        spec = self._run.spec
        return most_trials(spec, self._run.variants.values()) if spec.kind == "study" else 10**6

    def _open_reuser(self, pool: Pool) -> Reuser | None:
        """Wait until a device is known to work, since only trials of its kind can be reused."""
        # The devices of a Ray cluster are unknown here, so no trial is known to be equal.
        if self._run.spec.kind != "study" or not self._run.spec.reuse or self._ray:
            return None
        while not pool.describe():
            waiting_for = self._arrange(pool, self._most_at_first())
            if self._progress.due():
                self._progress.report_activity(waiting_for or "trying the GPU")
            time.sleep(TICK)
        return Reuser(self._folder.path.parent, self._run, pool.gpu)

    def _train(self, pool: Pool, inputs: RunInputs) -> None:
        scheduler = Scheduler(self._journal, inputs, self._open_reuser(pool))
        experiment, dispatcher = scheduler.experiment, Dispatcher(self._journal, scheduler, pool)
        most_at_once = experiment.most_at_once()
        try:
            while True:
                waiting_for = self._arrange(pool, most_at_once)
                if not dispatcher.submit_jobs():
                    break
                dispatcher.collect(TICK)
                if self._progress.due():
                    most_at_once = experiment.most_at_once()
                    activity = waiting_for or self._activity(dispatcher)
                    self._progress.report(*experiment.work(), activity, experiment.headline())
                self._journal.save_if_due()
        except Stopped:
            self._progress.report(*experiment.work(), "", experiment.headline())
            raise
        self._progress.report(1.0, 1.0, "", experiment.headline())

    def _arrange(self, pool: Pool, most_at_once: int) -> str | None:
        """Raise if a stop was requested, and record whether the run is queued or running."""
        if self.signalled.is_set() or self._folder.stop_request.exists():
            raise Stopped
        waiting_for = pool.arrange(most_at_once)
        self._device_notes.update(pool)
        status: Status = "queued" if waiting_for else "running"
        if status != self._run.status:
            self._journal.record(StatusChanged(status=status, at=time.time()))
        return waiting_for

    def _activity(self, dispatcher: Dispatcher) -> str:
        trials = [self._run.trials[job] for job in dispatcher.running if job in self._run.trials]
        names = [trial.variant for trial in trials if trial.status == "running"]
        if not names:
            if preparing := [trial.preparing for trial in trials if trial.preparing]:
                return max(preparing, key=lambda text: (len(text), text))
            return "measuring latency" if dispatcher.running and not trials else "starting"
        names = list(dict.fromkeys(names))
        fell_back = self._run.device_notes and any(trial.device == "cpu" for trial in trials)
        where = " on the CPU" if fell_back else ""
        return f"training {', '.join(names[:3])}{', ...' if names[3:] else ''}{where}"

    def _end(self, status: Status, error: str | None = None, *, bad_input: bool = False) -> None:
        self._reserve.unlink(missing_ok=True)
        for trials in self._run.trials_by_variant().values():
            tidy(self._folder, self._run, trials)
        self._journal.record(
            StatusChanged(status=status, at=time.time(), error=error, bad_input=bad_input)
        )
        log.info("the run has %s%s", status, f": {error}" if error else "")
        self._folder.stop_request.unlink(missing_ok=True)
        with suppress(OSError):  # On a full disk the event log still holds everything.
            self._journal.save()


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--lock", type=int, required=True, help="the inherited run lock")
    parser.add_argument("--entry", nargs=2, help="its path, and its inherited descriptor")
    parser.add_argument("--ray")
    arguments = parser.parse_args()
    log_to_stderr()
    folder = RunFolder(arguments.folder)
    # Only this process may hold the locks, or they would no longer prove that it lives.
    os.set_inheritable(arguments.lock, False)
    entry = None
    if arguments.entry:
        entry = QueueEntry(Path(arguments.entry[0]), int(arguments.entry[1]), folder.id)
        os.set_inheritable(entry.descriptor, False)

    coordinator = Coordinator(folder, entry, arguments.ray)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: coordinator.signalled.set())
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM, signal.SIGINT])
    log.info("run %s starts in process %d", folder.id, os.getpid())
    coordinator.conduct()
    os._exit(0)  # A thread may still be decoding data that nobody wants any more.


if __name__ == "__main__":
    main()
