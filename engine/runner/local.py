"""Running jobs in warm worker processes on this machine."""

import logging
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from multiprocessing import Pipe
from multiprocessing.connection import wait
from pathlib import Path

from engine.base.leases import renewing
from engine.runner import queue
from engine.runner import worker as worker_main
from engine.runner.pool import JobEnded, Message
from engine.runner.slots import Slot, filled_gpus, find_slots, most_workers
from engine.spec import Spec
from engine.store.folder import RunFolder
from engine.system.devices import cpu_name
from engine.training.jobs import Job

log = logging.getLogger(__name__)

SECONDS_BETWEEN_LOOKS_AT_THE_QUEUE = 0.25
TETHER = [sys.executable, "-I", "-S", str(Path(__file__).with_name("tether.py"))]


def worker_environment(threads: int) -> dict[str, str]:
    return {
        "OMP_NUM_THREADS": str(threads),
        "MKL_NUM_THREADS": str(threads),
        "OPENBLAS_NUM_THREADS": "1",
        # Each step frees and allocates the same large tensors. By default glibc hands them back
        # to the system, and every page is then faulted in anew.
        "MALLOC_MMAP_MAX_": "0",
        "MALLOC_TRIM_THRESHOLD_": str(2**34),
        "GLIBC_TUNABLES": os.environ.get("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1"),
    }


class Worker:
    def __init__(self, slot: Slot, threads: int) -> None:
        self.job: Job | None = None
        self.connection, theirs = Pipe()
        visible = {"CUDA_VISIBLE_DEVICES": slot.gpu.uuid if slot.gpu else ""}
        with theirs:
            self._process = subprocess.Popen(
                [*TETHER, sys.executable, "-P", "-m", worker_main.__name__,
                 str(theirs.fileno()), slot.label],
                pass_fds=[theirs.fileno()],
                env=os.environ | worker_environment(threads) | visible,
            )  # fmt: skip

    def end(self) -> str:
        """Kill the process if it lives. Returns how it ended."""
        self._process.kill()
        status = self._process.wait()
        self.connection.close()
        if status >= 0:
            return f"its worker exited with status {status}"
        hint = ", as when memory runs out" if status == -signal.SIGKILL else ""
        return f"its worker was ended by {signal.Signals(-status).name}{hint}"


