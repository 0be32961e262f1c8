"""What the coordinator needs from the place where jobs run: local workers, or a Ray cluster."""

import errno
import logging
from dataclasses import dataclass, replace
from typing import Literal, Protocol

from engine.base.errors import BadInput, describe_error
from engine.records.events import Event, TrialStarted
from engine.runner.kernel_cache import discard_damaged_kernels
from engine.spec import Train
from engine.system.devices import Gpu, visible_gpus
from engine.training.jobs import Job, TrialJob, WorkerContext

log = logging.getLogger(__name__)

Fault = Literal["crash", "lost", "out_of_memory", "disk_full", "bad_input", "device"]
"""With `device`, the job is not to blame, and the pool has stopped using that device."""
DISK_FULL = (errno.ENOSPC, errno.EDQUOT)
# cuBLAS, cuDNN and cuFFT allocate outside torch's allocator, and report a status of their own.
OUT_OF_MEMORY = ("out of memory", "allocate memory", "_ALLOC_FAILED", "_ALLOCATION_FAILED")
NO_ROOM = (*OUT_OF_MEMORY, "busy or unavailable")
BROKEN_HARDWARE = ("uncorrectable ECC error", "uncorrectable NVLink error")


@dataclass(frozen=True)
class JobEnded:
    """The message that a job has ended, with its fault if it failed."""

    job: str
    fault: Fault | None = None
    cause: str = ""
    spoils_worker: bool = False
    """Whether the process is unfit for another job, even if this one ended well."""


@dataclass(frozen=True)
class GpuTried:
    """The message that a worker has tried its GPU, with the error if that does not work."""

    error: str = ""


Message = Event | JobEnded


class Pool(Protocol):
    @property
    def notes(self) -> list[str]:
        """Sentences for the user on devices that were not used. The list only grows."""

    def gpu(self) -> Gpu | None:
        """One of this machine's GPUs, of the kind that jobs now go to."""

    def arrange(self, most_at_once: int) -> str | None:
        """Acquire or release devices. Returns what the run is waiting for, if it has none."""

    def has_room(self) -> bool: ...

    def submit(self, job: Job) -> None: ...

    def poll(self, timeout: float) -> list[Message]: ...

    def reduce_concurrency(self, job: Job) -> bool:
        """Run fewer jobs on the device where `job` ran out of memory.

        Returns False if the job was alone there from its start to its end.
        """

    def describe(self) -> str:
        """Name the hardware, for the run's provenance. It is empty until that is known to work."""

    def close(self) -> None:
        """End all jobs at once."""


def attempt(job: Job, context: WorkerContext, precision: str | None = None) -> JobEnded:
    """Run the job in this process, and turn any exception into a fault.

    `precision` is what `auto` stands for in the job's run, if that is settled.
    """
    try:
        from engine.training.trial import execute_job

        discard_damaged_kernels()
        started: dict[str, str | None] = {"gpu": own_gpu_name(context.device_label)}
        imposed = precision if job.config.train.precision == "auto" else None
        if isinstance(job, TrialJob) and imposed and imposed != native_precision(context.device):
            job = _in_precision(job, imposed)
            # Its config gives other numbers on this device, so no other run may reuse it.
            started["environment"] = None
        send = context.send

        def send_completed(event: Event) -> None:
            send(event.model_copy(update=started) if isinstance(event, TrialStarted) else event)

        execute_job(job, replace(context, send=send_completed))
    except Exception as error:
        log.exception("%s failed", job.id)
        return JobEnded(job.id, fault_of(error), describe_error(error))
    return JobEnded(job.id)


def own_gpu_name(device_label: str) -> str | None:
    """The name of the one GPU that a worker sees."""
    return None if device_label == "cpu" else next((gpu.name for gpu in visible_gpus()), None)


def native_precision(device: str) -> str:
    """What `auto` stands for on a device of this process, in a run that has not begun."""
    import torch

    from engine.training.step import choose_precision

    return choose_precision(Train(), torch.device(device))


def _in_precision(job: TrialJob, precision: str) -> TrialJob:
    train = job.config.train.model_copy(update={"precision": precision})
    return replace(job, config=job.config.model_copy(update={"train": train}))


def blames_hardware(end: JobEnded) -> bool:
    """Whether CUDA itself says that the card is faulty. Such a card may still pass a proof."""
    return any(words in end.cause for words in BROKEN_HARDWARE)


def may_be_one_off(end: JobEnded) -> bool:
    """Whether CUDA failed in a way that need not recur. A kernel's assertion always would."""
    return "CUDA error" in end.cause and "device-side assert triggered" not in end.cause


def fault_of(error: BaseException) -> Fault:
    if isinstance(error, BadInput):
        return "bad_input"
    if isinstance(error, OSError) and error.errno in DISK_FULL:
        return "disk_full"
    if isinstance(error, MemoryError) or any(words in str(error) for words in OUT_OF_MEMORY):
        return "out_of_memory"
    return "crash"
