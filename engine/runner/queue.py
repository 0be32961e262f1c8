"""The queue in which runs wait for devices, kept in lock files so that it needs no daemon.

Each run holds a numbered entry that lists the devices it claims, and may use a device that no
earlier entry claims. A new entry claims everything, and claims only ever shrink, so a device
once granted is never taken away. An entry counts only while its file is locked and its run is
active: a run that is hung or stopped is skipped, and shares its devices if it wakes.
"""

import json
import math
import os
import time
from collections.abc import Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from engine.base import locks
from engine.base.leases import Lease, holding
from engine.system.devices import machine_folder

EVERYTHING = "*"
PATIENCE = 60.0
"""The seconds without a sign of life after which a run is passed over."""


@dataclass(frozen=True)
class QueueEntry:
    path: Path
    descriptor: int
    run: str

    def claim(self, devices: Collection[str], active_at: float | None = None) -> None:
        """Claim `devices`. `active_at` is the run's last activity on the monotonic clock."""
        with _guard(self.path.parent):
            self._write(devices, active_at)

    def taken(self, devices: Collection[str]) -> tuple[dict[str, str], set[str]]:
        """Map each of `devices` that an earlier entry claims to the first run that claims it.

        Also returns the runs that claim some of them but are passed over.
        """
        taken: dict[str, str] = {}
        stalled: set[str] = set()
        with _guard(self.path.parent):
            for path in _live_entries(self.path.parent):
                if path.name >= self.path.name:
                    break
                try:
                    entry = json.loads(path.read_bytes())
                except ValueError:
                    continue  # Its run was stopped before it had written the entry.
                claims = entry["claims"]
                claimed = [name for name in devices if name in claims or EVERYTHING in claims]
                if time.monotonic() - entry.get("active_at", math.inf) <= PATIENCE:
                    taken |= {name: entry["run"] for name in claimed if name not in taken}
                elif claimed:
                    stalled.add(entry["run"])
        return taken, stalled

    def _write(self, devices: Collection[str], active_at: float | None = None) -> None:
        fields = {"claims": list(devices), "active_at": active_at or time.monotonic()}
        # Padded rather than cut, so that on a full disk the file stays whole.
        content = json.dumps({"run": self.run, **fields}).encode()
        os.pwrite(self.descriptor, content.ljust(os.fstat(self.descriptor).st_size), 0)


def join_queue(run: str) -> QueueEntry:
    folder = machine_folder()
    with _guard(folder):
        last = max((int(path.stem) for path in _live_entries(folder)), default=0)
        path = folder / f"{last + 1:012}.ticket"
        descriptor = locks.try_hold(path)
        assert descriptor is not None
        entry = QueueEntry(path, descriptor, run)
        entry._write([EVERYTHING])
    return entry


def _live_entries(folder: Path) -> list[Path]:
    """List the entries in order, and delete those of dead runs."""
    live = []
    for path in sorted(folder.glob("*.ticket")):
        if locks.is_held(path):
            live.append(path)
        else:
            path.unlink(missing_ok=True)
    return live


def _guard(folder: Path) -> AbstractContextManager[Lease]:
    folder.mkdir(parents=True, exist_ok=True)  # The cache may have been cleared meanwhile.
    return holding(folder / "queue.lock")
