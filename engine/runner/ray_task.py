"""A job as a Ray task: it proves its GPU, fetches its inputs, and streams its results back."""

import platform
import queue
import tempfile
import threading
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from pathlib import Path

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from engine.base.cache import cache_root
from engine.runner.commitments import Commitments
from engine.runner.logs import log_to_stderr
from engine.runner.pool import (
    JobEnded,
    Message,
    attempt,
    blames_hardware,
    native_precision,
    own_gpu_name,
)
from engine.runner.shipping import JobManifest, fetch, localised, read_chunk
from engine.system.devices import visible_gpus
from engine.system.proof import prove_gpu, prove_in_child
from engine.system.sharing import no_room
from engine.training.jobs import Job, WorkerContext


@dataclass(frozen=True)
class SavedFile:
    name: str
    content: bytes


@dataclass(frozen=True)
class JobOrigin:
    node: str
    """The Ray node that the coordinator runs on."""
    unfinished: list[Path]
    """The files from which its trial continues."""


@dataclass(frozen=True)
class Accepted:
    """The task's device works. The first such message of a run sets its commitments."""

    kind: str
    precision: str


@dataclass(frozen=True)
class Refused:
    """The task hands its job back, and keeps its GPU so that Ray gives no other job to it."""

    node: str
    gpu: str
    cause: str


Report = Message | SavedFile | Accepted | Refused


def run_job(
    job: Job, manifest: JobManifest, origin: JobOrigin, commitments: Commitments
) -> Iterator[Report]:
    log_to_stderr()
    gpus = ray.get_gpu_ids()
    device, label = ("cuda", f"cuda:{gpus[0]}") if gpus else ("cpu", "cpu")
    kind = own_gpu_name(label) or device
    cause = prove_gpu() if gpus else ""
    if gpus and not cause and commitments.needs_kind and kind != commitments.kind:
        cause = f"the search compares latencies on {commitments.kind}"
    if not cause:
        yield Accepted(kind, native_precision(device))
        end = yield from _work(job, manifest, origin, device, label, commitments.precision)
        cause = _fault_of_gpu(end) if gpus else ""
        if not cause:
            yield end
            return
    node = ray.get_runtime_context().get_node_id()
    yield Refused(node, f"{label} ({kind}) of {platform.node()}", cause)
    threading.Event().wait()


def _fault_of_gpu(end: JobEnded) -> str:
    """Say what is wrong with the GPU on which a job has ended, if anything is."""
    if blames_hardware(end):
        return end.cause
    if end.fault != "crash":
        return ""
    # A job's own bug can spoil this process's context, so a new process tries the GPU. That
    # shows nothing where this one leaves it no room.
    return next((prove_in_child(gpu.uuid) for gpu in visible_gpus() if not no_room(gpu)), "")


def _work(
    job: Job,
    manifest: JobManifest,
    origin: JobOrigin,
    device: str,
    label: str,
    precision: str | None,
) -> Generator[Message | SavedFile, None, JobEnded]:
    on_coordinator = NodeAffinitySchedulingStrategy(origin.node, soft=False)
    reader = ray.remote(read_chunk).options(num_cpus=0, scheduling_strategy=on_coordinator)

    def read(path: Path, offset: int) -> bytes:
        return ray.get(reader.remote(path, offset))

    job = localised(job, manifest, read)
    outbox: queue.SimpleQueue[Message | SavedFile] = queue.SimpleQueue()
    (cache_root() / "scratch").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache_root() / "scratch") as scratch:
        folder = Path(scratch)
        for path in origin.unfinished:
            fetch(path, folder / path.name, read)

        def saved(name: str) -> None:
            outbox.put(SavedFile(name, (folder / name).read_bytes()))

        context = WorkerContext(folder, device, label, outbox.put, saved)
        threading.Thread(
            target=lambda: outbox.put(attempt(job, context, precision)), daemon=True
        ).start()
        while not isinstance(message := outbox.get(), JobEnded):
            yield message
    return message
