"""File locks held by descriptor.

The system drops such a lock when its last holder dies, however it dies, and a child process can
inherit it without a gap. That makes a held lock proof of life.
"""

import fcntl
import os
import time
from pathlib import Path


def open_lock(path: Path) -> int:
    return os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)


def try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def try_hold(path: Path, patience: float = 0.0) -> int | None:
    """Lock `path` until the returned descriptor is closed. Returns None if it is already held."""
    descriptor = open_lock(path)
    deadline = time.monotonic() + patience
    while not try_lock(descriptor, fcntl.LOCK_EX):
        if time.monotonic() >= deadline:
            os.close(descriptor)
            return None
        time.sleep(0.01)
    return descriptor


def is_held(path: Path) -> bool:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return False
    try:
        return not try_lock(descriptor, fcntl.LOCK_SH)
    finally:
        os.close(descriptor)
