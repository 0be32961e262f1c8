"""Sample videos at a steady rate and store their frames, one at a time, in the cache."""

import math
import os
import shutil
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from engine import limits
from engine.data.cache import Progress, cache_root, cached, content_digest, silent, stamp
from engine.data.pictures import write_pictures
from engine.data.videos.footage import Footage, Picture, pictures
from engine.errors import BadInput

FRAMES = "frames.npy"
DIGEST = "digest"
PARALLEL_VIDEOS = 8
# Containers round timestamps, so a frame that is this share of a frame late is on time.
LATENESS = 0.25


def sample(footage: Footage, fps: float) -> NDArray[np.intp]:
    """For each tick of a steady clock, the number of the frame on screen."""
    times = footage.clock.times
    if times is None or footage.fps is None:
        return np.arange(footage.clock.frames)
    lateness = LATENESS / max(footage.fps, fps)
    count = max(1, math.ceil((times[-1] - lateness) * fps))
    if count > limits.VIDEO_FRAMES:
        raise BadInput(f"{footage.path}: would have {count:,} frames; lower phases.fps")
    return times[:-1].searchsorted(np.arange(count) / fps + lateness, "right") - 1


def decode_videos(
    footages: Sequence[Footage], fps: float, size: int, progress: Progress = silent
) -> list[Path]:
    """Each video's cache entry, with its `FRAMES` and a `DIGEST` of its source."""
    keys = [f"video-frames/{stamp(one.files, one.fps, fps, size)}" for one in footages]
    missing = [
        one for one, key in zip(footages, keys, strict=True) if not (cache_root() / key).is_dir()
    ]
    total = sum(len(sample(footage, fps)) for footage in missing)
    require_space(total, size)
    done = [0] * len(footages)
    abandoned = threading.Event()

    def entry(index: int) -> Path:
        def on_frame() -> None:
            done[index] += 1
            if abandoned.is_set():
                raise CancelledError

        footage = footages[index]
        return cached(keys[index], lambda folder: _fill(folder, footage, fps, size, on_frame))

    with ThreadPoolExecutor(min(PARALLEL_VIDEOS, os.cpu_count() or 1)) as pool:
        futures = [pool.submit(entry, index) for index in range(len(footages))]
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


def require_space(frames: int, size: int) -> None:
    cache_root().mkdir(parents=True, exist_ok=True)
    needed, free = frames * size * size * 3, shutil.disk_usage(cache_root()).free
    if needed > free:
        raise BadInput(
            f"the decoded frames need {needed / 1e9:,.1f} GB, but {cache_root()} has "
            f"{free / 1e9:,.1f} GB free; lower phases.fps or data.size, or set HSX_CACHE"
        )


def _fill(
    folder: Path, footage: Footage, fps: float, size: int, on_frame: Callable[[], None]
) -> None:
    def counted(frames: Iterable[Picture]) -> Iterable[Picture]:
        for picture in frames:
            on_frame()
            yield picture

    wanted = sample(footage, fps)
    write_pictures(folder / FRAMES, counted(pictures(footage, wanted, size)), len(wanted), size)
    (folder / DIGEST).write_text(content_digest(footage.files))
