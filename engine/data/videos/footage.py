"""One video on disk, as a file or as a folder of frames: its timing and its pictures."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from engine import limits
from engine.data.cache import cached, stamp
from engine.data.labels.alignment import Clock
from engine.errors import BadInput

if TYPE_CHECKING:
    from av.container import InputContainer
    from av.video.stream import VideoStream
    from PIL.Image import Image

VIDEO_SUFFIXES = (".mp4", ".avi", ".mov", ".mkv", ".m4v", ".webm", ".mpg", ".mpeg", ".wmv", ".mts")
FRAME_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp")
# Decoders may swallow a packet at the very end of a stream.
MISSING_AT_END = 2

Picture = NDArray[np.uint8]
"""(size, size, 3), in RGB."""


@dataclass(frozen=True, eq=False)
class Footage:
    path: Path
    files: list[Path]
    """The video file, or the frames in order."""
    clock: Clock
    fps: float | None
    """The rate, or its mean if it varies. A folder of frames has none unless the user gives it."""
    short_side: int


def natural_order(path: Path) -> list[str | int]:
    """A sort key that puts `frame2` before `frame10`."""
    parts = re.split(r"(\d+)", path.name.lower())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def visible_entries(folder: Path) -> list[Path]:
    entries = (path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))
    return sorted(entries, key=natural_order)


def inspect(path: Path, folder_fps: float | None = None) -> Footage:
    """Learn a video's frame count and times without decoding it."""
    path = path.absolute()
    if not path.exists():
        raise BadInput(f"{path}: no such video; check the path")
    if path.is_dir():
        return _inspect_folder(path, folder_fps)
    entry = cached(f"video-clocks/{stamp([path])}", lambda folder: _write_clock(path, folder))
    with np.load(entry / "clock.npz") as stored:
        clock = Clock(path.name, len(stored["times"]) - 1, stored["times"])
        return Footage(path, [path], clock, float(stored["fps"]), int(stored["short_side"]))


def pictures(footage: Footage, wanted: NDArray[np.integer], size: int) -> Iterator[Picture]:
    """The `wanted` frames, whose numbers never fall, upright and scaled to a square."""
    if footage.path.is_dir():
        return (_read_frame(footage.files[index], size) for index in wanted)
    return _decode(footage, wanted, size)


def _inspect_folder(path: Path, fps: float | None) -> Footage:
    files = [file for file in visible_entries(path) if file.suffix.lower() in FRAME_SUFFIXES]
    if not files:
        raise BadInput(
            f"{path}: holds no frames; a video is a file, or a folder of "
            f"{', '.join(FRAME_SUFFIXES)} images, directly inside videos/"
        )
    with _opened_frame(files[0]) as image:
        return Footage(path, files, Clock.steady(path.name, len(files), fps), fps, min(image.size))


@contextmanager
def _opened_frame(path: Path) -> Iterator[Image]:
    from PIL import Image

    try:
        with Image.open(path) as image:
            _check_pixels(path, *image.size)
            yield image
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise BadInput(f"{path}: cannot read this frame ({error}); extract it again") from None


def _read_frame(path: Path, size: int) -> Picture:
    from PIL import Image, ImageOps

    with _opened_frame(path) as image:
        image.draft("RGB", (size, size))
        upright = ImageOps.exif_transpose(image)
        if upright.mode.startswith("I;16"):
            upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
        return np.asarray(upright.convert("RGB").resize((size, size), Image.Resampling.BILINEAR))


@contextmanager
def _opened_video(path: Path) -> Iterator[tuple[InputContainer, VideoStream]]:
    import av

    try:
        with av.open(str(path), metadata_errors="ignore") as container:
            best = container.streams.best("video")
            if best is None or best.codec_context is None:
                raise BadInput(f"{path}: has no video that can be decoded; remove or convert it")
            yield container, next(s for s in container.streams.video if s.index == best.index)
    except av.FFmpegError as error:
        raise BadInput(
            f"{path}: cannot read this video ({error.strerror}); copy or convert it again"
        ) from None


def _write_clock(path: Path, folder: Path) -> None:
    """Each packet holds one frame, so their sorted timestamps are the frames' times."""
    with _opened_video(path) as (container, stream):
        _check_pixels(path, stream.width, stream.height)
        short_side = min(stream.width, stream.height)
        stated_fps = float(stream.guessed_rate or stream.average_rate or 25)
        tick = float(stream.time_base or 0)
        packets = container.demux(stream)
        stamps = [packet.pts for packet in packets if packet.size and not packet.is_discard]
    if not stamps:
        raise BadInput(f"{path}: has no frames; copy or convert it again")

    if None in stamps or len(set(stamps)) < len(stamps):
        starts = np.arange(len(stamps)) / stated_fps
    else:
        ticks = np.sort(np.array(stamps))
        starts = (ticks - ticks[0]) * tick
    steady = len(starts) == 1 or abs(np.median(np.diff(starts)) * stated_fps - 1) < 0.05
    fps = stated_fps if steady else (len(starts) - 1) / starts[-1]
    times = np.append(starts, starts[-1] + 1 / fps)
    np.savez(folder / "clock.npz", times=times, fps=fps, short_side=short_side)


def _decode(footage: Footage, wanted: NDArray[np.integer], size: int) -> Iterator[Picture]:
    from av.video.reformatter import VideoReformatter

    repeats = np.bincount(wanted, minlength=footage.clock.frames)
    scaler = VideoReformatter()
    decoded = 0
    with _opened_video(footage.path) as (container, stream):
        stream.thread_type = "AUTO"
        stream.codec_context.thread_count = 4
        for decoded, frame in enumerate(container.decode(stream), 1):
            if decoded <= len(repeats) and repeats[decoded - 1]:
                scaled = scaler.reformat(frame, size, size, "rgb24", interpolation="AREA")
                picture = np.rot90(
                    np.asarray(scaled.to_ndarray(), np.uint8), round(frame.rotation / 90)
                )
                yield from [picture] * repeats[decoded - 1]

    # A frame lost on the way would shift every label after it.
    if not decoded or abs(len(repeats) - decoded) > MISSING_AT_END:
        raise BadInput(
            f"{footage.path}: lists {len(repeats)} frames, but {decoded} could be decoded; "
            "it is damaged or was cut between key frames, so encode it again"
        )
    yield from [picture] * repeats[decoded:].sum()


def _check_pixels(path: Path, width: int, height: int) -> None:
    if width * height > limits.IMAGE_PIXELS:
        raise BadInput(f"{path}: frames of {width} x {height} pixels are too large; scale it down")
