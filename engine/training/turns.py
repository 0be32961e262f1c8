"""Letting one worker time a network while the others on its device stand still.

Workers share a lock, the room, while they compute. One that wants the room alone first locks the
door; the others see that between two steps, step out, and wait for the door to open.
"""

import fcntl
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from engine import locks
from engine.runner.machine import machine_folder


class Turns:
    def __init__(self, device: str, settle: Callable[[], None]) -> None:
        """`settle` waits for the work that this process has queued on the device."""
        name = device.replace(":", "-")
        self._door = locks.open_lock(machine_folder() / f"{name}.door")
        self._room = locks.open_lock(machine_folder() / f"{name}.room")
        self._settle = settle
        self._seconds_waited = 0.0
        self._come_in()

    def give_way(self) -> None:
        """Call this between steps. It costs two system calls unless someone is waiting."""
        if locks.try_lock(self._door, fcntl.LOCK_SH):
            fcntl.flock(self._door, fcntl.LOCK_UN)
            return
        self._step_out()
        started = time.perf_counter()
        self._come_in()
        self._seconds_waited += time.perf_counter() - started

    def clock(self) -> float:
        """Seconds on a clock that stops while this process gives way."""
        return time.perf_counter() - self._seconds_waited

    @contextmanager
    def alone(self) -> Iterator[None]:
        self._step_out()
        fcntl.flock(self._door, fcntl.LOCK_EX)
        fcntl.flock(self._room, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(self._room, fcntl.LOCK_SH)
            fcntl.flock(self._door, fcntl.LOCK_UN)

    def close(self) -> None:
        os.close(self._door)
        os.close(self._room)

    def _step_out(self) -> None:
        self._settle()
        fcntl.flock(self._room, fcntl.LOCK_UN)

    def _come_in(self) -> None:
        fcntl.flock(self._door, fcntl.LOCK_SH)
        fcntl.flock(self._room, fcntl.LOCK_SH)
        fcntl.flock(self._door, fcntl.LOCK_UN)
