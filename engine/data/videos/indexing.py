"""What a set of videos holds, learnt without decoding a frame."""

import math
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from statistics import median, median_low, mode

import numpy as np

from engine.base.cache import OnProgress, silent
from engine.base.errors import BadInput
from engine.base.text import counted
from engine.data import needle
from engine.data.faults import Faults
from engine.data.group_table import read_groups
from engine.data.labels.alignment import align, fitted
from engine.data.labels.annotation import Annotation
from engine.data.labels.choices import LabelChoices
from engine.data.labels.folder import find_annotations, label_files
from engine.data.labels.notes import reading_notes, some
from engine.data.labels.vocabulary import Vocabulary, phases_in_order, read_mapping
from engine.data.partition import Partition, partition_notes
from engine.data.pictures import Pictures
from engine.data.splits import SPLITS, SplitName
from engine.data.videos.decoding import PARALLEL_VIDEOS, sample
from engine.data.videos.feature_files import LAYOUTS, FeatureFile, find_features
from engine.data.videos.feature_labels import labelled_features
from engine.data.videos.split_lists import Splits, given_splits, refuse_divided_groups
from engine.data.videos.splits import hold_out_videos, is_drawn, partition_videos
from engine.data.videos.video_file import (
    VIDEO_SUFFIXES,
    TimedFile,
    VideoFile,
    inspect,
    visible_entries,
)
from engine.records.segments import UNLABELLED, Labels
from engine.spec import Spec
from engine.spec.names import LABEL_FOLDERS
from engine.spec.sizes import Fit, Size

TYPICAL_FRAMES = 2000
ASSUMED_FPS = 30.0


@dataclass(frozen=True, eq=False)
class IndexedVideo:
    name: str
    split: SplitName
    """This is the split that it is given. Groups and folds are drawn from the training videos."""
    labels: Labels
    """There is one label for each sampled frame."""
    label_format: str


@dataclass(frozen=True)
class VideoIndex:
    phases: list[str]
    fps: float
    size: Size
    videos: list[IndexedVideo]
    partition: Partition
    groups: list[str] | None = None
    """This holds the name of each video's group, if the set has groups."""
    video_files: list[VideoFile] = field(default_factory=list)
    """There is one file for each of `videos`, unless they are synthetic or features."""
    feature_files: list[FeatureFile] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    background: int | None = None

    @property
    def synthetic(self) -> bool:
        return not self.files

    @property
    def files(self) -> Sequence[TimedFile]:
        return self.video_files or self.feature_files

    @property
    def rate_is_known(self) -> bool:
        return all(file.fps for file in self.files)

    @property
    def width(self) -> int | None:
        """This is the number of features of a frame, if the videos are given as features."""
        return self.feature_files[0].width if self.feature_files else None

    @property
    def feature_axis(self) -> int | None:
        return mode(file.axis for file in self.feature_files) if self.feature_files else None

    def preparation(self, size: Size, fit: Fit) -> str:
        """Say in one sentence what is done to a frame."""
        if self.width is None or self.feature_axis is None:
            return self.pictures.describe(size, fit)
        own = self.files[0].fps
        use = "as they are" if own in (None, self.fps) else f"at {self.fps:g} of their {own:g} fps"
        return (
            f"Each frame has {counted(self.width, 'given feature')}, stored as "
            f"{LAYOUTS[self.feature_axis]} and used {use}."
        )

    @property
    def pictures(self) -> Pictures:
        return _pictures(self.video_files)

    def of_split(self, split: str) -> list[IndexedVideo]:
        """Return the first fold's videos, or for `test` those of all folds."""
        return [self.videos[number] for number in self.partition.counted(split)]

    @property
    def split_notes(self) -> list[str]:
        notes = partition_notes(self.partition, Counter(x.split for x in self.videos), "video")
        tested = set(self.of_split("test"))
        untested = [video.name for video in self.videos if video not in tested]
        if self.partition.listed is not None and untested:
            notes.append(f"No fold tests {some(untested)}.")
        return notes

    def frames_by_phase(self, split: str) -> list[int]:
        """Count a split's frames for each phase, and last the unlabelled ones."""
        labels = np.concatenate([video.labels for video in self.of_split(split)])
        bins = len(self.phases) + 1
        return np.bincount(labels % bins, minlength=bins).tolist()


