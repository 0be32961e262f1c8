"""What the coordinator needs from the place where jobs run: local workers, or a Ray cluster."""

import errno
import logging
from dataclasses import dataclass
from typing import Literal, Protocol

from engine.base.errors import BadInput, describe_error
from engine.records.events import Event
from engine.runner.kernel_cache import discard_damaged_kernels
from engine.training.jobs import Job, WorkerContext

log = logging.getLogger(__name__)

Fault = Literal["crash", "lost", "out_of_memory", "disk_full", "bad_input"]
DISK_FULL = (errno.ENOSPC, errno.EDQUOT)


@dataclass(frozen=True)
class JobEnded:
    """The message that a job has ended, with its fault if it failed."""

    job: str
    fault: Fault | None = None
    cause: str = ""


Message = Event | JobEnded


class Pool(Protocol):
    def arrange(self, most_at_once: int) -> str | None:
        """Acquire or release devices. Returns what the run is waiting for, if it has none."""

    def has_room(self) -> bool: ...

    def submit(self, job: Job) -> None: ...

    def poll(self, timeout: float) -> list[Message]: ...

    def reduce_concurrency(self, job: Job) -> bool:
        """Run fewer jobs on the device where `job` ran out of memory. False if it ran alone."""

    def describe(self) -> str:
        """Name the hardware, for the run's provenance."""

    def close(self) -> None:
        """End all jobs at once."""


def attempt(job: Job, context: WorkerContext) -> JobEnded:
    """Run the job in this process, and turn any exception into a fault."""
    try:
        from engine.training.trial import execute_job

        discard_damaged_kernels()
        execute_job(job, context)
    except Exception as error:
        log.exception("%s failed", job.id)
        return JobEnded(job.id, fault_of(error), describe_error(error))
    return JobEnded(job.id)


def fault_of(error: BaseException) -> Fault:
    if isinstance(error, BadInput):
        return "bad_input"
    if isinstance(error, OSError) and error.errno in DISK_FULL:
        return "disk_full"
    text = str(error)
    if isinstance(error, MemoryError) or "out of memory" in text or "allocate memory" in text:
        return "out_of_memory"
    return "crash"