class LocalPool:
    def __init__(self, spec: Spec, folder: RunFolder, entry: queue.QueueEntry) -> None:
        self._spec, self._folder, self._entry = spec, folder, entry
        self._slots = find_slots(spec)
        self._most_workers = most_workers(spec)
        self._granted: list[Slot] = []
        self._workers: dict[Slot, Worker] = {}
        self._slot_of_job: dict[str, Slot] = {}
        self._claimed = {queue.EVERYTHING}
        self._silent_since: float | None = None
        """When a busy worker was last heard from. None while no worker is busy."""
        self._seems_hung = False
        self._skipped_runs: set[str] = set()
        self._waiting_for: str | None = None
        self._next_look = 0.0
        # In a thread, so that a coordinator that is busy for long keeps its place in the queue.
        self._renewals = ExitStack()
        self._renewals.enter_context(renewing(self._renew_entry))

    def arrange(self, most_at_once: int) -> str | None:
        wanted = min(most_at_once, self._most_workers, len(self._slots))
        if len(self._granted) < wanted and time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + SECONDS_BETWEEN_LOOKS_AT_THE_QUEUE
            self._take_free_slots(wanted)
        if len(self._granted) >= wanted:
            for slot in self._idle()[::-1][: len(self._granted) - wanted]:
                self._release(slot)
            self._slots = list(self._granted)
        claims = {device for slot in self._slots for device in slot.devices}
        if claims != self._claimed:
            self._claimed = claims
            self._renew_entry()
        return None if self._granted else self._waiting_for

    def has_room(self) -> bool:
        return bool(self._idle())

    def submit(self, job: Job) -> None:
        slot = self._slot_of_job[job.id] = self._idle()[0]
        if slot not in self._workers:
            self._workers[slot] = Worker(slot, self._spec.threads)
        worker = self._workers[slot]
        worker.job = job
        with suppress(OSError):  # If the worker has just died, `poll` finds out.
            worker.connection.send((job, self._folder.trial(job.id)))

    def poll(self, timeout: float) -> list[Message]:
        ready = wait([worker.connection for worker in self._workers.values()], timeout)
        messages: list[Message] = []
        for slot, worker in list(self._workers.items()):
            if worker.connection in ready:
                messages += self._read(slot, worker)
        self._watch_for_hangs(heard=bool(ready))
        return messages

    def reduce_concurrency(self, job: Job) -> bool:
        slot = self._slot_of_job[job.id]
        if sum(other.label == slot.label for other in self._granted) < 2:
            return False
        self._release(slot)
        self._slots = [each for each in self._slots if each != slot]
        return True

    def describe(self) -> str:
        names = [slot.gpu.name if slot.gpu else cpu_name() for slot in self._slots]
        return ", ".join(dict.fromkeys(names))

    def close(self) -> None:
        self._renewals.close()
        for worker in self._workers.values():
            worker.end()
        self._workers.clear()

    def _renew_entry(self) -> None:
        self._entry.claim(self._claimed, self._silent_since)

    def _watch_for_hangs(self, *, heard: bool) -> None:
        jobs = [worker.job.id for worker in self._workers.values() if worker.job]
        if heard or not jobs or self._silent_since is None:
            self._silent_since = time.monotonic() if jobs else None
            self._seems_hung = False
        elif not self._seems_hung and time.monotonic() - self._silent_since > queue.PATIENCE:
            self._seems_hung = True
            log.warning(
                "%s took no step for %g s and may be hung, so other runs may use this run's "
                "devices; `hsx stop %s` ends it",
                ", ".join(jobs),
                queue.PATIENCE,
                self._folder.id,
            )

    def _take_free_slots(self, wanted: int) -> None:
        open_slots = [slot for slot in self._slots if slot not in self._granted]
        taken, stalled = self._entry.taken({name for slot in open_slots for name in slot.devices})
        for run in stalled - self._skipped_runs:
            log.warning("run %s seems hung or stopped; not waiting for its devices", run)
        self._skipped_runs |= stalled
        ours = {device for slot in self._granted for device in slot.devices}
        filled = filled_gpus(self._spec) - ours if open_slots[0].gpu else set()
        for slot in open_slots:
            if len(self._granted) < wanted and not (taken.keys() | filled) & set(slot.devices):
                self._granted.append(slot)
                # Started now, a worker imports torch while the data is being prepared.
                self._workers[slot] = Worker(slot, self._spec.threads)
        labels = " or ".join(dict.fromkeys(slot.label for slot in open_slots))
        runs = ", ".join(dict.fromkeys(taken.values()))
        reason = f"in use by run {runs}" if taken else "whose memory others have filled"
        self._waiting_for = f"waiting for {labels}, {reason}"

    def _idle(self) -> list[Slot]:
        workers = self._workers
        return [slot for slot in self._granted if slot not in workers or workers[slot].job is None]

    def _release(self, slot: Slot) -> None:
        self._granted.remove(slot)
        if slot in self._workers:
            self._workers.pop(slot).end()

    def _read(self, slot: Slot, worker: Worker) -> list[Message]:
        messages: list[Message] = []
        try:
            while worker.connection.poll():
                message = worker.connection.recv()
                if message is None:  # a heartbeat
                    continue
                messages.append(message)
                if isinstance(message, JobEnded):
                    worker.job = None
                    if message.fault:  # After an error a GPU's context may be unusable.
                        self._workers.pop(slot).end()
                        break
        except (EOFError, OSError):
            cause = self._workers.pop(slot).end()
            if worker.job:
                messages.append(JobEnded(worker.job.id, "lost", cause))
        return messages
