"""The list of runs behind the first screen: kept current cheaply, and filtered."""

import time
from pathlib import Path

from engine.store.index import LIVE, RunIndex, RunRow

SHARE_OF_TIME_SCANNING = 0.005


class RunList:
    """A cached list of runs. A full scan reads every folder, so it is rarer with many runs.

    Between scans only the live runs are read. Adding or deleting a run changes the root's date.
    """

    def __init__(self, root: Path) -> None:
        self._root = root
        self._index: RunIndex | None = None
        self._rows: list[RunRow] = []
        self._next_scan, self._expired = 0.0, False
        self._root_changed: int | None = None

    def expire(self) -> None:
        self._expired = True

    def rows(self) -> list[RunRow]:
        """Return the rows. The list is the same object for as long as nothing has changed."""
        self._index = index = self._index or RunIndex(self._root)
        root_changed = self._root.stat().st_mtime_ns if self._root.exists() else None
        due = self._expired or time.monotonic() >= self._next_scan
        if due or root_changed != self._root_changed:
            self._expired, self._root_changed, started = False, root_changed, time.thread_time()
            rows = index.rows()
            pause = (time.thread_time() - started) / SHARE_OF_TIME_SCANNING
            self._next_scan = time.monotonic() + min(pause, 60)
        else:
            rows = [index.refresh(row) if row.status in LIVE else row for row in self._rows]
        if rows != self._rows:
            self._rows = rows
        return self._rows


def filtered(rows: list[RunRow], wanted: str) -> list[RunRow]:
    """Keep the rows that hold every word of `wanted`, in any case. `#word` matches only tags."""
    words = wanted.casefold().split()
    return [row for row in rows if all(_holds(row, word) for word in words)] if words else rows


def _holds(row: RunRow, word: str) -> bool:
    if word.startswith("#"):
        return any(tag.startswith(word[1:]) for tag in row.tags.casefold().split())
    fields = (row.id, row.name, row.kind, row.status, row.data, row.model, row.headline)
    return word in " ".join((*fields, row.tags, row.note)).casefold()
