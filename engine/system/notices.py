"""Small files in the machine's folder, by which processes of any user tell what they are doing.

A notice has one writer, which makes it under a name that nobody can guess, writes it only through
its descriptor, and holds its lock as proof of life. Everybody else only reads it, and trusts
nothing but its owner's uid. No file is shared, so there is none to take over or to keep locked.
"""

import fcntl
import logging
import os
import re
import secrets
import stat
import threading
import time
from collections import Counter
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, ValidationError

from engine.base import locks
from engine.system.machine_folder import machine_folder

log = logging.getLogger(__name__)

MOST_BYTES = 2**16
MOST_NAMES_IN_THE_FOLDER = 20_000
MOST_NOTICES_OF_ANOTHER_USER = 256
SECONDS_TO_LOCK_A_NEW_FILE = 60


class Content(BaseModel):
    active_at: float
    """The writer's last sign of life, on the machine's monotonic clock."""
    run: str = ""
    claims: list[str] = []


class Place(NamedTuple):
    """A place in line, which a notice's name gives. The smaller one comes first."""

    nanoseconds: int
    token: str


class Notice:
    """A notice of this process. Where it cannot be written, the process goes on without it."""

    def __init__(self, path: Path, descriptor: int) -> None:
        """Take over a notice, perhaps from the parent process."""
        self.path, self.descriptor = path, descriptor
        self._writing = threading.Lock()

    @classmethod
    def post(cls, topic: str, content: Content) -> "Notice":
        name = f"hsx.{topic}.{time.monotonic_ns():020}.{secrets.token_hex(8)}"
        notice = cls(Path(name), os.open(os.devnull, os.O_RDONLY))
        notice.write(content)
        return notice

    @property
    def place(self) -> Place:
        return _place(self.path.name)

    def write(self, content: Content) -> None:
        """Replace the content. A file that was deleted is made again, at its place in line."""
        data = content.model_dump_json(exclude_defaults=True).encode()
        with self._writing:
            try:
                if self._is_in_place():
                    # Padded rather than cut, so that on a full disk the file stays whole.
                    os.pwrite(self.descriptor, data.ljust(os.fstat(self.descriptor).st_size), 0)
                else:
                    self._create(data)
            except OSError as error:
                _warn_once(
                    f"cannot write in {machine_folder()}: {error.strerror}; "
                    "other runs may use this run's devices"
                )

    def withdraw(self) -> None:
        if self._is_in_place():
            with suppress(OSError):
                self.path.unlink()
        fcntl.flock(self.descriptor, fcntl.LOCK_UN)  # A forked child may share the descriptor.
        os.close(self.descriptor)

    def _is_in_place(self) -> bool:
        try:
            status = self.path.lstat()
        except OSError:
            return False
        return _is_plain_file(status) and os.path.samestat(status, os.fstat(self.descriptor))

    def _create(self, data: bytes) -> None:
        path = machine_folder() / self.path.with_suffix(f".{secrets.token_hex(8)}").name
        # It is private until it is locked, or another user could take the lock first.
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            locks.try_lock(descriptor, fcntl.LOCK_EX)
            os.write(descriptor, data)
            os.fchmod(descriptor, 0o644)
            os.dup2(descriptor, self.descriptor, inheritable=False)
            self.path = path
        except OSError:
            path.unlink(missing_ok=True)
            raise
        finally:
            os.close(descriptor)


class Reading(NamedTuple):
    """A live notice, as a reader finds it."""

    place: Place
    uid: int
    content: Content

    @property
    def is_own(self) -> bool:
        """Whether it is of this process's user."""
        return self.uid == os.geteuid()

    def is_active(self, patience: float) -> bool:
        """Return whether its last sign of life is recent. One dated in the future is not."""
        return 0 <= time.monotonic() - self.content.active_at <= patience


def read_notices(topic: str) -> list[Reading]:
    """List the live notices on a topic in order, and delete this user's dead ones."""
    readings = []
    counts: Counter[int] = Counter()
    for path in _paths(topic):
        with suppress(OSError, ValidationError):
            status = path.lstat()
            counts[status.st_uid] += status.st_uid != os.geteuid()
            if _is_plain_file(status) and counts[status.st_uid] <= MOST_NOTICES_OF_ANOTHER_USER:
                content = Content.model_validate_json(_read_if_live(path, status))
                readings.append(Reading(_place(path.name), status.st_uid, content))
    return readings


def _paths(topic: str) -> list[Path]:
    folder = machine_folder()
    try:
        with os.scandir(folder) as entries:
            names = [entry.name for entry in islice(entries, MOST_NAMES_IN_THE_FOLDER)]
    except OSError:
        return []
    if len(names) == MOST_NAMES_IN_THE_FOLDER:
        _warn_once(f"{folder} holds too many files to find every run in it; set HSX_LOCKS")
    pattern = re.compile(rf"hsx\.{re.escape(topic)}\.[0-9]{{20}}\.[0-9a-f]{{16}}")
    return [folder / name for name in sorted(filter(pattern.fullmatch, names))]


def _read_if_live(path: Path, status: os.stat_result) -> bytes:
    if not status.st_size and time.time() - status.st_mtime < SECONDS_TO_LOCK_A_NEW_FILE:
        return b""
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY)
    try:
        if not os.path.samestat(status, os.fstat(descriptor)):
            return b""
        if locks.try_lock(descriptor, fcntl.LOCK_SH):
            if status.st_uid == os.geteuid():
                path.unlink()
            return b""
        # A read that meets a write may be torn, but hardly two in three.
        first, second = (os.pread(descriptor, MOST_BYTES, 0) for _ in range(2))
        return first if first == second else os.pread(descriptor, MOST_BYTES, 0)
    finally:
        os.close(descriptor)


def _is_plain_file(status: os.stat_result) -> bool:
    return stat.S_ISREG(status.st_mode) and status.st_nlink == 1


def _place(name: str) -> Place:
    nanoseconds, token = name.split(".")[-2:]
    return Place(int(nanoseconds), token)


@cache
def _warn_once(message: str) -> None:
    log.warning("%s", message)
