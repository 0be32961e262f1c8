"""Reading a run: its `db.json`, brought up to date with the events logged since."""

from typing import Any

from pydantic import ValidationError

from engine.errors import BadInput
from engine.store.base import FORMAT
from engine.store.database import read_tables
from engine.store.events import Event, StatusChanged, parse_event
from engine.store.folder import RunFolder
from engine.store.records import Run

KEYED_TABLES = {"variants": "name", "trials": "id", "videos": "name", "candidates": "id"}
"""The parts of a `Run` that are tables of their own, and the field that identifies a row."""


def load_run(folder: RunFolder) -> Run:
    return Follower(folder).run


class Follower:
    """Keeps `run` current by reading only what is new in the event log."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self.run = read_database(folder)
        self.poll()

    def poll(self) -> list[Event]:
        """Apply and return what has happened since the last call."""
        # Checked before reading, so that a run which ends in between is not taken for dead.
        alive = self.folder.is_alive()
        events = replay(self.folder, self.run)
        if self.run.live and not alive and not self.folder.is_alive():
            last_write = self.folder.events if self.folder.events.exists() else self.folder.path
            at = last_write.stat().st_mtime if last_write.exists() else self.run.created
            events.append(StatusChanged(status="interrupted", at=at))
            events[-1].apply(self.run)
        return events


def read_database(folder: RunFolder) -> Run:
    try:
        tables = read_tables(folder.database)
        fields: dict[str, Any] = dict(tables["run"][0])
        if fields["format"] > FORMAT:
            raise BadInput(
                f"run {folder.id} has format version {fields['format']}, but this hsx reads up to "
                f"{FORMAT}; upgrade hsx"
            )
        for name, key in KEYED_TABLES.items():
            fields[name] = {row[key]: row for row in tables.get(name, [])}
        fields["generations"] = tables.get("generations", [])
        # The folder names the run, so that a copy under another name is a run of its own.
        return Run.model_validate(fields | {"id": folder.id})
    except OSError as error:
        raise BadInput(f"cannot read {folder.database}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise BadInput(f"{folder.database} is damaged: {_cause(error)}") from None


def replay(folder: RunFolder, run: Run) -> list[Event]:
    """Apply the whole lines that follow `run.events_read`. A torn last line is left unread."""
    try:
        with folder.events.open("rb") as file:
            file.seek(run.events_read)
            unread = file.read()
    except OSError:
        return []
    whole = unread[: unread.rfind(b"\n") + 1]
    run.events_read += len(whole)
    events = []
    for line in whole.splitlines():
        try:
            event = parse_event(line)
            event.apply(run)
        except (ValidationError, KeyError):
            continue  # One damaged line must not hide the rest.
        events.append(event)
    return events


def _cause(error: Exception) -> str:
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    if isinstance(error, LookupError):
        return f"it lacks {error}"
    return str(error)
