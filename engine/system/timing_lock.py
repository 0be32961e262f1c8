"""A lock that pauses the other workers on a device while one measures latency.

It is a readers-writer lock made of two leases. Workers share one, the room, while they compute. A
worker that wants to measure takes the other, the door; the others see that between two steps,
release the room and wait for the door. Leases expire, so a hung worker delays the others only once.
"""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from engine.base import locks
from engine.base.leases import Lease
from engine.system.devices import machine_folder
from engine.system.heartbeat import heartbeat

log = logging.getLogger(__name__)


class TimingLock:
    def __init__(self, device: str, settle: Callable[[], None]) -> None:
        """Take the shared lock. `settle` waits for this process's queued work on the device."""
        name = device.replace(":", "-")
        self._device = device
        self._door = Lease(machine_folder() / f"{name}.door")
        self._room = Lease(machine_folder() / f"{name}.room")
        self._settle = settle
        self._seconds_waited = 0.0
        self._acquire_shared()

    def give_way(self) -> None:
        """Pause between steps if a worker wants to measure. Else it costs five system calls."""
        heartbeat.beat()
        if self._room.is_valid() and not locks.is_held(self._door.path):
            return
        self._release_shared()
        started = time.perf_counter()
        self._acquire_shared()
        self._seconds_waited += time.perf_counter() - started

    def hold_on(self) -> None:
        """Renew the exclusive lease between steps, or the others take this worker for hung."""
        heartbeat.beat()
        self._door.renew()

    def clock(self) -> float:
        """Read a clock, in seconds, that stops while this process is paused."""
        return time.perf_counter() - self._seconds_waited

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Pause the other workers within the block, and log a warning if one does not pause."""
        self._release_shared()
        self._acquire_door(shared=False)
        try:
            self.hold_on()
            self._room.acquire(waiting=self.hold_on)
            self._room.release()  # It is empty, and the door keeps it so.
            was_shared = self._may_be_shared()
            yield
            if was_shared or self._may_be_shared():
                log.warning(
                    "latency was measured without the others on %s standing still, as a trial "
                    "there is hung, stopped or very slow; it may be too high",
                    self._device,
                )
        finally:
            self._pass_door()

    def close(self) -> None:
        self._door.release()
        self._room.release()

    def _may_be_shared(self) -> bool:
        revoked = self._room.has_revoked_holder() or self._door.has_revoked_holder()
        return revoked or not self._door.is_valid()

    def _release_shared(self) -> None:
        self._settle()
        self._room.release()

    def _acquire_shared(self) -> None:
        self._acquire_door(shared=True)
        self._pass_door()

    def _acquire_door(self, *, shared: bool) -> None:
        machine_folder()  # It is made again if the cache has been cleared meanwhile.
        self._door.acquire(shared=shared, waiting=heartbeat.beat)

    def _pass_door(self) -> None:
        self._room.acquire(shared=True, waiting=self.hold_on)
        self._door.release()
