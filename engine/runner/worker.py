"""A worker process: it imports torch once, then does one job after another."""

import gc
import os
import queue
import sys
import threading
from multiprocessing.connection import Connection
from pathlib import Path

from engine.runner.logs import log_to_stderr
from engine.runner.pool import attempt
from engine.system.heartbeat import heartbeat
from engine.training.jobs import Job, WorkerContext


def main(descriptor: int, device_label: str) -> None:
    log_to_stderr()
    connection = Connection(descriptor)
    jobs: queue.SimpleQueue[tuple[Job, Path]] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(connection, jobs), daemon=True).start()

    # The imports make a million objects that live for good; collecting them is wasted time.
    gc.disable()
    import engine.training.trial  # noqa: F401

    gc.freeze()
    gc.enable()

    heartbeat.listener = lambda: connection.send(None)
    device = "cpu" if device_label == "cpu" else "cuda"  # A worker sees only its own GPU.
    while True:
        job, folder = jobs.get()
        connection.send(attempt(job, WorkerContext(folder, device, device_label, connection.send)))


def _listen(connection: Connection, jobs: queue.SimpleQueue[tuple[Job, Path]]) -> None:
    """Queue incoming jobs, and exit when the connection closes as the coordinator dies."""
    try:
        while True:
            jobs.put(connection.recv())
    finally:
        os._exit(0)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
