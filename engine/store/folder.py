"""A run's folder: what is where, whether the run is alive, and the user's notes on it."""

import json
import os
import re
import shutil
import time
from dataclasses import asdict, dataclass
from pathlib import Path

from engine.base import locks
from engine.base.errors import BadInput
from engine.base.files import write_atomically

SECONDS_BEFORE_WAKING = 0.5
SECONDS_BEFORE_KILLING = 5.0


def runs_root(given: str | Path | None = None) -> Path:
    return Path(given or os.environ.get("HSX_RUNS") or "runs").expanduser().absolute()


@dataclass(frozen=True)
class Notes:
    """What the user adds to a run. It is kept apart, since only the coordinator writes records."""

    name: str = ""
    tags: tuple[str, ...] = ()
    note: str = ""


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def id(self) -> str:
        return self.path.name

    @property
    def database(self) -> Path:
        return self.path / "db.json"

    @property
    def events(self) -> Path:
        return self.path / "events.jsonl"

    @property
    def examples(self) -> Path:
        return self.path / "examples.json.gz"

    @property
    def log(self) -> Path:
        return self.path / "log"

    @property
    def lock(self) -> Path:
        return self.path / "lock"

    @property
    def stop_request(self) -> Path:
        return self.path / "stop"

    def trial(self, trial_id: str) -> Path:
        """The folder of a trial's checkpoint, weights and probabilities."""
        if not re.fullmatch(r"\w[\w.-]*", trial_id):
            raise BadInput(f"run {self.id} is damaged: '{trial_id}' is no trial id")
        return self.path / "trials" / trial_id

    def is_alive(self) -> bool:
        return locks.is_held(self.lock)

    def stop(self, patience: float = 30.0) -> bool:
        """Ask a live run to stop, and kill its coordinator if that does not answer.

        False if the run is still alive after that many seconds, as when it hangs on another
        machine. The request then stands.
        """
        deadline = time.monotonic() + patience
        while self.is_alive():
            if time.monotonic() >= deadline:
                return False
            self._insist_on_stop(min(SECONDS_BEFORE_KILLING, patience / 2))
        return True

    def _insist_on_stop(self, grace: float) -> None:
        from engine.store.processes import kill_coordinator, wake_coordinator

        self.stop_request.touch()
        if self._ends_within(SECONDS_BEFORE_WAKING):
            return
        wake_coordinator(self.lock)
        # A resume withdraws the request, and its new coordinator deserves to be asked first.
        if not self._ends_within(grace) and self.stop_request.exists():
            kill_coordinator(self.lock)
            self._ends_within(grace)

    def _ends_within(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while self.is_alive() and time.monotonic() < deadline:
            time.sleep(0.05)
        return not self.is_alive()

    def notes(self) -> Notes:
        try:
            stored = json.loads((self.path / "notes.json").read_bytes())
            return Notes(str(stored["name"]), tuple(map(str, stored["tags"])), str(stored["note"]))
        except (OSError, ValueError, KeyError, TypeError):
            return Notes()

    def write_notes(self, notes: Notes) -> None:
        write_atomically(self.path / "notes.json", json.dumps(asdict(notes)).encode())

    def claim(self) -> int:
        """Take the run's lock, and return the descriptor that holds it."""
        # A watcher that checks the lock holds it for a moment, hence the short wait.
        descriptor = locks.try_hold(self.lock, patience=0.3)
        if descriptor is None:
            raise BadInput(f"run {self.id} is still running; `hsx stop {self.id}` stops it")
        return descriptor

    def remove(self) -> None:
        """Delete a run that is not alive. Of a link to a run, only the link goes."""
        descriptor = self.claim()
        try:
            if self.path.is_symlink():
                self.path.unlink()
            else:
                shutil.rmtree(self.path)
        finally:
            os.close(descriptor)
