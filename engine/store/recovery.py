"""Rebuilding a run's record from its event log, when `db.json` is damaged or missing."""

import json
from typing import Any

from pydantic import ValidationError

from engine.records.events import SNAPSHOT, SpecChanged, StatusChanged, parse_event
from engine.records.run import Run
from engine.store.folder import RunFolder
from engine.store.parsing import check_format, event_parser, parse_run

LEADING_FIELDS = ("format", "created", "spec", "left_out", "events_read", "variants")
"""What a recovery can use of `db.json`, in the order of the file."""


class Unrecoverable(Exception):
    """The message says what is lost."""


def recover(folder: RunFolder) -> tuple[Run, bool]:
    """The run, and whether it is whole. If it is not, it is as it was at some earlier time."""
    remains = _remains(folder)
    check_format(folder.id, remains.get("format"))
    try:
        log = folder.events.read_bytes()
    except OSError:
        log = b""
    log = log[: log.rfind(b"\n") + 1]
    if not log:
        raise Unrecoverable("it has no event log to rebuild it from")
    start = log.rfind(SNAPSHOT)
    lines = log[max(start, 0) :].splitlines()
    if start >= 0:
        run = _from_snapshot(folder, lines.pop(0))
    else:
        run = _from_remains(folder, remains, lines)
    run.id, run.events_read = folder.id, len(log)
    parse = event_parser(run)
    for line in lines:
        try:
            parse(line).apply(run)
        except (ValueError, LookupError, TypeError):
            return run, False
    covered = remains.get("events_read")
    return run, not isinstance(covered, int) or covered <= len(log)


def _remains(folder: RunFolder) -> dict[str, Any]:
    """The leading fields, up to the first that is not there to its last byte."""
    try:
        text = folder.database.read_text(errors="replace")
    except OSError:
        return {}
    remains, position = {}, 0
    for name in LEADING_FIELDS:
        key = f'"{name}":'
        try:
            position = text.index(key, position) + len(key)
            remains[name], position = json.JSONDecoder().raw_decode(text, position)
        except (ValueError, RecursionError):
            break
        if position == len(text) and isinstance(remains[name], int | float):
            del remains[name]  # It may have had more digits.
    return remains


def _from_snapshot(folder: RunFolder, line: bytes) -> Run:
    try:
        fields = json.loads(line)["run"]
        check_format(folder.id, fields["format"])
        return parse_run(fields)
    except (ValueError, LookupError, TypeError):
        raise Unrecoverable("the copy of its spec in the event log is damaged too") from None


def _from_remains(folder: RunFolder, remains: dict[str, Any], lines: list[bytes]) -> Run:
    """A log with no snapshot holds all but what the run began with."""
    try:
        first = parse_event(lines[0])
    except ValidationError:
        raise Unrecoverable("the start of its event log is damaged too") from None
    is_queued = isinstance(first, StatusChanged) and first.status == "queued"
    if is_queued or isinstance(first, SpecChanged):
        raise Unrecoverable("its event log begins at a resume, so what came before that is lost")
    kept = f"its trials' scores remain in {folder.events.name}"
    if "spec" not in remains:
        raise Unrecoverable(f"its spec and variants are lost, as its event log lacks them ({kept})")
    try:
        fields = {name: remains[name] for name in ("format", "created", "spec")}
        run = parse_run(fields | {"id": folder.id})
        if run.spec.kind == "search":  # Its variants are its finalists, which the log does hold.
            return run
        if "variants" not in remains:
            raise Unrecoverable(f"its variants are lost, as its event log lacks them ({kept})")
        variants = {
            row["name"]: {key: row[key] for key in row if key not in ("comparison", "latency_ms")}
            for row in remains["variants"].values()
        }
        fields |= {"id": folder.id, "left_out": remains["left_out"], "variants": variants}
        return parse_run(fields)
    except (ValueError, LookupError, TypeError, AttributeError):
        raise Unrecoverable(f"its spec or variants are garbled ({kept})") from None
