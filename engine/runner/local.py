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
from engine.records.run import Run
from engine.runner import queue
from engine.runner import worker as worker_main
from engine.runner.commitments import Commitments, commitments_of
from engine.runner.placement import Placement
from engine.runner.pool import NO_ROOM, GpuTried, JobEnded, Message, blames_hardware
from engine.runner.slots import Slot, most_workers, slots_on, workers_in
from engine.spec import Spec
from engine.store.folder import RunFolder
from engine.system.devices import Gpu, cpu_name
from engine.training.jobs import Job

log = logging.getLogger(__name__)

SECONDS_BETWEEN_LOOKS_AT_THE_QUEUE = 0.25
SECONDS_TO_DIE = 10.0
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
        self.connection.close()
        try:
            status = self._process.wait(SECONDS_TO_DIE)
        except subprocess.TimeoutExpired:  # No signal ends a process that is inside a hung driver.
            log.warning("worker %d is stuck in the system, and is left behind", self._process.pid)
            return "its worker is stuck in the system"
        if status >= 0:
            return f"its worker exited with status {status}"
        hint = ", as when memory runs out" if status == -signal.SIGKILL else ""
        return f"its worker was ended by {signal.Signals(-status).name}{hint}"


class LocalPool:
    def __init__(
        self, spec: Spec, folder: RunFolder, entry: queue.QueueEntry, run: Run | None = None
    ) -> None:
        self._spec, self._folder, self._entry, self._run = spec, folder, entry, run
        self._placement = Placement(spec.device)
        self._slots: list[Slot] = []
        self._choose_devices()
        self._most_workers = most_workers(spec)
        self._granted: list[Slot] = []
        self._workers: dict[Slot, Worker] = {}
        self._slot_of_job: dict[str, Slot] = {}
        self._had_company: set[str] = set()
        """The jobs whose device has had another slot in use during their latest attempt."""
        self._unproven: dict[Slot, int] = {}
        """The slots whose worker is trying its GPU, and how many workers have died of that."""
        self._in_doubt: dict[Slot, JobEnded] = {}
        """Failures that wait for a new worker's proof to show whether the GPU is to blame."""
        self._messages: list[Message] = []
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

    @property
    def notes(self) -> list[str]:
        return self._placement.notes

    def gpu(self) -> Gpu | None:
        return self._gpu

    def arrange(self, most_at_once: int) -> str | None:
        for slot in list(self._unproven):
            self._read(slot)
        if not self._slots:
            self._choose_devices()
            self._queue_again()
        may_look = time.monotonic() >= self._next_look
        if may_look and self._candidates:
            self._turn_to_a_free_kind()
        wanted = min(most_at_once, self._most_workers, len(self._slots))
        if len(self._granted) < wanted and may_look:
            self._next_look = time.monotonic() + SECONDS_BETWEEN_LOOKS_AT_THE_QUEUE
            self._take_free_slots(wanted)
        if len(self._granted) >= wanted:
            for slot in self._idle()[::-1][: len(self._granted) - wanted]:
                self._release(slot)
            if not self._unproven:  # Until then the other slots may yet be needed.
                self._slots = list(self._granted)
        claims = {device for slot in self._slots for device in slot.devices} | self._candidates
        if claims != self._claimed:
            self._claimed = claims
            self._renew_entry()
        return None if self._granted else self._waiting_for

    def has_room(self) -> bool:
        return bool(self._idle())

    def submit(self, job: Job) -> None:
        slot = self._slot_of_job[job.id] = self._idle()[0]
        if slot not in self._workers:
            self._start_worker(slot)
        worker = self._workers[slot]
        worker.job = job
        self._had_company.discard(job.id)
        self._note_company()
        precision = self._run.precision if self._run else None
        with suppress(OSError):  # If the worker has just died, `poll` finds out.
            worker.connection.send((job, self._folder.trial(job.id), precision))

    def poll(self, timeout: float) -> list[Message]:
        ready = wait([worker.connection for worker in self._workers.values()], timeout)
        for slot, worker in list(self._workers.items()):
            if worker.connection in ready:
                self._read(slot)
        self._watch_for_hangs(heard=bool(ready))
        messages, self._messages = self._messages, []
        return messages

    def reduce_concurrency(self, job: Job) -> bool:
        slot = self._slot_of_job[job.id]
        if slot not in self._granted:
            return True  # It has been given up since the job ended.
        if self._has_neighbours(slot):
            self._drop(slot)
        elif slot.gpu and self._placement.is_crowded(slot.gpu):
            self._release(slot)  # The job was not alone, so it waits for the memory.
        else:
            return job.id in self._had_company
        return True

    def describe(self) -> str:
        return self._hardware

    def close(self) -> None:
        self._renewals.close()
        for worker in self._workers.values():
            worker.end()
        self._workers.clear()

    def _choose_devices(self) -> None:
        commitments = commitments_of(self._run) if self._run else Commitments()
        gpus = self._placement.choose(commitments)
        self._use(gpus)
        self._has_taken_kind = False
        usable = self._placement.usable
        may_turn = len(usable) > len(gpus) and not (commitments.kind or commitments.precision)
        self._candidates = {gpu.uuid for gpu in usable if may_turn}
        """The GPUs of every kind, while the run may still take any. It queues for them all."""

    def _use(self, gpus: list[Gpu]) -> None:
        self._slots = slots_on(gpus, self._spec)
        self._gpu = gpus[0] if gpus else None
        self._hardware = "" if gpus else cpu_name()

    def _turn_to_a_free_kind(self) -> None:
        assert self._gpu
        taken, _ = self._entry.taken(self._candidates)
        gpus = self._placement.free_kind(taken, preferred=self._gpu.name)
        if gpus and gpus[0].name != self._gpu.name:
            self._use(gpus)

    def _queue_again(self) -> None:
        """Go to the back of the queue, since later runs may have the devices now needed."""
        self._renewals.close()
        self._entry.claim(set())
        self._entry, self._claimed = queue.join_queue(self._folder.id), {queue.EVERYTHING}
        self._renewals.enter_context(renewing(self._renew_entry))
        self._next_look = 0.0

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
        # On a GPU that has this run's workers, the driver's report would be of them.
        others = {x.gpu for x in open_slots if x.gpu and x.gpu.uuid not in ours | taken.keys()}
        now = self._placement.reread(list(others))
        reasons = {uuid: self._placement.reason_to_wait(gpu) for uuid, gpu in now.items()}
        for slot in open_slots:
            gpu = now.get(slot.devices[0])
            if taken.keys() & set(slot.devices) or (gpu and reasons[gpu.uuid]):
                continue
            fits = not gpu or self._spec.workers or slot.place < workers_in(gpu.free_bytes)
            if not fits and self._has_neighbours(slot):
                self._slots.remove(slot)
            elif len(self._granted) < wanted:
                self._grant(slot)
        labels = " or ".join(dict.fromkeys(slot.label for slot in open_slots))
        if taken:
            reason = f"in use by run {', '.join(dict.fromkeys(taken.values()))}"
        else:
            reason = f"as {reasons.get(open_slots[0].devices[0])}"
        self._waiting_for = f"waiting for {labels}, {reason}"

    def _grant(self, slot: Slot) -> None:
        if not self._has_taken_kind:
            self._has_taken_kind, self._candidates = True, set()
            self._placement.note_left_out(slot.gpu)
        self._granted.append(slot)
        # Started now, a worker imports torch while the data is being prepared.
        self._start_worker(slot)
        self._note_company()

    def _note_company(self) -> None:
        """An idle neighbour counts too, since its worker holds memory."""
        for slot, worker in self._workers.items():
            if worker.job and self._has_neighbours(slot):
                self._had_company.add(worker.job.id)

    def _idle(self) -> list[Slot]:
        workers = self._workers
        return [slot for slot in self._granted if slot not in workers or workers[slot].job is None]

    def _has_neighbours(self, slot: Slot) -> bool:
        return any(other != slot and other.label == slot.label for other in self._granted)

    def _start_worker(self, slot: Slot) -> None:
        self._workers[slot] = Worker(slot, self._spec.threads)
        if slot.gpu:
            self._unproven.setdefault(slot, 0)

    def _release(self, slot: Slot) -> None:
        self._granted.remove(slot)
        self._unproven.pop(slot, None)
        if slot in self._workers:
            self._workers.pop(slot).end()

    def _drop(self, slot: Slot) -> None:
        self._release(slot)
        self._slots.remove(slot)

    def _read(self, slot: Slot) -> None:
        worker = self._workers[slot]
        while self._workers.get(slot) is worker:
            try:
                if not worker.connection.poll():
                    return
                message = worker.connection.recv()
            except (EOFError, OSError):
                self._worker_died(slot)
                return
            if isinstance(message, GpuTried):
                self._gpu_tried(slot, message.error)
                return  # The rest is for `poll`, so that a job's end is seen before the next job.
            if isinstance(message, JobEnded):
                self._job_ended(slot, message)
            elif message is not None:  # None is a heartbeat.
                self._messages.append(message)

    def _job_ended(self, slot: Slot, end: JobEnded) -> None:
        worker = self._workers[slot]
        if slot.gpu and blames_hardware(end):
            self._retire(slot, end.cause)
        elif slot.gpu and end.fault in ("crash", "lost"):
            self._workers.pop(slot).end()
            self._start_worker(slot)
            self._workers[slot].job, self._in_doubt[slot] = worker.job, end
        else:
            worker.job = None
            self._messages.append(end)
            if end.fault or end.spoils_worker:  # After an error a GPU's context may be unusable.
                self._workers.pop(slot).end()

    def _worker_died(self, slot: Slot) -> None:
        worker = self._workers[slot]
        cause = worker.end()
        if self._unproven.get(slot):
            self._retire(slot, f"{cause} as it tried the GPU")
        elif slot in self._unproven:  # It may have been killed, so the GPU gets another chance.
            self._unproven[slot] += 1
            self._start_worker(slot)
            if slot in self._in_doubt:
                self._workers[slot].job = worker.job
            elif worker.job:
                self._messages.append(JobEnded(worker.job.id, "device", cause))
        elif worker.job:
            self._job_ended(slot, JobEnded(worker.job.id, "lost", cause))
        else:
            del self._workers[slot]

    def _gpu_tried(self, slot: Slot, error: str) -> None:
        assert slot.gpu
        if error:
            self._retire(slot, error)
            return
        del self._unproven[slot]
        self._hardware = slot.gpu.name
        if end := self._in_doubt.pop(slot, None):
            self._workers[slot].job = None
            self._messages.append(end)

    def _retire(self, slot: Slot, error: str) -> None:
        """Give up a slot, and hand back its job. A GPU is given up with the last slot in use."""
        assert slot.gpu
        log.warning("a worker cannot use %s: %s", slot.gpu, error)
        if job := self._workers[slot].job:
            self._messages.append(JobEnded(job.id, "device", f"{slot.label} failed"))
        self._in_doubt.pop(slot, None)
        if self._has_neighbours(slot):
            self._drop(slot)
            return
        self._release(slot)
        if any(words in error for words in NO_ROOM) and self._placement.is_crowded(slot.gpu):
            return  # Others came first, so the run waits for them.
        self._slots = [each for each in self._slots if each.gpu != slot.gpu]
        self._placement.retire(slot.gpu, error)
