"""Where clips lie in a video, and labelling a whole video from its clips."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from engine.records.segments import Probabilities
from engine.spec.video import Head, Phases

Indices = NDArray[np.integer]
Classify = Callable[[NDArray[np.uint8]], NDArray[np.floating]]
"""From clips (N, T, H, W, 3) to probabilities: (N, phases, T), or (N, phases) for a clip head."""

PIXELS_A_BATCH = 2**21


@dataclass(frozen=True)
class ClipLayout:
    head: Head
    length: int
    stride: int

    @classmethod
    def of(cls, phases: Phases) -> "ClipLayout":
        return cls(phases.head, phases.clip_length, phases.clip_stride)

    def centred_on(self, frame: int, frames: int) -> Indices:
        """Beyond the video's ends, its first or last frame repeats."""
        offsets = (np.arange(self.length) - self.length // 2) * self.stride
        return np.clip(frame + offsets, 0, frames - 1)

    def holding(self, frame: int, place: int, frames: int) -> Indices:
        """A clip with `frame` at `place`, or as near to it as the video's ends allow."""
        strand = range(frame % self.stride, frames, self.stride)
        first = max(0, min(frame // self.stride - place, len(strand) - self.length))
        steps = np.minimum(first + np.arange(self.length), len(strand) - 1)
        return strand.start + steps * self.stride

    def covering(self, frames: int) -> Indices:
        """(clips, length): the clips that label a video. A frame head reads each frame once."""
        if self.head == "clip":
            return np.array([self.centred_on(frame, frames) for frame in range(frames)])
        firsts = [frame for frame in range(frames) if frame // self.stride % self.length == 0]
        return np.array([self.holding(first, 0, frames) for first in firsts])


def label_video(
    classify: Classify, frames: NDArray[np.uint8], layout: ClipLayout, at_once: int | None = None
) -> Probabilities:
    """(frames, phases), from `frames` of shape (frames, H, W, 3), in batches of `at_once` clips."""
    clips = layout.covering(len(frames))
    batch = at_once or max(1, PIXELS_A_BATCH // (layout.length * frames.shape[1] * frames.shape[2]))
    answers = np.concatenate(
        [classify(frames[clips[first : first + batch]]) for first in range(0, len(clips), batch)]
    )
    if layout.head == "clip":
        return answers
    totals = np.zeros((len(frames), answers.shape[1]), dtype=np.float32)
    np.add.at(totals, clips, answers.transpose(0, 2, 1))
    return totals / np.bincount(clips.ravel()).astype(np.float32)[:, None]
