"""Telling watchers how far a run is, and how long it will take."""

import time

from engine.records.events import Progressed
from engine.records.run import Progress
from engine.store.journal import Journal

SECONDS_BETWEEN_REPORTS = 0.5
SECONDS_BEFORE_A_FIRST_ESTIMATE = 2.0


class ProgressReporter:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._next_report = 0.0
        self._first_done: float | None = None
        self._origin: tuple[float, float] | None = None
        """When the work done first changed, and to what. Start-up says nothing of the pace."""

    def due(self) -> bool:
        return time.monotonic() >= self._next_report

    def report_activity(self, activity: str) -> None:
        self._record(self._journal.run.progress.model_copy(update={"activity": activity}))

    def report(self, done: float, expected: float, activity: str, headline: str) -> None:
        progress = Progress(
            fraction=round(done / expected, 5) if expected else 1.0,
            seconds_left=self._seconds_left(done, expected),
            activity=activity,
            headline=headline,
        )
        self._record(progress)

    def _record(self, progress: Progress) -> None:
        self._next_report = time.monotonic() + SECONDS_BETWEEN_REPORTS
        run = self._journal.run
        if progress != run.progress:
            self._journal.record(Progressed(status=run.status, progress=progress))

    def _seconds_left(self, done: float, expected: float) -> float | None:
        now = time.monotonic()
        if self._first_done is None:
            self._first_done = done
        if self._origin is None and done != self._first_done:
            self._origin = (now, done)
        if self._origin is None:
            return None
        elapsed, gained = now - self._origin[0], done - self._origin[1]
        if elapsed < SECONDS_BEFORE_A_FIRST_ESTIMATE or gained <= 0:
            return None
        return round((expected - done) * elapsed / gained)
