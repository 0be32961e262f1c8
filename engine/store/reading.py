"""Reading a run: its `db.json`, brought up to date with the events logged since."""

from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from engine.base.errors import BadInput
from engine.records.events import Event, StatusChanged
from engine.records.run import Run, Status
from engine.store.database import read_tables
from engine.store.folder import RunFolder
from engine.store.parsing import check_format, event_parser, parse_run
from engine.store.recovery import Unrecoverable, recover

KEYED_TABLES = {"variants": "name", "trials": "id", "videos": "name", "candidates": "id"}
"""The parts of a `Run` that are tables of their own, and the field that identifies a row."""


class Damaged(BadInput):
    """`db.json` is missing, or holds no whole record."""


@dataclass(frozen=True)
class Reading:
    run: Run
    damage: str = ""
    """What is wrong with `db.json`, if the run was recovered from its event log."""
    is_whole: bool = True


def load_run(folder: RunFolder) -> Run:
    return Follower(folder).run


class Follower:
    """Keeps `run` current by reading only what is new in the event log."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self.run = read_record(folder).run
        self.poll()

    def poll(self) -> list[Event]:
        """Apply and return what has happened since the last call."""
        # Checked before reading, so that a run which ends in between is not taken for dead.
        alive = self.folder.is_alive()
        events = replay(self.folder, self.run)
        if self.run.live and not alive and not self.folder.is_alive():
            last_write = self.folder.events if self.folder.events.exists() else self.folder.path
            at = last_write.stat().st_mtime if last_write.exists() else self.run.created
            # A coordinator that had to be killed could not record its own stop.
            status: Status = "stopped" if self.folder.stop_request.exists() else "interrupted"
            events.append(StatusChanged(status=status, at=at))
            events[-1].apply(self.run)
        return events


def read_record(folder: RunFolder) -> Reading:
    """The run as its files have it now, whether or not it is alive."""
    try:
        run = read_database(folder)
    except Damaged as damage:
        return _recovered(folder, str(damage))
    replay(folder, run)
    return Reading(run)


def read_database(folder: RunFolder) -> Run:
    try:
        tables = read_tables(folder.database)
        fields: dict[str, Any] = dict(tables["run"][0])
        check_format(folder.id, fields["format"])
        for name, key in KEYED_TABLES.items():
            fields[name] = {row[key]: row for row in tables[name]}
        fields["generations"] = tables["generations"]
        # The folder names the run, so that a copy under another name is a run of its own.
        return parse_run(fields | {"id": folder.id})
    except FileNotFoundError:
        raise Damaged(f"{folder.database} is missing") from None
    except OSError as error:
        raise BadInput(f"cannot read {folder.database}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise Damaged(f"{folder.database} is damaged ({_cause(error)})") from None


def _recovered(folder: RunFolder, damage: str) -> Reading:
    try:
        run, is_whole = recover(folder)
    except Unrecoverable as loss:
        raise BadInput(
            f"{damage}, and {loss}; restore it from a copy, or start a new run"
        ) from None
    if not is_whole:
        error = (
            f"recovered only in part: {folder.database.name} and {folder.events.name} are both "
            f"damaged, so the latest results are lost; `hsx resume {folder.id}` trains them again"
        )
        at = folder.events.stat().st_mtime
        StatusChanged(status="interrupted", at=at, error=error).apply(run)
    return Reading(run, damage, is_whole)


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
    events, parse = [], event_parser(run)
    for line in whole.splitlines():
        try:
            event = parse(line)
            event.apply(run)
        except (ValueError, LookupError, TypeError):
            continue  # A snapshot changes nothing, and a damaged line must not hide the rest.
        events.append(event)
    return events


def _cause(error: Exception) -> str:
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    if isinstance(error, LookupError):
        return f"it lacks {error}"
    return str(error)
