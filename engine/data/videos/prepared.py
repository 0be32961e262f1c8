"""A decoded set of videos: one cache folder that holds all that a trial needs."""

import hashlib
import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from engine.data import needle
from engine.data.cache import Progress, cached, silent, stamp
from engine.data.pictures import write_pictures
from engine.data.splits import SPLITS, Split
from engine.data.videos.decoding import DIGEST, FRAMES, decode_videos, require_space
from engine.data.videos.survey import Survey, survey_videos
from engine.errors import BadInput
from engine.phases.segments import UNLABELLED, Labels, to_labels, to_segments
from engine.spec import Spec
from engine.store.data_records import DataInfo
from engine.store.phase_records import Video

# The statistics that the Kinetics-400 weights were trained with.
MEAN = [0.45, 0.45, 0.45]
STD = [0.225, 0.225, 0.225]
CONTENTS = "videos.json"


@dataclass(frozen=True, eq=False)
class DecodedVideo:
    name: str
    split: Split
    labels: Labels
    path: Path

    def frames(self) -> NDArray[np.uint8]:
        """(frames, size, size, 3). The map lasts as long as its array, and so do its pages."""
        return np.load(self.path, mmap_mode="r")


@dataclass(frozen=True)
class VideoSet:
    phases: list[str]
    fps: float
    size: int
    background: int | None
    synthetic: bool
    fingerprint: str
    videos: list[DecodedVideo]

    def of_split(self, split: str) -> list[DecodedVideo]:
        return [video for video in self.videos if video.split == split]

    def info(self, clip_length: int) -> DataInfo:
        return DataInfo(
            video=True,
            synthetic=self.synthetic,
            classes=self.phases,
            shape=[3, clip_length, self.size, self.size],
            counts={
                split: sum(int((one.labels != UNLABELLED).sum()) for one in self.of_split(split))
                for split in SPLITS
            },
            mean=MEAN,
            std=STD,
            fingerprint=self.fingerprint,
        )

    def records(self) -> list[Video]:
        return [
            Video(
                name=video.name,
                split=video.split,
                frames=len(video.labels),
                fps=self.fps,
                truth=list(to_segments(video.labels)),
            )
            for video in self.videos
            if video.split != "train"
        ]


def prepare_videos(spec: Spec, progress: Progress = silent) -> Path:
    """Decode what is not yet in the cache, and return the folder for `open_videos`."""
    survey = survey_videos(spec, progress)
    contents = _contents(survey)
    files = [file for footage in survey.footages for file in footage.files]
    rates = [footage.fps for footage in survey.footages]

    def build(folder: Path) -> None:
        fill = _render_needle if survey.synthetic else _link_decoded
        sources = fill(survey, folder, progress)
        digest = hashlib.sha256(json.dumps([contents, sources]).encode()).hexdigest()
        (folder / CONTENTS).write_text(json.dumps({**contents, "fingerprint": digest[:20]}))

    return cached(f"videos/{stamp(files, rates, contents, needle.VERSION)}", build)


def open_videos(folder: Path) -> VideoSet:
    contents = json.loads((folder / CONTENTS).read_bytes())
    videos = [
        DecodedVideo(name, split, to_labels(segments, frames), folder / f"{index}.npy")
        for index, (name, split, frames, segments) in enumerate(contents.pop("videos"))
    ]
    return VideoSet(**contents, videos=videos)


def _contents(survey: Survey) -> dict[str, object]:
    return {
        "phases": survey.phases,
        "fps": survey.fps,
        "size": survey.size,
        "background": survey.background,
        "synthetic": survey.synthetic,
        "videos": [
            (video.name, video.split, len(video.labels), to_segments(video.labels))
            for video in survey.videos
        ],
    }


def _render_needle(survey: Survey, folder: Path, progress: Progress) -> list[str]:
    require_space(sum(len(video.labels) for video in survey.videos), survey.size)
    for index, video in enumerate(survey.videos):
        frames = needle.render(needle.video_number(video.name), survey.fps, survey.size)
        write_pictures(folder / f"{index}.npy", frames, len(video.labels), survey.size)
        progress("drawing synthetic videos", index + 1, len(survey.videos))
    return [f"{needle.NAME} {needle.VERSION}"]


def _link_decoded(survey: Survey, folder: Path, progress: Progress) -> list[str]:
    """Frames are shared through hard links, so new labels or splits cost no decoding or space."""
    entries = decode_videos(survey.footages, survey.fps, survey.size, progress)
    digests = [(entry / DIGEST).read_text() for entry in entries]
    _refuse_copies_across_splits(survey, digests)
    for index, entry in enumerate(entries):
        try:
            (folder / f"{index}.npy").hardlink_to(entry / FRAMES)
        except OSError:  # some network and FAT file systems have no hard links
            shutil.copyfile(entry / FRAMES, folder / f"{index}.npy")
    return digests


def _refuse_copies_across_splits(survey: Survey, digests: list[str]) -> None:
    first_with: dict[str, int] = {}
    for index, digest in enumerate(digests):
        video, twin = survey.videos[index], survey.videos[first_with.setdefault(digest, index)]
        if twin.split != video.split:
            raise BadInput(
                f"{survey.footages[index].path} ({video.split}) is a copy of '{twin.name}' "
                f"({twin.split}); remove one, or put both in the same split"
            )
