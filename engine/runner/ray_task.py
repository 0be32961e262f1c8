"""A job as a Ray task: it fetches its inputs, then streams its events and files back."""

import queue
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from engine.base.cache import cache_root
from engine.runner.logs import log_to_stderr
from engine.runner.pool import JobEnded, Message, attempt
from engine.runner.shipping import JobManifest, fetch, localised, read_chunk
from engine.training.jobs import CHECKPOINT, Job, WorkerContext


@dataclass(frozen=True)
class SavedFile:
    name: str
    content: bytes


@dataclass(frozen=True)
class JobOrigin:
    node: str
    """The Ray node that the coordinator runs on."""
    checkpoint: Path | None


def run_job(job: Job, manifest: JobManifest, origin: JobOrigin) -> Iterator[Message | SavedFile]:
    log_to_stderr()
    on_coordinator = NodeAffinitySchedulingStrategy(origin.node, soft=False)
    reader = ray.remote(read_chunk).options(num_cpus=0, scheduling_strategy=on_coordinator)

    def read(path: Path, offset: int) -> bytes:
        return ray.get(reader.remote(path, offset))

    job = localised(job, manifest, read)
    gpus = ray.get_gpu_ids()
    device, label = ("cuda", f"cuda:{gpus[0]}") if gpus else ("cpu", "cpu")
    outbox: queue.SimpleQueue[Message | SavedFile] = queue.SimpleQueue()
    (cache_root() / "scratch").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache_root() / "scratch") as scratch:
        folder = Path(scratch)
        if origin.checkpoint:
            fetch(origin.checkpoint, folder / CHECKPOINT, read)

        def saved(name: str) -> None:
            outbox.put(SavedFile(name, (folder / name).read_bytes()))

        context = WorkerContext(folder, device, label, outbox.put, saved)
        threading.Thread(target=lambda: outbox.put(attempt(job, context)), daemon=True).start()
        while not isinstance(message := outbox.get(), JobEnded):
            yield message
    yield message