def index_videos(spec: Spec, progress: OnProgress = silent) -> VideoIndex:
    if spec.data.source == needle.NAME:
        if spec.reads_features:
            raise BadInput(f"{needle.NAME} has no features/ for model.backbone = none to read")
        video_index = _index_needle(spec)
    else:
        try:
            video_index = _index_folder(Path(spec.data.source), spec, progress)
        except (PermissionError, NotADirectoryError) as error:
            raise BadInput(f"{error.filename}: {error.strerror}; check that path") from None
    background = Vocabulary(video_index.phases, {}).background(spec.phases.background)
    return replace(
        video_index, background=background, notes=video_index.notes + video_index.split_notes
    )


def _pictures(video_files: Sequence[VideoFile]) -> Pictures:
    if not video_files:  # Features have no size, so any will do for them.
        return Pictures([(needle.SIZE, needle.SIZE)], is_grey=False, is_video=True)
    is_grey = all(one.is_grey for one in video_files)
    return Pictures([one.sides for one in video_files], is_grey, is_video=True)


def _index_needle(spec: Spec) -> VideoIndex:
    fps = spec.phases.fps or needle.FPS
    splits = [split for split in SPLITS for _ in range(needle.VIDEOS[split])]
    videos = [
        IndexedVideo(needle.video_name(number), split, needle.labels(number, fps), "generated")
        for number, split in enumerate(splits)
        if split != "train" or number < (spec.data.subset or len(splits))
    ]
    partition = _partition(videos, None, spec)
    return VideoIndex(list(needle.PHASES), fps, spec.data.size or needle.SIZE, videos, partition)


def _partition(
    videos: list[IndexedVideo], groups: list[str] | None, spec: Spec, folds: Sequence[Splits] = ()
) -> Partition:
    splits = {video.name: video.split for video in videos}
    return partition_videos(splits, [video.labels for video in videos], groups, spec.data, folds)


def _index_folder(root: Path, spec: Spec, progress: OnProgress) -> VideoIndex:
    paths = (
        find_features(root / "features") if spec.reads_features else _find_videos(root / "videos")
    )
    given = given_splits(root / "splits", list(paths), spec.data)
    if given.folds and spec.kind == "search":
        raise BadInput(
            f"{root / 'splits'}: gives folds, but a search would choose networks on data that "
            "other folds test; search in a folder with the lists of one split"
        )
    splits, notes, groups = given.splits, given.notes, None
    if spec.data.groups is not None and spec.data.groups != "none":
        groups, on_groups = read_groups(Path(spec.data.groups), [*splits], [*splits.values()])
        refuse_divided_groups(root / "splits", given.folds, dict(zip(splits, groups, strict=True)))
        notes += on_groups
    if not is_drawn(spec.data) and not given.folds:
        splits, held_out = hold_out_videos(splits, spec.data)
        notes += held_out
    label_folder, *unused = [root / x for x in LABEL_FOLDERS if (root / x).is_dir()] or [
        root / "labels"
    ]
    notes += [
        f"The labels are those in {label_folder.name}/, and {other.name}/ is ignored."
        for other in unused
        if not other.samefile(label_folder)
    ]
    faults = Faults()
    found = _find_labels(label_folder, paths, list(splits), LabelChoices.of(spec.phases), faults)
    wanted = {name: paths[name] for name in splits}
    video_files: list[VideoFile] = []
    feature_files: list[FeatureFile] = []
    if spec.reads_features:
        feature_files, annotations, on_cuts = labelled_features(wanted, found, spec.phases, faults)
        notes += on_cuts
    else:
        video_files, annotations = _fit_videos(wanted, found, spec, progress, faults)
    with faults.collecting():
        mapping = read_mapping(label_folder, root)
    faults.raise_any()
    notes = reading_notes(annotations) + notes
    vocabulary = Vocabulary(phases_in_order(annotations, mapping), mapping)

    files: Sequence[TimedFile] = video_files or feature_files
    fps = spec.phases.fps or _automatic_fps(files)
    if any(file.fps is None for file in files):
        notes.append(
            "The features have no rate, so every frame is used and no time is given in seconds; "
            "phases.folder_fps gives their rate."
            if feature_files
            else f"Folders of frames are used whole and taken to run at {fps:g} fps; "
            "phases.folder_fps gives their true rate."
        )
    videos = []
    for name, file, annotation in zip(splits, files, annotations, strict=True):
        labels = align(annotation, file.clock, vocabulary.index, spec.phases.label_fps)
        described = f"{annotation.format} in {annotation.unit}"
        videos.append(IndexedVideo(name, splits[name], labels[sample(file, fps)], described))

    size = spec.data.size or _pictures(video_files).automatic_size
    partition = _partition(videos, groups, spec, list(given.folds.values()))
    video_index = VideoIndex(
        vocabulary.names, fps, size, videos, partition, groups, video_files, feature_files
    )
    _require_labelled_frames(video_index, label_folder)
    return replace(video_index, notes=notes + _unlearnable_phases(video_index))


