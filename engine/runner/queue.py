"""The queue in which the runs of all users wait for devices. It needs no daemon.

Each run posts a notice that lists the devices it claims, and may use a device that no earlier entry
claims. A new entry claims everything, and claims only ever shrink, so a device once granted is
never taken away. An entry counts only while its run is active: one that is hung or stopped is
skipped, and shares its devices if it wakes. Another user's entry counts only for GPUs, and since it
may say anything, only until the GPU has stood idle for long.
"""

import pwd
import re
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from engine.system import sharing
from engine.system.devices import visible_gpus
from engine.system.notices import Content, Notice, Reading, read_notices

TOPIC = "queue"
EVERYTHING = "*"
PATIENCE = 60.0
"""The seconds without a sign of life after which a run is passed over."""
IDLE_PATIENCE = 300.0
"""The seconds for which another user may keep a GPU idle, as while their data is prepared."""


@dataclass
class _IdleWatch:
    """Finds the users who are first in line for a GPU and leave it idle."""

    passed_over: set[int] = field(default_factory=set)
    _first_since: dict[int, float] = field(default_factory=dict)

    def observe(self, line: list[Reading], *, is_busy: bool) -> None:
        if is_busy:
            self.passed_over.clear()
            self._first_since.clear()
            return
        # One user at a time, or all who wait behind an idle GPU would start on it together.
        first = next((entry for entry in line if entry.uid not in self.passed_over), None)
        if first and not first.is_own:
            now = time.monotonic()
            if now - self._first_since.setdefault(first.uid, now) > IDLE_PATIENCE:
                self.passed_over.add(first.uid)


class QueueEntry(Notice):
    def __init__(self, path: Path, descriptor: int, run: str) -> None:
        super().__init__(path, descriptor)
        self.run = run
        self._watches: dict[str, _IdleWatch] = {}
        self._first_stalled: dict[int, str] = {}

    def claim(self, devices: Collection[str], active_at: float | None = None) -> None:
        """Claim `devices`. `active_at` is the run's last activity on the monotonic clock."""
        self.write(_content(self.run, devices, active_at))

    def taken(self, devices: Collection[str]) -> tuple[dict[str, str], set[str]]:
        """Map each of `devices` that an earlier entry claims to the first run that claims it.

        Also returns the runs that claim some of them but are passed over.
        """
        ahead = [entry for entry in read_notices(TOPIC) if entry.place < self.place]
        busy = set() if all(entry.is_own for entry in ahead) else _busy_gpus()
        taken: dict[str, str] = {}
        stalled: set[str] = set()
        for device in devices:
            line = [entry for entry in ahead if _claims(entry, device)]
            active = [entry for entry in line if entry.is_active(PATIENCE)]
            watch = self._watches.setdefault(device, _IdleWatch())
            watch.observe(active, is_busy=device in busy)
            waited_for = {each.place for each in active if each.uid not in watch.passed_over}
            for entry in line:
                if entry.place in waited_for:
                    taken.setdefault(device, _name(entry))
                elif entry.is_own:
                    stalled.add(_name(entry))
                else:  # One name for each user, so that nobody can fill this run's log.
                    stalled.add(self._first_stalled.setdefault(entry.uid, _name(entry)))
        return taken, stalled


def join_queue(run: str) -> QueueEntry:
    notice = Notice.post(TOPIC, _content(run, [EVERYTHING]))
    return QueueEntry(notice.path, notice.descriptor, run)


def _content(run: str, devices: Collection[str], active_at: float | None = None) -> Content:
    return Content(run=_printable(run), claims=[*devices], active_at=active_at or time.monotonic())


def _claims(entry: Reading, device: str) -> bool:
    if device.startswith("cpu") and not entry.is_own:
        return False  # The system shares cores fairly among users.
    return device in entry.content.claims or EVERYTHING in entry.content.claims


def _busy_gpus() -> set[str]:
    return {gpu.uuid for gpu in visible_gpus() if sharing.busy(gpu)}


def _name(entry: Reading) -> str:
    run = _printable(entry.content.run)
    return run if entry.is_own else f"{run} of user {_user_name(entry.uid)}"


@cache
def _user_name(uid: int) -> str:
    try:
        return _printable(pwd.getpwuid(uid).pw_name)
    except KeyError:
        return str(uid)


def _printable(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.@-]", "?", name[:32])
