"""A lock that pauses the other workers on a device, of any user, while one measures latency.

It is a readers-writer lock made of notices. A worker is in the room while it computes. One that
wants to measure stands at the door; the others see that between two steps, leave the room and wait
for the door to clear. Each posts its own notice before it looks for the others', so of two that
come at once at least one sees the other. Nobody waits for a hung worker, and waits for other users
come out of a small allowance.
"""

import logging
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

from engine.base import leases
from engine.system.devices import visible_gpus
from engine.system.heartbeat import heartbeat
from engine.system.notices import Content, Notice, Place, Reading, read_notices

log = logging.getLogger(__name__)

SECONDS_BETWEEN_LOOKS = 0.02
SHARE_OF_TIME_FOR_LOOKS = 0.005
SHARE_OF_TIME_FOR_OTHER_USERS = 0.1
LONGEST_WAIT_FOR_OTHER_USERS = 10.0


class Allowance:
    """The seconds for which this process may wait for other users: a token bucket."""

    def __init__(self) -> None:
        self._full_at = 0.0

    def left(self) -> float:
        owed = max(0.0, self._full_at - time.monotonic()) * SHARE_OF_TIME_FOR_OTHER_USERS
        return LONGEST_WAIT_FOR_OTHER_USERS - owed

    def spend(self, seconds: float) -> None:
        started = time.monotonic() - seconds
        self._full_at = max(self._full_at, started) + seconds / SHARE_OF_TIME_FOR_OTHER_USERS

    def covers_a_pause(self) -> bool:
        """Return whether a wait is worth starting. Many tiny ones would serve nobody."""
        return self.left() >= LONGEST_WAIT_FOR_OTHER_USERS / 10


# Both belong to the process, since its jobs may be short and each has its own lock.
_allowance = Allowance()
_reported_as_hung: set[Place] = set()


@cache
def machine_wide_name(label: str) -> str:
    """Return `cpu`, or the UUID of a worker's one GPU. Slurm calls every job's GPU `cuda:0`."""
    gpus = [] if label == "cpu" else visible_gpus()
    return gpus[0].uuid if gpus else label


class TimingLock:
    def __init__(self, device: str, settle: Callable[[], None]) -> None:
        """Take the shared lock on `device`, which is a GPU's UUID or `cpu`.

        `settle` waits for this process's queued work on the device.
        """
        name = f"cpu-{os.geteuid()}" if device == "cpu" else re.sub(r"[^\w-]", "-", device)
        self._device = device
        self._room, self._door = f"{name}.room", f"{name}.door"
        self._settle = settle
        self._notice: Notice | None = None
        self._renewed_at = self._next_look = self._seconds_waited = 0.0
        self._has_lapsed = False
        self._enter()

    def give_way(self) -> None:
        """Pause between steps if a worker wants to measure. Most calls only read the clock."""
        self.hold_on()
        if time.monotonic() < self._next_look:
            return
        started = time.thread_time()
        is_asked = self._is_asked_to_pause()
        # A crowded folder makes looks rarer, so that it cannot slow the training.
        gap = (time.thread_time() - started) / SHARE_OF_TIME_FOR_LOOKS
        self._next_look = time.monotonic() + max(SECONDS_BETWEEN_LOOKS, gap)
        if is_asked:
            self._settle()
            started = time.perf_counter()
            self._pause()
            self._enter()
            self._seconds_waited += time.perf_counter() - started

    def hold_on(self) -> None:
        """Give a sign of life between steps, or the others take this worker for hung."""
        heartbeat.beat()
        now = time.monotonic()
        if self._notice and now - self._renewed_at > leases.PATIENCE / 20:
            self._has_lapsed |= now - self._renewed_at > leases.PATIENCE
            self._renewed_at = now
            self._notice.write(Content(active_at=now))

    def clock(self) -> float:
        """Read a clock, in seconds, that stops while this process is paused."""
        return time.perf_counter() - self._seconds_waited

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Pause the other workers within the block, and log a warning if one does not pause."""
        self._settle()
        self._move_to(self._door)
        try:
            self._wait_for(self._in_the_way)
            was_shared, self._has_lapsed = bool(self._in_the_way()), False
            yield
            self.hold_on()
            if was_shared or self._has_lapsed or self._in_the_way():
                log.warning(
                    "latency was measured without the others on %s standing still, as a trial "
                    "there is hung, stopped, very slow or another user's; it may be too high",
                    self._device,
                )
        finally:
            self._enter()

    def close(self) -> None:
        self._move_to(None)

    def _enter(self) -> None:
        self._move_to(self._room)
        while self._is_asked_to_pause():
            self._pause()
            self._move_to(self._room)

    def _pause(self) -> None:
        self._move_to(None)
        self._wait_for(lambda: self._others(self._door))

    def _move_to(self, topic: str | None) -> None:
        """Post the new notice before the old one goes, so that the others always see one."""
        old, self._renewed_at = self._notice, time.monotonic()
        self._notice = Notice.post(topic, Content(active_at=self._renewed_at)) if topic else None
        if old:
            old.withdraw()

    def _others(self, topic: str) -> list[Reading]:
        own_place = self._notice.place if self._notice else None
        return [
            other
            for other in read_notices(topic)
            if other.place != own_place and (other.is_own or self._device != "cpu")
        ]

    def _in_the_way(self) -> list[Reading]:
        """List the workers that compute, and those that came to the door before this one."""
        assert self._notice
        computing = self._others(self._room)  # First, as a worker moves from there to the door.
        at_the_door = self._others(self._door)
        return computing + [other for other in at_the_door if other.place < self._notice.place]

    def _is_asked_to_pause(self) -> bool:
        asking = self._not_hung(self._others(self._door))
        if any(other.is_own for other in asking):
            return True
        if asking and _allowance.covers_a_pause():
            _allowance.spend(SECONDS_BETWEEN_LOOKS)  # Even a request that is withdrawn costs time.
            return True
        return False

    def _wait_for(self, find: Callable[[], list[Reading]]) -> None:
        is_generous = _allowance.covers_a_pause()
        last = time.monotonic()
        while others := self._not_hung(find()):
            is_for_own_user = any(other.is_own for other in others)
            if not is_for_own_user and not (is_generous and _allowance.left() > 0):
                return
            self.hold_on()
            time.sleep(leases.SECONDS_BETWEEN_TRIES)
            now = time.monotonic()
            if not is_for_own_user:
                _allowance.spend(now - last)
            last = now

    def _not_hung(self, others: list[Reading]) -> list[Reading]:
        active = []
        for other in others:
            if other.is_active(leases.PATIENCE):
                active.append(other)
            elif other.is_own and other.place not in _reported_as_hung:
                _reported_as_hung.add(other.place)
                log.warning(
                    "a trial on %s has been hung or stopped for %g s; going on without waiting "
                    "for it",
                    self._device,
                    leases.PATIENCE,
                )
        return active