def _fit_videos(
    paths: dict[str, Path],
    found: dict[str, Annotation],
    spec: Spec,
    progress: OnProgress,
    faults: Faults,
) -> tuple[list[VideoFile], list[Annotation]]:
    readable = _inspect_all(paths, spec.phases.folder_fps, progress, faults)
    annotations = []
    for name, video_file in readable.items():
        if name in found:
            with faults.collecting():
                annotations.append(fitted(found[name], video_file.clock, spec.phases.label_fps))
    return list(readable.values()), annotations


def _find_videos(folder: Path) -> dict[str, Path]:
    if not folder.exists() and (folder.parent / "features").is_dir():
        raise BadInput(
            f"{folder.parent}: has features/ but no videos/, so a backbone has nothing to see; "
            "leave out model.backbone"
        )
    videos: dict[str, Path] = {}
    for path in visible_entries(folder):
        if path.is_dir() or path.suffix.lower() in VIDEO_SUFFIXES:
            name = path.name if path.is_dir() else path.stem
            if videos.setdefault(name, path) != path:
                raise BadInput(f"{path}: has the same name as {videos[name].name}; rename one")
    if not videos:
        raise BadInput(
            f"{folder}: holds no videos; add {', '.join(VIDEO_SUFFIXES)} files or folders of frames"
        )
    return videos


def _find_labels(
    folder: Path, paths: dict[str, Path], wanted: list[str], choices: LabelChoices, faults: Faults
) -> dict[str, Annotation]:
    if not folder.is_dir():
        faults.add(f"{folder}: no such folder; make it, with a label file for each video")
        return {}

    def missing(video: str) -> str:
        return (
            f"{paths[video]}: no label file; add {folder / video}.csv (or .txt or .json), "
            "rename its labels to match, or leave the video out"
        )

    return find_annotations(label_files(folder), paths, wanted, faults, missing, choices)


def _inspect_all(
    paths: dict[str, Path], folder_fps: float | None, progress: OnProgress, faults: Faults
) -> dict[str, VideoFile]:
    """Return the videos that can be read, by name."""
    video_files = {}
    with ThreadPoolExecutor(PARALLEL_VIDEOS) as pool:
        futures = {name: pool.submit(inspect, path, folder_fps) for name, path in paths.items()}
        try:
            for done, (name, future) in enumerate(futures.items(), 1):
                with faults.collecting():
                    video_files[name] = future.result()
                progress("reading videos", done, len(paths))
        finally:
            pool.shutdown(cancel_futures=True)
    return video_files


def _automatic_fps(video_files: Sequence[TimedFile]) -> float:
    """Divide the videos' own rate by a whole number, so that sampled frames are evenly spaced."""
    timed = [
        (video_file.fps, video_file.clock.frames) for video_file in video_files if video_file.fps
    ]
    if not timed:
        return ASSUMED_FPS
    own = median_low(fps for fps, _ in timed)
    frames = own * median(frames / fps for fps, frames in timed)
    return own / max(1, min(math.ceil(frames / TYPICAL_FRAMES), round(own)))


def _require_labelled_frames(video_index: VideoIndex, folder: Path) -> None:
    partition = video_index.partition
    has_labels = np.array([(video.labels != UNLABELLED).any() for video in video_index.videos])
    for split, fold in product(SPLITS, range(partition.folds)):
        if not has_labels[partition.members(split, fold)].any():
            which = f"the {split} videos" + f" of fold {fold + 1}" * (partition.folds > 1)
            raise BadInput(
                f"{folder.parent}: at {video_index.fps:g} fps no frame of {which} has a label; "
                "label more of them, or raise phases.fps"
            )
    if len(video_index.phases) < 2:
        raise BadInput(f"{folder}: '{video_index.phases[0]}' is the only phase; label at least two")


def _unlearnable_phases(video_index: VideoIndex) -> list[str]:
    counts = {split: video_index.frames_by_phase(split) for split in SPLITS}
    return [
        f"'{name}' is in no training frame, so it cannot be learnt; check its spelling."
        for index, name in enumerate(video_index.phases)
        if not counts["train"][index] and counts["val"][index] + counts["test"][index]
    ]
