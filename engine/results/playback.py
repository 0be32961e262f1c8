"""A video file as a player shows it: in its true shape, and from any frame."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from itertools import chain, islice
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from engine.base.errors import BadInput
from engine.data.videos.containers import MISSING_AT_END, opened_video, orientation_of
from engine.data.videos.video_file import VideoFile

if TYPE_CHECKING:
    from av import VideoFrame
    from av.container import InputContainer
    from av.video.stream import VideoStream

FRAMES_WORTH_A_SEEK = 64
FRAMES_A_CALL = 320
"""Key frames are usually closer together than this."""
SECONDS_SOUGHT_EARLY = (0, 1, 4, 16)
"""Formats without an index land after the key frame that they are asked for."""
FRAMES_TO_TRUST_STAMPS = 17
"""A codec reorders fewer frames than this."""
LARGEST_DRIFT_SECONDS = 1e-4


def shown_sides(video_file: VideoFile) -> tuple[int, int]:
    """Return the upright height and width in square pixels, which DV and DVDs do not have."""
    height, width = video_file.sides
    if video_file.path.is_dir():
        return height, width
    with opened_video(video_file.path) as (container, stream):
        stretch, first = stream.sample_aspect_ratio or 1, next(container.decode(stream), None)
        if first is not None and orientation_of(first).transpose:
            return round(height * stretch), width
    return height, round(width * stretch)


class Seeker:
    """Decodes the frames of one file in any order. One thread at a time may use it."""

    def __init__(self, video_file: VideoFile) -> None:
        self._video_file = video_file
        self._following: Generator[tuple[int, VideoFrame]] | None = None
        self._number = self._sought = 0
        self._frame: VideoFrame | None = None
        self._can_seek = True

    def frame(self, wanted: int) -> VideoFrame | None:
        """Return None if the way is long, so that the caller may give up or call again to go on."""
        following, self._following = self._following, None
        is_far = wanted - max(self._number, self._sought) >= FRAMES_WORTH_A_SEEK
        if following is None or wanted < self._number or (is_far and self._can_seek):
            following, self._number, self._sought = self._frames_from(wanted), -1, wanted
        for _ in range(FRAMES_A_CALL):
            if self._number >= wanted or not (found := next(following, None)):
                break
            self._number, self._frame = found
        else:
            self._following = following
            return None
        if self._number < max(0, wanted - MISSING_AT_END):
            raise BadInput(f"{self._video_file.path}: cannot decode frame {wanted:,}")
        self._following = following
        return self._frame

    def _frames_from(self, wanted: int) -> Generator[tuple[int, VideoFrame]]:
        """Yield numbered frames from `wanted` or before. Without sound stamps, it counts from 0."""
        path, times = self._video_file.path, self._video_file.clock.times
        assert times is not None
        if self._can_seek and wanted >= FRAMES_WORTH_A_SEEK:
            with opened_video(path) as (container, stream):
                if (frames := _seek(container, stream, times[:-1], wanted)) is not None:
                    yield from frames
                    return
            self._can_seek = False
        with opened_video(path) as (container, stream):
            yield from enumerate(container.decode(stream))


def _seek(
    container: InputContainer, stream: VideoStream, times: NDArray[np.float64], wanted: int
) -> Iterator[tuple[int, VideoFrame]] | None:
    """Go to a key frame up to `wanted`, or return None if the stamps do not tell its number."""
    if container.format.name == "mpeg":  # It stamps only some frames, and misplaces them on a seek.
        return None
    opening = [frame.time for frame in islice(container.decode(stream), FRAMES_TO_TRUST_STAMPS)]
    if not opening or None in opening or not stream.time_base:
        return None
    stamps = times - times[0] + opening[0]
    if np.abs(stamps[: len(opening)] - opening).max() > LARGEST_DRIFT_SECONDS:
        return None
    for early in SECONDS_SOUGHT_EARLY:
        container.seek(round(max(0, stamps[wanted] - early) / stream.time_base), stream=stream)
        frames = container.decode(stream)
        key = next((frame for frame in frames if frame.key_frame), None)
        if key is not None and key.time is not None:
            number = int(np.abs(stamps - key.time).argmin())
            if number <= wanted and abs(stamps[number] - key.time) < LARGEST_DRIFT_SECONDS:
                return enumerate(chain([key], frames), number)
    return None
