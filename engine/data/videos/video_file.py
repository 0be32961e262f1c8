"""One video on disk, as a file or as a folder of frames: its timing and its pictures."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from engine.base.cache import cached, stamp
from engine.base.errors import BadInput
from engine.data.deep_images import DeepImage, Depth
from engine.data.image_decoding import (
    Decoded,
    as_8_bit,
    depth_of,
    read_header,
    read_image,
    scale_fault,
)
from engine.data.image_tree import SUFFIXES
from engine.data.labels.alignment import Clock
from engine.data.pixel_range import PixelRange, other_scale
from engine.data.scaling import fitted
from engine.data.videos.containers import (
    StreamTiming,
    decoded_frames,
    deep_frame,
    orientation_of,
    pauses,
    read_timing,
    scaled_frame,
)
from engine.spec.sizes import Fit, Size

VIDEO_SUFFIXES = (".mp4", ".avi", ".mov", ".mkv", ".m4v", ".webm", ".mpg", ".mpeg", ".wmv", ".mts")
FRAME_SUFFIXES = tuple(suffix for suffix in SUFFIXES if suffix != ".gif")
"""Frames may have these suffixes. A GIF among them is likely a preview, and is left out."""
VERSION = 3
"""This is part of the names of cached clocks and frames. Raise it when their reading changes."""
FRAMES_CHECKED = 32

Frame = NDArray[np.uint8]
"""A frame is an RGB array of shape (height, width, 3)."""
SAMPLED_BYTES = 2**16


@dataclass(frozen=True, eq=False)
class TimedFile:
    """One video on disk, as pictures or as features."""

    path: Path
    files: list[Path]
    """This holds the video file, or the frames' files in order."""
    clock: Clock
    fps: float | None
    """This is the mean rate. Folders of frames and features have none unless it is given."""

    def sample_digest(self) -> str:
        """Hash the sizes of its files and the middle of its bytes, which is quick at any length."""
        sizes, middle = [path.stat().st_size for path in self.files], len(self.files) // 2
        with self.files[middle].open("rb") as file:
            file.seek(max(0, sizes[middle] - SAMPLED_BYTES) // 2)
            return hashlib.sha256(repr(sizes).encode() + file.read(SAMPLED_BYTES)).hexdigest()[:20]


@dataclass(frozen=True, eq=False)
class VideoFile(TimedFile):
    sides: tuple[int, int]
    """These are the upright height and width of the first frame."""
    depth: Depth = "8-bit"
    """This is the depth of the first frame."""
    is_grey: bool = False
    """This is true if the pixels have no place for colour."""


def natural_order(path: Path) -> list[str | int]:
    """Return a sort key that puts `frame2` before `frame10`."""
    parts = re.split(r"(\d+)", path.name.lower())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def visible_entries(folder: Path) -> list[Path]:
    entries = (path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))
    return sorted(entries, key=natural_order)


def inspect(path: Path, folder_fps: float | None = None) -> VideoFile:
    """Learn a video's frame count and times. Only interlaced H.264 is decoded for that."""
    path = path.absolute()
    if not path.exists():
        raise BadInput(f"{path}: no such video; check the path")
    if path.is_dir():
        return _inspect_folder(path, folder_fps)
    entry = cached(
        f"video-clocks/{stamp([path], VERSION, [x.name for x in fields(StreamTiming)])}",
        lambda folder: np.savez(folder / "clock.npz", **asdict(read_timing(path))),
    )
    with np.load(entry / "clock.npz") as stored:
        clock = Clock(path.name, len(stored["times"]) - 1, stored["times"])
        depth: Depth = "deep integer" if stored["deep"] else "8-bit"
        fps, (height, width) = float(stored["fps"]), stored["sides"].tolist()
        return VideoFile(path, [path], clock, fps, (height, width), depth, bool(stored["grey"]))


def scaled_frames(
    video_file: VideoFile,
    wanted: NDArray[np.integer],
    size: Size,
    pixel_range: PixelRange | None = None,
    fit: Fit = "stretch",
) -> Iterator[Frame]:
    """Yield the `wanted` frames, whose numbers never fall, upright and fitted to `size`.

    `pixel_range` is that of the training set. A video on another scale is refused, at the latest
    when its last frame has been taken.
    """
    frames = _on_one_scale(
        video_file, read_frames(video_file, wanted, size, fit), len(wanted), pixel_range
    )
    return (fitted_frame(as_8_bit(frame, pixel_range), size, fit) for frame in frames)


def read_frames(
    video_file: VideoFile, wanted: NDArray[np.integer], size: Size, fit: Fit
) -> Iterator[Decoded]:
    """Yield the `wanted` frames upright. Those of 8 bits may already be reduced towards `size`."""
    path, count = video_file.path, video_file.clock.frames
    if path.is_dir():
        return (read_image(video_file.files[index], size) for index in wanted)
    if video_file.depth != "8-bit":
        return decoded_frames(path, count, wanted, deep_frame)
    return decoded_frames(
        path,
        count,
        wanted,
        lambda frame, scaler: Image.fromarray(
            orientation_of(frame).upright(scaled_frame(frame, scaler, size, fit))
        ),
    )


def fitted_frame(frame: Image.Image, size: Size, fit: Fit) -> Frame:
    return fitted(frame, size, fit, Image.Resampling.BILINEAR)


def pause_notes(video_files: Sequence[VideoFile]) -> list[str]:
    """Return a note on the videos in which a frame stays for long, if there are any."""
    found = [(pauses(one.clock.times), one) for one in video_files if one.clock.times is not None]
    paused = [(seconds, video_file) for seconds, video_file in found if seconds.any()]
    if not paused:
        return []
    seconds, video_file = max(paused, key=lambda each: each[0].max())
    others = f", as are shorter ones in {len(paused) - 1} more videos" if paused[1:] else ""
    return [
        f"The timestamps of {video_file.path.name} have a gap of {seconds.max():.1f} s after frame "
        f"{seconds.argmax()}, which is taken for a still picture{others}."
    ]


def _inspect_folder(path: Path, fps: float | None) -> VideoFile:
    files = [file for file in visible_entries(path) if file.suffix.lower() in FRAME_SUFFIXES]
    if not files:
        raise BadInput(
            f"{path}: holds no frames; a video is a file, or a folder of "
            f"{', '.join(FRAME_SUFFIXES)} images, directly inside videos/"
        )
    return VideoFile(
        path, files, Clock.steady(path.name, len(files), fps), fps, *read_header(files[0])
    )


def _on_one_scale(
    video_file: VideoFile, frames: Iterable[Decoded], count: int, pixel_range: PixelRange | None
) -> Iterator[Decoded]:
    """Yield the frames, and refuse the video if it mixes scales or mostly misses the range."""
    faults = []
    for number, frame in enumerate(frames):
        if depth_of(frame) != video_file.depth:
            if scale_fault(frame, pixel_range) or (video_file.depth == "floating-point"):
                raise BadInput(
                    f"{video_file.path}: has both {video_file.depth} and {depth_of(frame)} frames, "
                    "so no one scale suits it; save all its frames at one depth"
                )
        elif number % max(1, count // FRAMES_CHECKED) == 0:
            faults.append(scale_fault(frame, pixel_range))
            if faults[-1] and not isinstance(frame, DeepImage):
                break
        yield frame
    clauses = [clause for clause in faults if clause]
    if len(clauses) > len(faults) / 2:
        raise other_scale(video_file.path, clauses[0])
