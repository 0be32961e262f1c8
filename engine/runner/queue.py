"""The line in which runs wait for devices, kept in lock files so that it needs no daemon.

Each run holds a numbered ticket that lists the devices it claims, and may use a device that no
earlier ticket claims. A new ticket claims everything, and claims only ever shrink, so a device
once granted is never taken away. A ticket counts only while its file is locked.
"""

import json
import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from engine import locks
from engine.runner.machine import machine_folder

EVERYTHING = "*"


@dataclass(frozen=True)
class Ticket:
    path: Path
    descriptor: int
    run: str

    def claim(self, devices: Collection[str]) -> None:
        with _guard(self.path.parent):
            self._write(devices)

    def taken(self, devices: Collection[str]) -> dict[str, str]:
        """Which of `devices` are claimed ahead of this ticket, each with the first run in line."""
        taken: dict[str, str] = {}
        with _guard(self.path.parent):
            for path in _live_tickets(self.path.parent):
                if path.name < self.path.name:
                    ticket = json.loads(path.read_bytes())
                    for device in devices:
                        if device in ticket["claims"] or EVERYTHING in ticket["claims"]:
                            taken.setdefault(device, ticket["run"])
        return taken

    def _write(self, devices: Collection[str]) -> None:
        # Padded rather than cut, so that on a full disk the file stays whole.
        content = json.dumps({"run": self.run, "claims": list(devices)}).encode()
        os.pwrite(self.descriptor, content.ljust(os.fstat(self.descriptor).st_size), 0)


def take_ticket(run: str) -> Ticket:
    folder = machine_folder()
    with _guard(folder):
        last = max((int(path.stem) for path in _live_tickets(folder)), default=0)
        path = folder / f"{last + 1:012}.ticket"
        descriptor = locks.try_hold(path)
        assert descriptor is not None
        ticket = Ticket(path, descriptor, run)
        ticket._write([EVERYTHING])
    return ticket


def _live_tickets(folder: Path) -> list[Path]:
    """In order. Those of dead runs are cleared away on the way."""
    live = []
    for path in sorted(folder.glob("*.ticket")):
        if locks.is_held(path):
            live.append(path)
        else:
            path.unlink()
    return live


def _guard(folder: Path) -> FileLock:
    return FileLock(folder / "queue.lock")
