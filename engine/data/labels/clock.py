"""A video's frames and their times, as far as labels need them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from engine.base.errors import BadInput

# People round times: a frame this much before a boundary was meant to be on it.
ROUNDING_SECONDS = 0.0051
# Tools disagree a little on where a video ends. Labels may overrun it by this much.
SLACK_SECONDS = 1.0
SLACK_FRAMES = 3
SLACK_SHARE = 0.001
# People take 29.97 frames a second for 30.
SLACK_DRIFT = 0.002


@dataclass(frozen=True, eq=False)
class Clock:
    """A clock holds a video's number of frames and the time of each."""

    name: str
    frames: int
    times: NDArray[np.float64] | None
    """These are the frames' times in a player and then the video's end, or None if unknown."""
    rate_option: str = "phases.folder_fps"
    label_rate_option: str = "phases.label_fps"
    """Error messages name these two settings, for the video's rate and the labels' rate."""

    @classmethod
    def steady(cls, name: str, frames: int, fps: float | None) -> "Clock":
        return cls(name, frames, np.arange(frames + 1) / fps if fps else None)

    @property
    def slack(self) -> float:
        """Return by how many frames labels may miss the video's end."""
        return max(SLACK_FRAMES, SLACK_SHARE * self.frames)

    def known_times(self, labels: Path) -> NDArray[np.float64]:
        """Return the frames' times, or refuse the file `labels` if they are unknown."""
        if self.times is None:
            raise BadInput(
                f"{labels}: to place these labels, hsx needs the frame rate of "
                f"{self.name}; give it with {self.rate_option}"
            )
        return self.times
