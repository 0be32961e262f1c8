"""The pictures behind a run's videos, to look at one frame at a time. Free of torch."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from engine.base.cache import cache_root
from engine.base.errors import BadInput
from engine.data import needle
from engine.data.image_decoding import Decoded, as_8_bit, read_image
from engine.data.labels.clock import SLACK_FRAMES, Clock
from engine.data.scaling import scaled_sides
from engine.data.videos.containers import deep_frame, orientation_of, scaled_frame
from engine.data.videos.decoding import FRAMES, frames_key, sample
from engine.data.videos.video_file import Frame, VideoFile, inspect
from engine.records.data import DataInfo
from engine.records.phases import Video
from engine.results.new_files import video_name, videos_in
from engine.results.playback import Seeker, shown_sides
from engine.spec import Spec
from engine.spec.sizes import sides_of, size_of

Sides = tuple[int, int]
"""A height and a width."""


@dataclass(frozen=True, eq=False)
class Numbering:
    """For each predicted frame, its number in the file and its time in a player."""

    numbers: NDArray[np.integer]
    seconds: NDArray[np.floating] | None
    """It is None for features or a folder of frames whose rate is unknown."""
    is_exact: bool = True
    """It is false for features that match no count of the video's frames."""


class Footage(Protocol):
    """One video. Its methods take the index of a predicted frame, and keep the frame's shape."""

    numbering: Numbering

    def read(self, index: int, room: Sides) -> Frame | None:
        """Return the frame with all the detail that `room` can show, or raise `BadInput`.

        None means that it is far into a file, and that the next call goes on towards it.
        """

    def preview(self, index: int, room: Sides) -> Frame | None:
        """Return a coarser copy, if there is one that comes much sooner."""


def open_footage(spec: Spec, data: DataInfo, video: Video) -> Footage:
    """`spec` is the variant's. No file but this video's is read."""
    if spec.data.source == needle.NAME:
        return _Synthetic(video)
    folder = Path(spec.data.source, "videos")
    found = [x for x in videos_in(folder) if video_name(x) == video.name] if folder.is_dir() else []
    if found:
        return _Recorded(inspect(found[0], spec.phases.folder_fps), spec, data, video)
    if spec.reads_features:
        return _Unseen(video, spec.phases.folder_fps)
    raise BadInput(f"the video has moved or is gone from {folder}")


class _Unseen:
    """Features without a video. Their rows are numbered as the frames of a folder would be."""

    def __init__(self, video: Video, own_fps: float | None) -> None:
        rows = math.ceil(video.frames * (own_fps or video.fps) / video.fps)
        clock = Clock.steady(video.name, rows, own_fps)
        numbers = sample(VideoFile(Path(video.name), [], clock, own_fps, (0, 0)), video.fps)
        self.numbering = Numbering(numbers, None if clock.times is None else clock.times[numbers])

    def read(self, index: int, room: Sides) -> Frame:
        raise BadInput("this run read features; to see frames, put videos/ beside features/")

    def preview(self, index: int, room: Sides) -> None:
        return None


class _Synthetic:
    def __init__(self, video: Video) -> None:
        numbers = np.arange(video.frames)
        self.numbering, self._video = Numbering(numbers, numbers / video.fps), video
        self._frames: list[Frame] = []

    def read(self, index: int, room: Sides) -> Frame:
        if not self._frames:
            number = needle.video_number(self._video.name)
            self._frames = list(needle.render(number, self._video.fps, needle.SIZE))
        return self._frames[index]

    def preview(self, index: int, room: Sides) -> None:
        return None


class _Recorded:
    def __init__(self, video_file: VideoFile, spec: Spec, data: DataInfo, video: Video) -> None:
        self.numbering = _numbering(video_file, video, spec.reads_features)
        self._video_file, self._pixel_range = video_file, data.pixel_range
        self._sides, self._seeker = shown_sides(video_file), Seeker(video_file)
        self._cached = _cached_frames(video_file, spec, data, video)

    def read(self, index: int, room: Sides) -> Frame | None:
        sides = scaled_sides(*self._sides, size_of(room), "pad")
        if self._cached is not None and self._cache_serves(room):
            return _resized(Image.fromarray(self._cached[index]), sides)
        decoded = self._decode(int(self.numbering.numbers[index]), sides)
        return None if decoded is None else _resized(as_8_bit(decoded, self._pixel_range), sides)

    def preview(self, index: int, room: Sides) -> Frame | None:
        if self._cached is None or self._cache_serves(room):
            return None
        sides = scaled_sides(*self._sides, size_of(room), "pad")
        return _resized(Image.fromarray(self._cached[index]), sides)

    def _cache_serves(self, room: Sides) -> bool:
        """Whether the cached frames have all the detail that the room and the file allow."""
        assert self._cached is not None
        needed = np.minimum(scaled_sides(*self._sides, size_of(room), "pad"), self._sides)
        return bool((needed <= self._cached.shape[1:3]).all())

    def _decode(self, number: int, sides: Sides) -> Decoded | None:
        from av.video.reformatter import VideoReformatter

        if self._video_file.path.is_dir():
            return read_image(self._video_file.files[number], size_of(sides))
        if (frame := self._seeker.frame(number)) is None:
            return None
        if self._video_file.depth != "8-bit":
            return deep_frame(frame, VideoReformatter())
        pixels = scaled_frame(frame, VideoReformatter(), size_of(sides), "stretch")
        return Image.fromarray(orientation_of(frame).upright(pixels))


def _resized(image: Image.Image, sides: Sides) -> Frame:
    return np.asarray(image.resize(sides[::-1]))


def _numbering(video_file: VideoFile, video: Video, has_features: bool) -> Numbering:
    clock, is_exact = video_file.clock, True
    numbers = sample(video_file, video.fps)
    if has_features:
        # Others extracted them, perhaps from every frame, and tools drop a few at the end.
        readings = (np.arange(clock.frames), numbers)
        numbers = min(readings, key=lambda each: abs(len(each) - video.frames))
        is_exact = abs(len(numbers) - video.frames) <= SLACK_FRAMES
        if is_exact:
            numbers = numbers.take(np.arange(video.frames), mode="clip")
        else:
            numbers = (2 * np.arange(video.frames) + 1) * clock.frames // (2 * video.frames)
    elif len(numbers) != video.frames:
        raise BadInput(f"{video_file.path.name} has another length than when the run read it")
    return Numbering(numbers, None if clock.times is None else clock.times[numbers], is_exact)


def _cached_frames(
    video_file: VideoFile, spec: Spec, data: DataInfo, video: Video
) -> NDArray[np.uint8] | None:
    """Memory-map the frames that training decoded, without their padding. Crops are not whole."""
    size, fit = spec.data.size, spec.data.fit
    if size is None or fit == "crop" or spec.reads_features:
        return None
    key = frames_key(video_file, video.fps, size, data.pixel_range, fit)
    try:
        frames = np.load(cache_root() / key / FRAMES, mmap_mode="r")
    except (OSError, ValueError, EOFError):
        return None
    (height, width), (rows, columns) = sides_of(size), scaled_sides(*video_file.sides, size, fit)
    top, left = (height - rows) // 2, (width - columns) // 2
    return frames[:, top : top + rows, left : left + columns]
