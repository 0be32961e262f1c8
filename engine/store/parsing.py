"""Turning stored JSON into records, whichever release wrote it."""

from collections.abc import Callable
from functools import partial
from typing import Any

from engine.base.errors import BadInput
from engine.records.base import FORMAT
from engine.records.events import Event, parse_event
from engine.records.run import Run
from engine.store.migrations import migrate_event, migrate_run


def check_format(run_id: str, version: object) -> None:
    """A record from a later release is not damaged, and must not be repaired."""
    if isinstance(version, int) and version > FORMAT:
        raise BadInput(
            f"run {run_id} has format version {version}, but this hsx reads up to {FORMAT}; "
            "upgrade hsx"
        )


def parse_run(fields: dict[str, Any]) -> Run:
    is_old = fields["format"] < FORMAT
    outdated: list[str] = []
    run = Run.model_validate(
        migrate_run(fields) if is_old else fields, context={"outdated": outdated}
    )
    run.stored_format, run.outdated = fields["format"], outdated
    return run


def event_parser(run: Run) -> Callable[[bytes], Event]:
    """A parser for the lines that follow the record from which `run` was read."""
    if run.stored_format == FORMAT:
        return parse_event
    return partial(parse_event, migrate=partial(migrate_event, spec=run.spec.model_dump()))
