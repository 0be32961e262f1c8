"""A worker process: it imports torch and proves its GPU once, then does one job after another."""

import gc
import os
import queue
import sys
import threading
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path

from engine.runner.logs import log_to_stderr
from engine.runner.pool import GpuTried, attempt
from engine.system.heartbeat import heartbeat
from engine.system.proof import prove_gpu_or_die
from engine.training.jobs import Job, WorkerContext

Order = tuple[Job, Path, str | None]
"""A job, its folder, and the precision that its run keeps to."""


def main(descriptor: int, device_label: str) -> None:
    log_to_stderr()
    connection = Connection(descriptor)
    jobs: queue.SimpleQueue[Order] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(connection, jobs), daemon=True).start()

    # The imports make a million objects that live for good; collecting them is wasted time.
    gc.disable()
    if device_label != "cpu":
        error = prove_gpu_or_die()
        connection.send(GpuTried(error))
        if error:
            return
    import engine.training.trial  # noqa: F401
    from engine.accelerate.capture import capture_failed

    gc.freeze()
    gc.enable()

    heartbeat.listener = lambda: connection.send(None)
    device = "cpu" if device_label == "cpu" else "cuda"  # A worker sees only its own GPU.
    while True:
        job, folder, precision = jobs.get()
        context = WorkerContext(folder, device, device_label, connection.send)
        end = attempt(job, context, precision)
        connection.send(replace(end, spoils_worker=capture_failed.is_set()))


def _listen(connection: Connection, jobs: queue.SimpleQueue[Order]) -> None:
    """Queue incoming jobs, and exit when the connection closes as the coordinator dies."""
    try:
        while True:
            jobs.put(connection.recv())
    finally:
        os._exit(0)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
