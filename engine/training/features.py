"""Running a frozen backbone over videos, once, into the cache."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from engine.accelerate import lay_out, rewrite
from engine.base.cache import cache_root, cached, stamp
from engine.base.errors import BadInput
from engine.data.videos.prepared import VideoSet
from engine.data.videos.video_file import VERSION as FRAMES_VERSION
from engine.models.backbones import build_backbone, taps_of
from engine.records.config import TrialConfig
from engine.records.identity import backbone_key
from engine.records.network import Network
from engine.training.augment import PixelStatistics, Preprocessor
from engine.training.clip_layout import ClipLayout
from engine.training.jobs import InputFiles
from engine.training.loader import to_device
from engine.training.step import autocast, choose_precision
from engine.training.tf32 import without_tf32

VERSION = 1
"""This is part of each entry's name. Raise it when the same frames would give other features."""
FEATURES = "features.npy"
PIXELS_AT_ONCE = {"cpu": 2**19, "cuda": 2**23}

Frames = Callable[[], NDArray[np.uint8]]
"""It maps a video's frames into memory afresh, so that the pages of earlier parts can go."""


class FeatureExtractor:
    """Turns the frames of a video into the features of a temporal network, a few at a time."""

    def __init__(
        self,
        network: Network,
        weights: Path | None,
        copies: Mapping[str, Path],
        device: torch.device,
        precision: str,
    ) -> None:
        assert network.backbone and network.features
        own = network.backbone.network.relocated(copies)
        backbone = self._backbone = network.backbone.model_copy(update={"network": own})
        self._width, self._causal = network.features, network.causal
        self._device, self._precision = device, precision
        model = build_backbone(backbone, weights)
        lay_out(model, backbone.shape, try_first=own.is_foreign)
        self._taps = taps_of(backbone, model.to(device), device)
        if len(backbone.shape) == 4:  # Torch's own depthwise convolutions of clips are slow.
            rewrite(model, torch.zeros(1, *backbone.shape, device=device), trim=False)
        assert own.normalisation
        self._preprocessor = Preprocessor(PixelStatistics(*own.normalisation), device)

    def write(self, frames: Frames, path: Path, pause: Callable[[], None] = lambda: None) -> None:
        """Write a (frames, features) float32 array. `pause` is called before each part."""
        header = {"descr": "<f4", "fortran_order": False, "shape": (len(frames()), self._width)}
        with path.open("wb") as file:
            np.lib.format.write_array_header_1_0(file, header)
            start = file.tell()
            for rows, features in self._parts(frames, pause):
                if not np.isfinite(features).all():
                    raise BadInput(f"{self._backbone.name} gives features that are not finite")
                for row, values in zip(rows, features, strict=True):
                    file.seek(start + row * values.nbytes)
                    file.write(values.tobytes())

    def _parts(
        self, frames: Frames, pause: Callable[[], None]
    ) -> Iterator[tuple[list[int], NDArray[np.float32]]]:
        shape, count = self._backbone.shape, len(frames())
        at_once = max(1, PIXELS_AT_ONCE[self._device.type] // int(np.prod(shape[1:])))
        inputs = self._inputs(count)
        self._taps.restart()
        for first in range(0, len(inputs), at_once):
            pause()
            indices = inputs[first : first + at_once]
            with without_tf32(self._device), autocast(self._device, self._precision):
                features = self._taps(self._prepared(frames()[indices]))
            if indices.ndim == 2 and self._causal:
                indices, features = indices[:, -1], features[:, -1]
            yield indices.ravel().tolist(), features.reshape(-1, self._width).cpu().numpy()

    def _inputs(self, count: int) -> NDArray[np.integer]:
        """The frames to read, or the clips. A causal clip gives only its last frame's features."""
        if len(self._backbone.shape) == 3:
            return np.arange(count)
        length, stride = self._backbone.shape[1], self._backbone.stride
        if self._causal:
            return (np.arange(count)[:, None] + stride * np.arange(1 - length, 1)).clip(min=0)
        return ClipLayout("frame", length, stride).covering(count)

    def _prepared(self, pixels: NDArray[np.uint8]) -> Tensor:
        given, size = to_device(pixels, self._device), self._backbone.shape[-2:]
        if list(given.shape[-3:-1]) != size:
            images = given.flatten(0, -4).movedim(-1, 1).float()
            scaled = functional.interpolate(images, size, mode="bilinear", antialias=True)
            given = scaled.movedim(1, -1).reshape(*given.shape[:-3], *size, 3)
        return self._preprocessor.plain(given)


def feature_files(
    videos: VideoSet,
    wanted: Sequence[int],
    config: TrialConfig,
    files: InputFiles,
    device: torch.device,
    report: Callable[[str], None],
    pause: Callable[[], None],
) -> dict[int, Path]:
    """The features of each wanted video, by its number. Those that the cache lacks are computed."""
    network = config.network
    if network.backbone is None:
        return {number: videos.videos[number].path for number in wanted}
    precision, weights = (
        choose_precision(config.train, device),
        files.weights.get(network.backbone.key),
    )
    extractor = cache(partial(FeatureExtractor, network, weights, files.copies, device, precision))
    backbone = backbone_key(config), VERSION, torch.__version__, device.type
    reading = videos.fps, videos.size, videos.fit, videos.pixel_range, FRAMES_VERSION
    keys = {
        number: "features/"
        + stamp(
            [],
            videos.sources[number],
            len(videos.videos[number].labels),
            reading,
            backbone,
            precision,
        )
        for number in wanted
    }

    def fill(number: int, folder: Path) -> None:
        done = sum((cache_root() / key).is_dir() for key in keys.values())
        report(f"computing features: {done:,} of {len(keys):,} videos")
        extractor().write(videos.videos[number].frames, folder / FEATURES, pause)

    # Workers that start together go in different orders, so that they share the work.
    order = np.random.default_rng(os.getpid()).permutation(list(keys)).tolist()
    return {number: cached(keys[number], partial(fill, number)) / FEATURES for number in order}
