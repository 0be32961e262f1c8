"""Running jobs as tasks on a Ray cluster."""

import contextlib
import logging
import os
import signal
import socket
import time
from typing import Any

import ray

from engine.base.cache import cache_root
from engine.base.errors import BadInput, describe_error
from engine.base.files import write_atomically
from engine.runner.local import worker_environment
from engine.runner.pool import JobEnded, Message, fault_of
from engine.runner.ray_task import JobOrigin, SavedFile, run_job
from engine.runner.shipping import manifest_of
from engine.spec import Spec
from engine.store.folder import RunFolder
from engine.system.devices import cores
from engine.training.jobs import CHECKPOINT, Job

SECONDS_BETWEEN_LOOKS_AT_THE_CLUSTER = 1.0


class RayPool:
    def __init__(self, spec: Spec, folder: RunFolder, address: str) -> None:
        if ":" in spec.device:
            raise BadInput(f"device: Ray picks the GPUs, so write cuda rather than {spec.device}")
        self._spec, self._folder = spec, folder
        _connect(address, spec, folder)
        has_gpus = ray.cluster_resources().get("GPU", 0) >= 1
        self._on_gpus = spec.device == "cuda" or (spec.device == "auto" and has_gpus)
        # The coordinator restarts a lost job itself, since it holds the newest checkpoint.
        self._task = ray.remote(
            num_cpus=spec.threads, num_gpus=int(self._on_gpus), max_retries=0, max_calls=0
        )(run_job)
        self._streams: dict[Any, str] = {}
        self._capacity = 0
        self._next_look = 0.0

    def arrange(self, most_at_once: int) -> str | None:
        if time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + SECONDS_BETWEEN_LOOKS_AT_THE_CLUSTER
            fitting = sum(self._jobs_on(node["Resources"]) for node in ray.nodes() if node["Alive"])
            self._capacity = min(fitting, self._spec.workers or fitting)
        needs = f"{self._spec.threads} CPU" + " and a GPU" * self._on_gpus
        return None if self._capacity else f"waiting for a Ray node with {needs}"

    def has_room(self) -> bool:
        return len(self._streams) < self._capacity

    def submit(self, job: Job) -> None:
        checkpoint = self._folder.trial(job.id) / CHECKPOINT
        node = ray.get_runtime_context().get_node_id()
        origin = JobOrigin(node, checkpoint if checkpoint.exists() else None)
        self._streams[self._task.remote(job, manifest_of(job), origin)] = job.id

    def poll(self, timeout: float) -> list[Message]:
        if not self._streams:
            time.sleep(timeout)
        messages: list[Message] = []
        while self._streams and (ready := ray.wait(list(self._streams), timeout=timeout)[0]):
            message = self._receive(ready[0])
            if isinstance(message, SavedFile):
                place = self._folder.trial(self._streams[ready[0]])
                place.mkdir(parents=True, exist_ok=True)
                write_atomically(place / message.name, message.content)
                break  # Files take time, and the coordinator has other duties.
            messages.append(message)
            if isinstance(message, JobEnded):
                del self._streams[ready[0]]
            timeout = 0
        return messages

    def reduce_concurrency(self, job: Job) -> bool:
        return False  # A job has its GPU to itself.

    def describe(self) -> str:
        return f"Ray {ray.__version__} ({'GPU' if self._on_gpus else 'CPU'})"

    def close(self) -> None:
        for stream in self._streams:
            ray.cancel(stream, force=True)
        ray.shutdown()

    def _jobs_on(self, resources: dict[str, float]) -> int:
        by_cpu = int(resources.get("CPU", 0)) // self._spec.threads
        return min(by_cpu, int(resources.get("GPU", 0))) if self._on_gpus else by_cpu

    def _receive(self, stream: Any) -> Message | SavedFile:
        job = self._streams[stream]
        try:
            message: Message | SavedFile = ray.get(next(stream))
        except ray.exceptions.RayTaskError as error:
            cause = error.cause or error
            return JobEnded(job, fault_of(cause), describe_error(cause))
        except (ray.exceptions.RayError, StopIteration) as error:
            return JobEnded(job, "lost", f"its Ray worker was lost ({type(error).__name__})")
        return message


def _connect(address: str, spec: Spec, folder: RunFolder) -> None:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.environ["HSX_CACHE"] = str(cache_root())  # absolute, for a local cluster to inherit
    options: dict[str, Any] = {}
    if address == "local":
        os.environ |= worker_environment(spec.threads)
        options = {"include_dashboard": False, "num_cpus": len(cores())}
        options["_node_ip_address"] = "127.0.0.1"
    elif address != "auto":
        _check_reachable(address)
    # Ray takes over SIGTERM, and puts the working folder, which may well hold an engine.py, on
    # its workers' import path.
    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        with contextlib.chdir(folder.path):
            ray.init(address, logging_level=logging.WARNING, **options)
    except (ConnectionError, ValueError) as error:
        raise BadInput(f"cannot join the Ray cluster at {address}: {error}") from None
    finally:
        signal.signal(signal.SIGTERM, on_sigterm)


def _check_reachable(address: str) -> None:
    """Ray itself would keep trying for minutes."""
    host, _, port = address.rpartition(":")
    if "://" in address or not port.isdigit():
        raise BadInput(
            f"--ray {address}: give HOST:PORT of the cluster's head, auto or local, "
            "and run hsx on one of the cluster's machines"
        )
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
    except (OSError, OverflowError) as error:
        raise BadInput(
            f"no Ray cluster answers at {address} ({describe_error(error)}); "
            "start one with `ray start --head`"
        ) from None
