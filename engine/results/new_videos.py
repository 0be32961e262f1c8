"""Reading a new video, or a new file of features, as a run read its own."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from engine.base.cache import cache_root
from engine.data.image_arrays import write_images
from engine.data.videos.decoding import require_space, sample
from engine.data.videos.feature_files import read_features
from engine.data.videos.video_file import TimedFile, VideoFile, inspect, scaled_frames
from engine.results.choice import Choice
from engine.spec.sizes import Size


class NewVideo:
    def __init__(self, choice: Choice, path: Path) -> None:
        assert choice.fps
        self._choice, self._fps, rate = choice, choice.fps, choice.spec.phases.folder_fps
        self._file: TimedFile
        self.features: NDArray[np.float32] | None = None
        """The file's own, if the run learnt from given features."""
        if choice.spec.reads_features:
            width, axis = choice.data.shape[0], choice.data.feature_axis
            self.features, self._sampled, self._file = read_features(
                path, width, self._fps, rate, axis
            )
        else:
            self._file = inspect(path, rate)
            self._sampled = sample(self._file, self._fps)

    @contextmanager
    def decoded(self, size: Size) -> Iterator[tuple[Callable[[], NDArray[np.uint8]], Path]]:
        """Yield a function that maps the frames into memory, and a folder for scratch files.

        The frames lie on disk and are gone afterwards, since a video may be hours long.
        """
        assert isinstance(self._file, VideoFile)
        require_space(len(self._sampled), size)
        reading = size, self._choice.data.pixel_range, self._choice.spec.data.fit
        with tempfile.TemporaryDirectory(dir=cache_root()) as scratch:
            path = Path(scratch, "frames.npy")
            frames = scaled_frames(self._file, self._sampled, *reading)
            write_images(path, frames, len(self._sampled), size)
            yield partial(np.load, path, mmap_mode="r"), Path(scratch)

    def edges_and_times(self) -> tuple[np.ndarray, np.ndarray | None]:
        """Each predicted frame's number in the file and then its length, and all frames' times."""
        count, times = self._file.clock.frames, self._file.clock.times
        if times is None and self._choice.data.rate_is_known:
            times = np.arange(count + 1) / self._fps
        return np.append(self._sampled, count), times
