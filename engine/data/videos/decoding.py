"""Sample videos at a steady rate and store their frames, one at a time, in the cache."""

import math
import os
import shutil
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from engine.base import limits
from engine.base.cache import OnProgress, cache_root, cached, content_digest, silent, stamp
from engine.base.errors import BadInput
from engine.data.first_release import upright
from engine.data.image_arrays import write_images
from engine.data.pixel_range import PixelRange
from engine.data.videos.containers import decoded_frames, scaled_frame
from engine.data.videos.video_file import (
    VERSION,
    Frame,
    TimedFile,
    VideoFile,
    fitted_frame,
    scaled_frames,
)
from engine.spec.sizes import Fit, Size, sides_of

FRAMES = "frames.npy"
DIGEST = "digest"
PARALLEL_VIDEOS = 8
# Containers round timestamps, so a frame that is this share of a frame late is on time.
LATENESS = 0.25


def sample(video_file: TimedFile, fps: float) -> NDArray[np.intp]:
    """Return the number of the frame on screen at each tick of a steady clock."""
    times = video_file.clock.times
    if times is None or video_file.fps is None:
        return np.arange(video_file.clock.frames)
    times = times - times[0]
    lateness = LATENESS / max(video_file.fps, fps)
    count = max(1, math.ceil((times[-1] - lateness) * fps))
    if count > limits.VIDEO_FRAMES:
        raise BadInput(f"{video_file.path}: would have {count:,} frames; lower phases.fps")
    return times[:-1].searchsorted(np.arange(count) / fps + lateness, "right") - 1


def frames_key(
    video_file: VideoFile,
    fps: float,
    size: Size,
    pixel_range: PixelRange | None,
    fit: Fit,
    first_release: bool = False,
) -> str:
    """Name the cache entry of a video's decoded frames."""
    reading = () if first_release else (pixel_range, VERSION, *[fit] * (fit != "stretch"))
    return f"video-frames/{stamp(video_file.files, video_file.fps, fps, size, *reading)}"


def decode_videos(
    video_files: Sequence[VideoFile],
    fps: float,
    size: Size,
    progress: OnProgress = silent,
    pixel_range: PixelRange | None = None,
    first_release: bool = False,
    fit: Fit = "stretch",
) -> list[Path]:
    """Decode the videos, and return each one's cache entry with its `FRAMES` and `DIGEST`."""
    keys = [frames_key(one, fps, size, pixel_range, fit, first_release) for one in video_files]
    missing = [
        one for one, key in zip(video_files, keys, strict=True) if not (cache_root() / key).is_dir()
    ]
    total = sum(len(sample(video_file, fps)) for video_file in missing)
    require_space(total, size)
    done = [0] * len(video_files)
    abandoned = threading.Event()

    def entry(index: int) -> Path:
        video_file = video_files[index]

        def counted(wanted: NDArray[np.intp]) -> Iterator[Frame]:
            if first_release:
                frames = first_release_frames(video_file, wanted, size)
            else:
                frames = scaled_frames(video_file, wanted, size, pixel_range, fit)
            for picture in frames:
                done[index] += 1
                if abandoned.is_set():
                    raise CancelledError
                yield picture

        def fill(folder: Path) -> None:
            wanted = sample(video_file, fps)
            write_images(folder / FRAMES, counted(wanted), len(wanted), size)
            (folder / DIGEST).write_text(content_digest(video_file.files))

        return cached(keys[index], fill)

    with ThreadPoolExecutor(min(PARALLEL_VIDEOS, os.cpu_count() or 1)) as pool:
        futures = [pool.submit(entry, index) for index in range(len(video_files))]
        try:
            pending = set(futures)
            while pending:
                finished, pending = wait(pending, timeout=0.25, return_when=FIRST_EXCEPTION)
                for future in finished:
                    future.result()
                if total:
                    progress("decoding video frames", sum(done), total)
        finally:
            abandoned.set()
            pool.shutdown(cancel_futures=True)
    return [future.result() for future in futures]


def require_space(frames: int, size: Size) -> None:
    needed = frames * math.prod(sides_of(size)) * 3
    require_bytes(needed, "the decoded frames", "phases.fps or data.size")


def require_bytes(needed: int, what: str, settings: str) -> None:
    cache_root().mkdir(parents=True, exist_ok=True)
    if needed > (free := shutil.disk_usage(cache_root()).free):
        raise BadInput(
            f"{what} need {needed / 1e9:,.1f} GB, but {cache_root()} has "
            f"{free / 1e9:,.1f} GB free; lower {settings}, or set HSX_CACHE"
        )


def first_release_frames(video_file: VideoFile, wanted: np.ndarray, size: Size) -> Iterator[Frame]:
    """Yield the frames as hsx 0.1 read them, turned but never mirrored."""
    if video_file.path.is_dir():
        side = max(sides_of(size))
        frames = (upright(video_file.files[index], side, "I;16") for index in wanted)
        return (fitted_frame(frame.convert("RGB"), size, "stretch") for frame in frames)
    return decoded_frames(
        video_file.path,
        video_file.clock.frames,
        wanted,
        lambda frame, scaler: np.rot90(
            scaled_frame(frame, scaler, size, "stretch"), round(frame.rotation / 90)
        ),
    )
