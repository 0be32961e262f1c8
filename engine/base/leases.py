"""File locks that a hung or stopped holder cannot keep for ever.

The system frees a lock when its holder dies, but not when it hangs. So a holder renews its lease
by touching the file, and a waiter that sees no renewal for long enough revokes it: it renames the
file and locks a new one. Nobody waits for that holder again. Since the holder may yet wake up,
whatever a lease guards must survive two holders at once.
"""

import fcntl
import glob
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from engine.base import locks

log = logging.getLogger(__name__)

PATIENCE = 20.0
"""The seconds that a waiter allows a holder between renewals."""
SECONDS_BETWEEN_TRIES = 0.005


class Lease:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._descriptor: int | None = None

    def acquire(self, *, waiting: Callable[[], None] = lambda: None) -> None:
        """Block until the lease is held, calling `waiting` between tries."""
        self.release()
        descriptor = self._descriptor = locks.open_lock(self.path)
        renewed, deadline = None, 0.0
        while True:
            is_locked = locks.try_lock(descriptor, fcntl.LOCK_EX)
            if not self.is_valid():
                self.release()
                descriptor = self._descriptor = locks.open_lock(self.path)
                renewed = None
                continue
            if is_locked:
                return
            status = os.fstat(descriptor)
            if status.st_mtime_ns != renewed:
                renewed, deadline = status.st_mtime_ns, time.monotonic() + PATIENCE
            elif time.monotonic() > deadline:
                self._revoke(status.st_ino)
            waiting()
            time.sleep(SECONDS_BETWEEN_TRIES)

    def renew(self) -> None:
        if self._descriptor is not None:
            os.utime(self._descriptor)

    def release(self) -> None:
        if self._descriptor is not None:
            fcntl.flock(self._descriptor, fcntl.LOCK_UN)  # A forked child may share the descriptor.
            os.close(self._descriptor)
            self._descriptor = None

    def is_valid(self) -> bool:
        """Return whether the lease was acquired, and has been neither released nor revoked."""
        if self._descriptor is None:
            return False
        try:
            return os.path.samestat(os.fstat(self._descriptor), self.path.stat())
        except FileNotFoundError:
            return False

    def has_revoked_holder(self) -> bool:
        """Return whether a holder that lost the lease may still be running."""
        found = False
        for path in self.path.parent.glob(f"{glob.escape(self.path.name)}.*.revoked"):
            descriptor = locks.try_hold(path)
            if descriptor is None:
                found = True
            else:
                path.unlink(missing_ok=True)
                os.close(descriptor)
        return found

    def _revoke(self, inode: int) -> None:
        with suppress(FileNotFoundError):  # Another waiter was quicker.
            self.path.rename(self.path.with_name(f"{self.path.name}.{inode}.revoked"))
            log.warning(
                "a hung or stopped process has held %s for %g s; going on without waiting for it",
                self.path,
                PATIENCE,
            )


@contextmanager
def holding(path: Path) -> Iterator[Lease]:
    """Hold an exclusive lease for a short task."""
    lease = Lease(path)
    try:
        lease.acquire()
        yield lease
    finally:
        lease.release()


@contextmanager
def renewing(renew: Callable[[], None]) -> Iterator[None]:
    """Call `renew` from a thread, often enough to keep a lease while this process is running."""
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(PATIENCE / 20):
            with suppress(OSError):
                renew()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
