"""The list of runs. `index.json` only saves time: the folders are the truth.

While the index is current, listing imports none of the record types, which keeps start-up quick.
"""

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from engine.base.errors import BadInput, suggest
from engine.base.text import one_line
from engine.store.database import read_tables, write_tables
from engine.store.folder import RunFolder

if TYPE_CHECKING:
    from engine.records.run import Run
    from engine.spec import Spec

LIVE = ("queued", "running")
ROW_VERSION = 2
"""It is part of each stamp, so raising it has the stored rows made again."""
TAIL_BYTES = 256_000
LOG_START = re.compile(rb'\{"event":"(snapshot","run|status","status|provenance","provenance)":')
"""It tells a run that has lost its `db.json` from another program's folder."""


class RunRow(NamedTuple):
    id: str
    name: str
    kind: str
    status: str
    created: float
    ended: float | None = None
    data: str = ""
    model: str = ""
    fraction: float = 0.0
    seconds_left: float | None = None
    activity: str = ""
    headline: str = ""
    """The result in a few words, or the cause of a failure."""
    failed_trials: tuple[str, ...] = ()
    diverged_trials: tuple[str, ...] = ()
    """Both lists hold trial ids."""
    keys: str = ""
    """The start of each key of its finished trials, joined by spaces, for other runs to find."""
    best_variant: str = ""
    best_val: float | None = None
    """The mean validation score by which the best variant is chosen. A live run has neither."""
    metric: str = "accuracy"
    """The metric of `best_val`."""
    settings: str = ""
    """A line for each setting that is not at its default: key, value and default, between tabs.

    Each entry of a study's tables has its own line.
    It is one text, since thousands of those load and compare far quicker than tables.
    """
    tags: str = ""
    """Joined by spaces."""
    note: str = ""
    stamp: str = ""
    """Changes whenever the row must be made again. It ends in the size of the event log."""


class RunIndex:
    """Call `rows` as often as you like: it reads a run's record only when that has changed."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._path = root / "index.json"
        try:
            stored = read_tables(self._path)["runs"]
            self._rows = {row["id"]: _stored_row(row) for row in stored}
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            self._rows = {}

    def rows(self) -> list[RunRow]:
        """Every run, newest first."""
        rows = {name: self._current(name, stamp) for name, stamp in self._stamps().items()}
        stale = rows.keys() != self._rows.keys() or any(
            row.status != self._rows[name].status
            or (row.status not in LIVE and row.stamp != self._rows[name].stamp)
            for name, row in rows.items()
        )
        self._rows = rows
        if stale:
            # Writers need no lock: any whole index is right, since each row is checked on use.
            with suppress(OSError):  # A read-only or full folder still lists.
                write_tables(self._path, {"runs": [row._asdict() for row in rows.values()]})
        return sorted(rows.values(), key=lambda row: (row.created, row.id), reverse=True)

    def refresh(self, row: RunRow) -> RunRow:
        """The present state of one run, without a look at the others."""
        stamp = _stamp(f"{self.root}/{row.id}")
        if stamp is None:
            return row
        current = self._current(row.id, stamp)
        if row.id in self._rows and current.status == self._rows[row.id].status in LIVE:
            self._rows[row.id] = current  # The next look at its log starts where this one ended.
        return current

    def _stamps(self) -> dict[str, str]:
        try:
            entries = [entry for entry in os.scandir(self.root) if entry.name[0] != "."]
        except (FileNotFoundError, NotADirectoryError):
            return {}
        stamps = {entry.name: _stamp(entry.path) for entry in entries}
        return {name: stamp for name, stamp in stamps.items() if stamp is not None}

    def _current(self, name: str, stamp: str) -> RunRow:
        row = self._rows.get(name)
        if row and row.status not in LIVE and row.stamp == stamp:
            return row
        folder = RunFolder(self.root / name)
        if row and row.status in LIVE and folder.is_alive():
            row = _with_lost_trials(row, folder)._replace(**_last_progress(folder), stamp=stamp)
            return _with_notes(row, folder)
        return _with_notes(_summarise(folder, stamp), folder)


def find_run(root: Path, wanted: str) -> RunFolder:
    """The run with this id, name (the newest so named) or unique id prefix; or `last`."""
    if "/" not in wanted and wanted[:1] not in ("", ".") and _stamp(f"{root}/{wanted}"):
        return RunFolder(root / wanted)
    rows = RunIndex(root).rows()
    if not rows:
        raise BadInput(f"there are no runs in {root}; `hsx run` starts one")
    named = rows if wanted == "last" else [row for row in rows if row.name == wanted]
    prefixed = [row for row in rows if wanted and row.id.startswith(wanted)]
    if named or len(prefixed) == 1:
        return RunFolder(root / (named or prefixed)[0].id)
    if prefixed:
        some = ", ".join(row.id for row in prefixed[:5])
        raise BadInput(f"'{wanted}' fits {len(prefixed)} runs ({some}); type more of the id")
    known = ["last", *(text for row in rows[:200] for text in (row.name, row.id))]
    raise BadInput(f"there is no run '{wanted}' in {root}; {suggest(wanted, known)}")


def _stamp(path: str) -> str | None:
    """A run's stamp, or None for another folder. Paths as text are quicker at 10,000 runs."""
    folder, database, log = _stat(path), _stat(f"{path}/db.json"), _stat(f"{path}/events.jsonl")
    if not folder or not (database or (log and _is_event_log(Path(path, "events.jsonl")))):
        return None
    record = database and f"{database.st_mtime_ns}:{database.st_size}:{database.st_ino}"
    return f"{ROW_VERSION}:{folder.st_mtime_ns}:{record}:{log.st_size if log else 0}"


