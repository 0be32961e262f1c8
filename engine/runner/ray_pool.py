"""Running jobs as tasks on a Ray cluster."""

import contextlib
import logging
import os
import signal
import socket
import time
from collections import Counter
from typing import Any

import ray

from engine.base.cache import cache_root
from engine.base.errors import BadInput, describe_error
from engine.base.files import write_atomically
from engine.base.text import listed
from engine.records.run import Run
from engine.runner.commitments import CPU, Commitments, commitments_of
from engine.runner.local import worker_environment
from engine.runner.pool import JobEnded, Message, fault_of
from engine.runner.ray_task import Accepted, JobOrigin, Refused, Report, SavedFile, run_job
from engine.runner.shipping import manifest_of
from engine.spec import Spec
from engine.store.folder import RunFolder
from engine.system.devices import cores
from engine.training.jobs import UNFINISHED, Job

SECONDS_BETWEEN_LOOKS_AT_THE_CLUSTER = 1.0
GPU_TYPE = "accelerator_type:"
"""How the name of the resource begins by which Ray tells a node's kind of GPU."""


class RayPool:
    def __init__(self, run: Run, folder: RunFolder, address: str) -> None:
        spec = run.spec
        if ":" in spec.device:
            raise BadInput(f"device: Ray picks the GPUs, so write cuda rather than {spec.device}")
        self._run, self._spec, self._folder = run, spec, folder
        _connect(address, spec, folder)
        self.notes: list[str] = []
        self._streams: dict[Any, str] = {}
        self._refusals: dict[Any, Refused] = {}
        """The tasks that each hold a GPU which the run cannot use."""
        self._failed_types: set[str | None] = set()
        self._first: Accepted | None = None
        self._capacity = 0
        self._next_look = 0.0
        self._choose_devices()

    def gpu(self) -> None:
        return None

    def arrange(self, most_at_once: int) -> str | None:
        if time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + SECONDS_BETWEEN_LOOKS_AT_THE_CLUSTER
            if self._refusals and not self._streams and not self._fitting_jobs():
                self._failed_types.add(self._gpu_type)
                self._choose_devices()
            fitting = self._fitting_jobs()
            self._capacity = min(fitting, self._spec.workers or fitting)
        needs = f"{self._spec.threads} CPU" + " and a GPU" * self._on_gpus
        return None if self._capacity else f"waiting for a Ray node with {needs}"

    def has_room(self) -> bool:
        # Nodes may differ, so one task goes ahead, and the others keep to what it finds.
        return len(self._streams) < (self._capacity if self._first else min(self._capacity, 1))

    def submit(self, job: Job) -> None:
        unfinished = [self._folder.trial(job.id) / name for name in UNFINISHED]
        node = ray.get_runtime_context().get_node_id()
        origin = JobOrigin(node, [path for path in unfinished if path.exists()])
        commitments = commitments_of(self._run)
        if first := self._first:
            commitments = Commitments(
                commitments.precision or first.precision,
                commitments.kind if commitments.needs_kind else first.kind,
                needs_kind="latency_ms" in job.config.measures,
            )
        self._streams[self._task.remote(job, manifest_of(job), origin, commitments)] = job.id

    def poll(self, timeout: float) -> list[Message]:
        if not self._streams:
            time.sleep(timeout)
        messages: list[Message] = []
        while self._streams and (ready := ray.wait(list(self._streams), timeout=timeout)[0]):
            message = self._receive(ready[0])
            timeout = 0
            if isinstance(message, Accepted):
                self._first = self._first or message
                continue
            if isinstance(message, Refused):
                self._refusals[ready[0]] = message
                self._next_look = self._capacity = 0
                self.notes.append(f"{_describe(message)}.")
                message = JobEnded(self._streams[ready[0]], "device", _describe(message))
            if isinstance(message, SavedFile):
                place = self._folder.trial(self._streams[ready[0]])
                place.mkdir(parents=True, exist_ok=True)
                write_atomically(place / message.name, message.content)
                break  # Files take time, and the coordinator has other duties.
            messages.append(message)
            if isinstance(message, JobEnded):
                del self._streams[ready[0]]
        return messages

    def reduce_concurrency(self, job: Job) -> bool:
        return False  # A job has its GPU to itself.

    def describe(self) -> str:
        hardware = f"Ray {ray.__version__} ({'GPU' if self._on_gpus else 'CPU'})"
        return hardware if self._first else ""

    def close(self) -> None:
        for stream in (*self._streams, *self._refusals):
            ray.cancel(stream, force=True)
        ray.shutdown()

    def _choose_devices(self) -> None:
        """Take the nodes with one type of GPU that has not failed, or else the CPUs."""
        device, commitments = self._spec.device, commitments_of(self._run)
        causes = "".join(f"{_describe(each)}. " for each in list(self._refusals.values())[:1])
        causes += "`hsx doctor` on that node says how to mend it." * bool(causes)
        for stream in self._refusals:
            ray.cancel(stream, force=True)
        self._refusals.clear()

        counts = self._count_gpus()
        needs_cpu = commitments.needs_kind and commitments.kind == CPU
        self._on_gpus = device == "cuda" or (device == "auto" and bool(counts) and not needs_cpu)
        if device == "cuda" and causes and not counts:
            raise BadInput(f"device: cuda was asked for, but no GPU works. {causes}")
        if commitments.needs_kind and self._on_gpus == needs_cpu:
            raise commitments.refusal(causes)
        if causes and not self._on_gpus:
            self.notes.append(
                "No GPU was left, so the run went on with the CPU. "
                "`hsx doctor` on a node says how to mend its GPUs."
            )

        def rank(resource: str | None) -> tuple[bool, float]:
            model = (resource or "").removeprefix(GPU_TYPE).replace("-", " ")
            return model in (commitments.kind or "").replace("-", " "), counts[resource]

        self._gpu_type = max(counts, key=rank, default=None) if self._on_gpus else None
        others = [x.removeprefix(GPU_TYPE) for x in counts if x and x != self._gpu_type]
        if self._gpu_type and others:
            self.notes.append(
                "A run keeps to one kind of device, so this one left out the nodes with "
                f"{listed(others)}."
            )
        self._first = None
        self._task = ray.remote(
            num_cpus=self._spec.threads,
            num_gpus=int(self._on_gpus),
            resources={self._gpu_type: 0.001} if self._gpu_type else {},
            # The coordinator restarts a lost job itself, since it holds the newest checkpoint.
            max_retries=0,
            # A process stays on the first GPU that it uses, whichever Ray gives its next task.
            max_calls=int(self._on_gpus),
        )(run_job)

    def _count_gpus(self) -> dict[str | None, float]:
        """Count the GPUs of each type that has not failed. A node need not tell its type."""
        counts: dict[str | None, float] = {}
        for resources in _live_nodes().values():
            name = next((name for name in resources if name.startswith(GPU_TYPE)), None)
            if resources.get("GPU", 0) >= 1 and name not in self._failed_types:
                counts[name] = counts.get(name, 0) + resources["GPU"]
        return counts

    def _fitting_jobs(self) -> int:
        held = Counter(refusal.node for refusal in self._refusals.values())
        return sum(self._jobs_on(each) - held[node] for node, each in _live_nodes().items())

    def _jobs_on(self, resources: dict[str, float]) -> int:
        if self._gpu_type and self._gpu_type not in resources:
            return 0
        by_cpu = int(resources.get("CPU", 0)) // self._spec.threads
        return min(by_cpu, int(resources.get("GPU", 0))) if self._on_gpus else by_cpu

    def _receive(self, stream: Any) -> Report:
        job = self._streams[stream]
        try:
            message: Report = ray.get(next(stream))
        except ray.exceptions.RayTaskError as error:
            cause = error.cause or error
            return JobEnded(job, fault_of(cause), describe_error(cause))
        except (ray.exceptions.RayError, StopIteration) as error:
            return JobEnded(job, "lost", f"its Ray worker was lost ({type(error).__name__})")
        return message


def _live_nodes() -> dict[str, dict[str, float]]:
    """The resources of each node, by its id."""
    return {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}


def _describe(refusal: Refused) -> str:
    return f"{refusal.gpu} could not be used: {refusal.cause.rstrip('.')}"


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
