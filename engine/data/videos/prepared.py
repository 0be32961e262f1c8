"""A decoded set of videos: one cache folder that holds all that a trial needs."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from engine.base.cache import OnProgress, cached, silent, stamp
from engine.base.errors import BadInput
from engine.data import needle
from engine.data.class_counts import ClassCounts
from engine.data.deep_images import DeepImage
from engine.data.image_arrays import write_images
from engine.data.partition import TEST, TRAIN, UNUSED, Partition
from engine.data.pixel_range import (
    IMAGES_IN_SAMPLE,
    PixelRange,
    describe_range,
    evenly_spread,
    find_range,
    needs_range,
)
from engine.data.splits import SPLITS, SplitName
from engine.data.videos.decoding import DIGEST, FRAMES, decode_videos, require_space
from engine.data.videos.feature_cache import FEATURES_VERSION, cache_features
from engine.data.videos.indexing import VideoIndex, index_videos
from engine.data.videos.video_file import VERSION, fitted_frame, pause_notes, read_frames
from engine.records.data import DataInfo
from engine.records.phases import Video
from engine.records.segments import Labels, to_labels, to_segments
from engine.spec import Spec
from engine.spec.sizes import Fit, Size, sides_of

# The statistics that the Kinetics-400 weights were trained with.
MEAN = [0.45, 0.45, 0.45]
STD = [0.225, 0.225, 0.225]
CONTENTS = "videos.json"
RANGE = "range.json"


@dataclass(frozen=True, eq=False)
class DecodedVideo:
    name: str
    split: SplitName
    labels: Labels
    path: Path

    def frames(self) -> NDArray[Any]:
        """Memory-map uint8 (frames, height, width, 3), or float32 (frames, D) for features.

        Dropping the array frees its pages.
        """
        return np.load(self.path, mmap_mode="r")


@dataclass(frozen=True)
class VideoSet:
    phases: list[str]
    fps: float
    size: Size
    background: int | None
    synthetic: bool
    fingerprint: str
    videos: list[DecodedVideo]
    sources: list[str] = field(default_factory=list)
    """This holds a digest of each video's files, except for a run of hsx 0.1."""
    pixel_range: PixelRange | None = None
    notes: list[str] = field(default_factory=list)
    fit: Fit = "stretch"
    width: int | None = None
    """This is the number of features of a frame, if the videos are given as features."""
    rate_is_known: bool = True

    def of_split(self, split: str, partition: Partition, fold: int = 0) -> list[DecodedVideo]:
        return [self.videos[number] for number in partition.members(split, fold)]

    def info(self, clip_length: int, partition: Partition, notes: list[str]) -> DataInfo:
        counts = ClassCounts(partition, self.phases, [video.labels for video in self.videos])
        return DataInfo(
            video=True,
            synthetic=self.synthetic,
            classes=self.phases,
            shape=[self.width] if self.width else [3, clip_length, *sides_of(self.size)],
            **counts.fields(self.background, self.fps if self.rate_is_known else None),
            mean=[] if self.width else MEAN,
            std=[] if self.width else STD,
            fingerprint=self.fingerprint,
            test_fingerprint=self._test_fingerprint(partition),
            pixel_range=self.pixel_range,
            notes=self.notes + notes + counts.notes(),
        )

    def records(self, partition: Partition) -> list[Video]:
        """Describe the videos that some fold tests or validates on."""
        return [
            Video(
                name=video.name,
                split="test" if role == TEST else "val",
                frames=len(video.labels),
                fps=self.fps,
                truth=list(to_segments(video.labels)),
            )
            for video, role in zip(self.videos, partition.roles.max(axis=0), strict=True)
            if role > TRAIN
        ]

    def _test_fingerprint(self, partition: Partition) -> str:
        """Hash the test videos and their labels, by phase names since the numbers may vary."""
        if not self.sources:
            return ""
        segments = {x: to_segments(self.videos[x].labels) for x in partition.counted("test")}
        tested = [
            (
                self.sources[number],
                [(start, stop, self.phases[phase]) for start, stop, phase in own],
            )
            for number, own in segments.items()
        ]
        return _digest(sorted(tested))


