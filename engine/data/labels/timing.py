"""From frames to seconds and back, given the times of some frames."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from engine.data.labels.columns import TIME, time_column, unit_of, words
from engine.data.labels.table import TextRow, TextTable

Values = NDArray[np.float64]

TOLERANCE_FRAMES = 1.5
# Times that keep no steady rate may have been rounded to whole seconds.
TOLERANCE_SECONDS = 1.0
# Times that give a rate outside these are in another unit.
LOWEST_FPS, HIGHEST_FPS = 0.5, 1000


@dataclass(frozen=True, eq=False)
class Timing:
    """A timing maps frames to seconds, linearly between known frames and beyond them."""

    frames: Values
    seconds: Values

    @classmethod
    def steady(cls, fps: float) -> Timing:
        return cls(np.array([0.0, fps]), np.array([0.0, 1.0]))

    @classmethod
    def at(cls, fps: float, end: float) -> Timing | None:
        """Return a steady timing that knows the frames up to `end`, and so can be compared."""
        return cls.through({frame: frame / fps for frame in (0, end / 2, end)})

    @classmethod
    def through(
        cls,
        seconds_by_frame: Mapping[float, float] | Mapping[int, float],
        latest_start: float = TOLERANCE_SECONDS,
    ) -> Timing | None:
        """Return a timing through the points, or None unless the times rise from about 0."""
        frames, seconds = np.array(sorted(seconds_by_frame.items()), dtype=np.float64).T
        if len(frames) < 2 or (np.diff(seconds) <= 0).any():
            return None
        timing = cls(frames, seconds)
        [origin] = timing.seconds_at(np.zeros(1))
        starts_in_time = -TOLERANCE_SECONDS <= origin <= latest_start
        return timing if starts_in_time and LOWEST_FPS <= timing.fps <= HIGHEST_FPS else None

    @property
    def fps(self) -> float:
        return float(np.ptp(self.frames) / np.ptp(self.seconds))

    def seconds_at(self, frames: Values) -> Values:
        outside = frames - frames.clip(self.frames[0], self.frames[-1])
        return np.interp(frames, self.frames, self.seconds) + outside / self.fps

    def frame_at(self, seconds: float) -> float:
        outside = seconds - float(np.clip(seconds, self.seconds[0], self.seconds[-1]))
        return float(np.interp(seconds, self.seconds, self.frames) + outside * self.fps)

    def agrees_with(self, other: Timing, drift: float = 0) -> bool:
        """Tell whether `other` gives the known frames their times, within the share `drift`."""
        close = TOLERANCE_FRAMES / self.fps
        uneven = np.ptp(self.seconds - self.frames / self.fps) > close
        tolerance = max(close, TOLERANCE_SECONDS) if uneven or len(self.frames) < 3 else close
        errors = np.abs(other.seconds_at(self.frames) - self.seconds)
        return bool((errors <= tolerance + drift * self.seconds).all())


def timing_of_rows(
    table: TextTable, header: list[str], rows: list[TextRow], frames: Sequence[int]
) -> Timing | None:
    """Return the times of the rows' `frames`, if a column gives them or their rate."""
    column = time_column(header, (*TIME, "seconds", "sec"))
    if column is None:
        return timing_of_rate(table, header, rows, max(frames))
    per_second = 1000 if unit_of(header[column]) == "milliseconds" else 1
    times = [table.number(cells[column]) for _, cells in rows]
    known = {
        n: time / per_second for n, time in zip(frames, times, strict=True) if time is not None
    }
    if known.get(1) == 0 and 0 not in known:  # The frames count from 1.
        known = {frame - 1: time for frame, time in known.items()}
    return Timing.through(known) if known else None


def timing_of_rate(
    table: TextTable, header: list[str], rows: list[TextRow], end: float
) -> Timing | None:
    """Return the times of the frames up to `end`, if a column such as `fps` gives one rate."""
    column = time_column(header, ("fps", "framerate", "rate"))
    if column is None or words(header[column]) == ("rate",):
        return None
    fps, *others = {table.number(cells[column]) for _, cells in rows if cells[column]} or {None}
    return Timing.at(fps, end) if fps and not others else None