def _stat(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)  # noqa: PTH116
    except OSError:
        return None


def _is_event_log(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return bool(LOG_START.match(file.read(100)))
    except OSError:
        return False


def _stored_row(stored: dict[str, Any]) -> RunRow:
    if len(stored) != len(RunRow._fields):
        raise ValueError("another release of hsx wrote the index")
    for name in ("failed_trials", "diverged_trials"):
        stored[name] = tuple(stored[name])
    return RunRow(**stored)


def _summarise(folder: RunFolder, stamp: str) -> RunRow:
    from engine.records.identity import LENGTH_IN_THE_INDEX, keyed_trials
    from engine.store.reading import load_run

    try:
        run = load_run(folder)
    except BadInput as error:
        return RunRow(
            folder.id, folder.id, "unknown", "failed", 0, headline=str(error), stamp=stamp
        )
    spec, lost = run.spec, [trial for trial in run.trials.values() if trial.is_lost]
    evolves_blocks = spec.kind == "search" and spec.search.space == "blocks"
    return RunRow(
        id=run.id,
        name=spec.name,
        kind=spec.kind,
        status=run.status,
        created=run.created,
        ended=run.ended,
        data=Path(spec.data.source).name,
        model="blocks" if evolves_blocks else Path(spec.model.name).name,
        stamp=stamp,
        fraction=run.progress.fraction,
        seconds_left=run.progress.seconds_left,
        activity=run.progress.activity,
        headline=run.error or run.progress.headline,
        metric=run.spec.metric,
        failed_trials=tuple(x.id for x in lost if x.status == "failed"),
        diverged_trials=tuple(x.id for x in lost if x.status == "diverged"),
        keys=" ".join(dict.fromkeys(key[:LENGTH_IN_THE_INDEX] for key, _ in keyed_trials(run))),
        settings=_settings(spec),
        **_best(run),
    )


def _settings(spec: "Spec") -> str:
    from engine.spec.fields import STUDY_TABLES, settings
    from engine.spec.writing import as_typed, typed_entries

    lines, video = [], spec.is_video
    for key, setting in settings().items():
        value = setting.value_in(spec)
        is_changed = value != setting.default and key not in ("name", "kind")
        if not (is_changed and setting.applies(spec.kind, video=video)):
            continue
        if key in STUDY_TABLES:
            lines += [(name, text, "none") for name, text in typed_entries(key, value).items()]
        else:
            lines.append((key, as_typed(value), as_typed(setting.default)))
    return "\n".join("\t".join(map(one_line, texts)) for texts in lines)


def _best(run: "Run") -> dict[str, Any]:
    from engine.records.selection import best_variant, eligible, mean_scores

    # A live run's row is kept current from its log's tail, which cannot tell which is best.
    if run.live or (name := best_variant(run)) is None:
        return {}
    scores = mean_scores(eligible(run, run.trials_by_variant()[name]), "val")
    return {"best_variant": name, "best_val": scores[run.metric.name]}


def _with_notes(row: RunRow, folder: RunFolder) -> RunRow:
    notes = folder.notes()
    return row._replace(name=notes.name or row.name, tags=" ".join(notes.tags), note=notes.note)


def _with_lost_trials(row: RunRow, folder: RunFolder) -> RunRow:
    """Bring a live run's failed and diverged trials up to date from what its log has gained."""
    statuses = dict.fromkeys(row.failed_trials, "failed")
    statuses |= dict.fromkeys(row.diverged_trials, "diverged")
    with suppress(OSError, ValueError), folder.events.open("rb") as file:
        # The stamp may have been taken in the middle of a line, and an event can be applied twice.
        file.seek(max(0, int(row.stamp.rpartition(":")[2]) - TAIL_BYTES))
        for line in file:
            if line.startswith((b'{"event":"end"', b'{"event":"trials"')):
                with suppress(ValueError, LookupError):
                    event = json.loads(line)
                    trials = event.get("trials") or [event | {"id": event["trial"]}]
                    statuses |= {trial["id"]: trial["status"] for trial in trials}
    # The event at a trial's end has only its id to tell a probe, whose divergence is no loss.
    diverged = (name for name in statuses if statuses[name] == "diverged")
    return row._replace(
        failed_trials=tuple(name for name in statuses if statuses[name] == "failed"),
        diverged_trials=tuple(name for name in diverged if "-probe" not in name),
    )


def _last_progress(folder: RunFolder) -> dict[str, Any]:
    try:
        with folder.events.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - TAIL_BYTES))
            tail = file.read()
        start = tail.rindex(b'{"event":"progress"', 0, tail.rindex(b"\n"))
        event = json.loads(tail[start : tail.index(b"\n", start)])
    except (OSError, ValueError):
        return {}
    # A resumed run's log still ends in the progress of its earlier life.
    return {"status": event["status"], **event["progress"]} if event["status"] in LIVE else {}
