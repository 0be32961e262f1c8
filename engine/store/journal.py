"""Writing a run. Only the holder of the run's lock may use this."""

import os
import time

from engine.store.database import Tables, write_tables
from engine.store.events import CandidateChanged, Event, StatusChanged, TrialEnded
from engine.store.folder import RunFolder
from engine.store.reading import KEYED_TABLES, read_database, replay
from engine.store.records import Run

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
        self.run = read_database(folder)
        replay(folder, self.run)
        self._log = os.open(folder.events, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        self._next_save = time.monotonic() + SECONDS_BETWEEN_SAVES
        self._unsaved = False
        if os.fstat(self._log).st_size < self.run.events_read:
            # The log is lost or cut short, and `db.json` holds all that it said.
            self.run.events_read = 0
            os.ftruncate(self._log, 0)
            self.save()
        os.ftruncate(self._log, self.run.events_read)

    def record(self, event: Event) -> None:
        line = event.model_dump_json().encode() + b"\n"
        # Written at the end of the last whole line, so that a torn one is overwritten.
        written = 0
        while written < len(line):
            written += os.pwrite(self._log, line[written:], self.run.events_read + written)
        if isinstance(event, TrialEnded | CandidateChanged | StatusChanged):
            os.fsync(self._log)
        event.apply(self.run)
        self.run.events_read += len(line)
        self._unsaved = True

    def save_if_due(self) -> None:
        if self._unsaved and time.monotonic() >= self._next_save:
            self.save()

    def save(self) -> None:
        started = time.thread_time()
        os.fsync(self._log)
        write_database(self.folder, self.run)
        self._unsaved = False
        pause = (time.thread_time() - started) / SHARE_OF_TIME_SAVING
        self._next_save = time.monotonic() + max(SECONDS_BETWEEN_SAVES, pause)

    def close(self) -> None:
        os.close(self._log)
