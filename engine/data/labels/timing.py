"""From frames to seconds and back, given the times of some frames."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]

TOLERANCE_FRAMES = 1.5
# Times that keep no steady rate may have been rounded to whole seconds.
TOLERANCE_SECONDS = 1.0


@dataclass(frozen=True, eq=False)
class Timing:
    """Time passes evenly between the known frames, and at their mean rate outside them."""

    frames: Values
    seconds: Values

    @classmethod
    def steady(cls, fps: float) -> Timing:
        return cls(np.array([0.0, fps]), np.array([0.0, 1.0]))

    @classmethod
    def through(cls, seconds_by_frame: Mapping[float, float]) -> Timing | None:
        """None unless the times rise with the frames from about 0, as a video's own do."""
        frames, seconds = np.array(sorted(seconds_by_frame.items()), dtype=np.float64).T
        if len(frames) < 2 or (np.diff(seconds) <= 0).any():
            return None
        timing = cls(frames, seconds)
        [origin] = timing.seconds_at(np.zeros(1))
        return timing if abs(origin) <= TOLERANCE_SECONDS else None

    @property
    def fps(self) -> float:
        return float(np.ptp(self.frames) / np.ptp(self.seconds))

    def seconds_at(self, frames: Values) -> Values:
        outside = frames - frames.clip(self.frames[0], self.frames[-1])
        return np.interp(frames, self.frames, self.seconds) + outside / self.fps

    def frame_at(self, seconds: float) -> float:
        outside = seconds - np.clip(seconds, self.seconds[0], self.seconds[-1])
        return float(np.interp(seconds, self.seconds, self.frames) + outside * self.fps)

    def agrees_with(self, other: Timing, drift: float = 0) -> bool:
        """Whether `other` gives the known frames their times, give or take the share `drift`."""
        close = TOLERANCE_FRAMES / self.fps
        uneven = np.ptp(self.seconds - self.frames / self.fps) > close
        tolerance = max(close, TOLERANCE_SECONDS) if uneven or len(self.frames) < 3 else close
        errors = np.abs(other.seconds_at(self.frames) - self.seconds)
        return bool((errors <= tolerance + drift * self.seconds).all())