def prepare_videos(
    spec: Spec,
    progress: OnProgress = silent,
    first_release: bool = False,
    video_index: VideoIndex | None = None,
) -> Path:
    """Decode what is not yet in the cache, and return the folder for `open_videos`.

    `first_release` asks for the frames as a run of hsx 0.1 had them.
    """
    video_index = video_index or index_videos(spec, progress)
    fit = spec.data.fit
    contents = _contents(video_index) | ({} if fit == "stretch" else {"fit": fit})
    if video_index.width:  # The settings of pictures must not tell equal features apart.
        contents = _contents(video_index) | {"size": 0, "width": video_index.width}
    files = [file for video_file in video_index.files for file in video_file.files]
    rates = [video_file.fps for video_file in video_index.files]
    assumed = {} if video_index.rate_is_known else {"rate_is_known": False}

    def build(folder: Path) -> None:
        pixel_range = None if first_release else _training_range(video_index, spec, progress)
        if video_index.synthetic:
            sources = _render_needle(video_index, fit, folder, progress)
        elif video_index.feature_files:
            entries = cache_features(video_index.feature_files, video_index.fps, progress)
            sources = _link_decoded(video_index, folder, entries)
        else:
            entries = decode_videos(
                video_index.video_files,
                video_index.fps,
                video_index.size,
                progress,
                pixel_range,
                first_release,
                fit,
            )
            sources = _link_decoded(video_index, folder, entries)
        about: dict[str, object] = {"fingerprint": _digest([contents, sources])}
        if video_index.synthetic:
            sources = [f"{sources[0]} {video.name}" for video in video_index.videos]
        if not first_release:
            notes = [describe_range(pixel_range)] if pixel_range else []
            about |= {
                "sources": sources,
                "pixel_range": pixel_range,
                "notes": notes + pause_notes(video_index.video_files),
            }
        (folder / CONTENTS).write_text(json.dumps(contents | about | assumed))

    # The splits decide the range of the pixels, and which copies are refused.
    version = () if first_release else (VERSION, video_index.partition.roles.tolist())
    own_version = FEATURES_VERSION if video_index.width else needle.VERSION
    return cached(f"videos/{stamp(files, rates, contents | assumed, own_version, *version)}", build)


def open_videos(folder: Path) -> VideoSet:
    contents = json.loads((folder / CONTENTS).read_bytes())
    videos = [
        DecodedVideo(name, split, to_labels(segments, frames), folder / f"{index}.npy")
        for index, (name, split, frames, segments) in enumerate(contents.pop("videos"))
    ]
    return VideoSet(**contents, videos=videos)


def _contents(video_index: VideoIndex) -> dict[str, object]:
    return {
        "phases": video_index.phases,
        "fps": video_index.fps,
        "size": video_index.size,
        "background": video_index.background,
        "synthetic": video_index.synthetic,
        "videos": [
            (video.name, video.split, len(video.labels), to_segments(video.labels))
            for video in video_index.videos
        ],
    }


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:20]


def _training_range(video_index: VideoIndex, spec: Spec, progress: OnProgress) -> PixelRange | None:
    if not video_index.video_files or not needs_range(
        {one.depth: one.path for one in video_index.video_files}
    ):
        return None
    numbers = video_index.partition.members("train")
    training = evenly_spread([video_index.video_files[number] for number in numbers])

    def frames() -> Iterator[DeepImage]:
        for done, video_file in enumerate(training):
            progress("finding the range of the pixels", done, len(training))
            wanted = evenly_spread(
                range(video_file.clock.frames), IMAGES_IN_SAMPLE // len(training) + 1
            )
            read = read_frames(video_file, np.array(wanted), video_index.size, spec.data.fit)
            yield from (frame for frame in read if isinstance(frame, DeepImage))

    def build(folder: Path) -> None:
        (folder / RANGE).write_text(json.dumps(find_range(frames(), spec.data.source)))

    files = [file for video_file in training for file in video_file.files]
    entry = cached(f"video-ranges/{stamp(files, VERSION)}", build)
    low, high = json.loads((entry / RANGE).read_bytes())
    return low, high


def _render_needle(
    video_index: VideoIndex, fit: Fit, folder: Path, progress: OnProgress
) -> list[str]:
    require_space(sum(len(video.labels) for video in video_index.videos), video_index.size)
    for index, video in enumerate(video_index.videos):
        side = max(sides_of(video_index.size))
        squares = needle.render(needle.video_number(video.name), video_index.fps, side)
        frames = (fitted_frame(Image.fromarray(x), video_index.size, fit) for x in squares)
        write_images(folder / f"{index}.npy", frames, len(video.labels), video_index.size)
        progress("drawing synthetic videos", index + 1, len(video_index.videos))
    return [f"{needle.NAME} {needle.VERSION}"]


def _link_decoded(video_index: VideoIndex, folder: Path, entries: list[Path]) -> list[str]:
    """Hard-link the decoded frames into `folder`, and return the digests of their sources."""
    digests = [(entry / DIGEST).read_text() for entry in entries]
    _refuse_copies_across_splits(video_index, digests)
    for index, entry in enumerate(entries):
        try:
            (folder / f"{index}.npy").hardlink_to(entry / FRAMES)
        except OSError:  # some network and FAT file systems have no hard links
            shutil.copyfile(entry / FRAMES, folder / f"{index}.npy")
    return digests


def _refuse_copies_across_splits(video_index: VideoIndex, digests: list[str]) -> None:
    partition = video_index.partition
    for roles in partition.roles:
        first_with: dict[str, int] = {}
        for index in np.flatnonzero(roles != UNUSED).tolist():
            twin = first_with.setdefault(digests[index], index)
            if roles[twin] != roles[index]:
                way_out = "group" if partition.digest() and partition.listed is None else "split"
                raise BadInput(
                    f"{video_index.files[index].path} ({SPLITS[roles[index]]}) is a copy of "
                    f"'{video_index.videos[twin].name}' ({SPLITS[roles[twin]]}); remove one, or "
                    f"put both in the same {way_out}"
                )
