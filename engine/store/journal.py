"""Writing a run. Only the holder of the run's lock may use this."""

import itertools
import mmap
import os
import time
from contextlib import suppress

from engine.base.errors import BadInput
from engine.base.files import write_atomically
from engine.records.events import (
    SNAPSHOT,
    CandidateChanged,
    Event,
    Snapshot,
    StatusChanged,
    TrialEnded,
)
from engine.records.run import Run
from engine.store.database import Tables, write_tables
from engine.store.folder import RunFolder
from engine.store.reading import KEYED_TABLES, Damaged, read_database, read_record

SECONDS_BETWEEN_SAVES = 5.0
SHARE_OF_TIME_SAVING = 0.005
"""A save rewrites the whole record, so saves grow rarer as the record grows."""


def write_database(folder: RunFolder, run: Run) -> None:
    fields = run.model_dump(mode="json")
    tables: Tables = {name: list(fields.pop(name).values()) for name in KEYED_TABLES}
    tables["generations"] = fields.pop("generations")
    write_tables(folder.database, {"run": [fields], **tables})


class Journal:
    """Each change goes to the event log at once, and to `db.json` from time to time."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        reading = read_record(folder)
        self.run = reading.run
        if self.run.outdated:
            raise BadInput(
                f"run {folder.id} has a setting that this hsx cannot follow "
                f"({self.run.outdated[0]}); resume it with the hsx that began it"
            )
        self._last_saved = None if reading.damage else self._database_state()
        self._log = os.open(folder.events, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        self._next_save = time.monotonic() + SECONDS_BETWEEN_SAVES
        self._unsaved = False
        if os.fstat(self._log).st_size < self.run.events_read:
            # The log is lost or cut short, and `db.json` holds all that it said.
            self.run.events_read = 0
            os.ftruncate(self._log, 0)
            self.save()
        os.ftruncate(self._log, self.run.events_read)
        if not reading.is_whole:
            # They may be of trials that the record has lost, whose ids will be given out again.
            for checkpoint in folder.path.glob("trials/*/checkpoint.*"):
                checkpoint.unlink()
        if not (reading.is_whole and self._has_snapshot()):
            self.run.events_read += self._append(Snapshot(run=self.run))
        if reading.damage:
            self.save()

    def record(self, event: Event) -> None:
        length = self._append(event)
        if isinstance(event, TrialEnded | CandidateChanged | StatusChanged):
            os.fsync(self._log)
        event.apply(self.run)
        self.run.events_read += length
        self._unsaved = True

    def save_if_due(self) -> None:
        if self._unsaved and time.monotonic() >= self._next_save:
            self.save()

    def save(self) -> None:
        started = time.thread_time()
        os.fsync(self._log)
        if self._database_state() != self._last_saved:
            self._keep_database_if_damaged()
        write_database(self.folder, self.run)
        self._last_saved = self._database_state()
        self._unsaved = False
        pause = (time.thread_time() - started) / SHARE_OF_TIME_SAVING
        self._next_save = time.monotonic() + max(SECONDS_BETWEEN_SAVES, pause)

    def close(self) -> None:
        os.close(self._log)

    def _append(self, event: Event | Snapshot) -> int:
        """Write the event to the log, and return the length of its line."""
        line = event.model_dump_json().encode() + b"\n"
        # Written at the end of the last whole line, so that a torn one is overwritten.
        written = 0
        while written < len(line):
            written += os.pwrite(self._log, line[written:], self.run.events_read + written)
        return written

    def _has_snapshot(self) -> bool:
        if not self.run.events_read:
            return False
        with mmap.mmap(self._log, 0, access=mmap.ACCESS_READ) as log:
            return log.find(SNAPSHOT) >= 0

    def _database_state(self) -> tuple[int, int] | None:
        try:
            status = self.folder.database.stat()
        except FileNotFoundError:
            return None
        return status.st_size, status.st_mtime_ns

    def _keep_database_if_damaged(self) -> None:
        try:
            read_database(self.folder)
        except Damaged as damage:
            names = (f"{self.folder.database.name}.damaged-{n}" for n in itertools.count(1))
            name = next(name for name in names if not (self.folder.path / name).exists())
            line = f"{damage}; it is written anew"
            with suppress(FileNotFoundError):
                write_atomically(self.folder.path / name, self.folder.database.read_bytes())
                line += f", and the damaged file is kept as {name}"
            # A launcher repairs the record too, and its standard error is not the run's log.
            with self.folder.log.open("a") as log:
                print(time.strftime("%Y-%m-%d %H:%M:%S"), line, file=log)
