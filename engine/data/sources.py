"""The two things asked of any data source: a quick outline for the plan, and full preparation."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from engine.base.cache import OnProgress
from engine.base.errors import BadInput
from engine.data.builtin_images import BUILTIN
from engine.data.class_counts import ClassCounts
from engine.data.partition import Partition, partition_notes
from engine.data.pictures import Pictures
from engine.data.splits import SPLITS
from engine.records.data import DataInfo
from engine.records.examples import Examples
from engine.records.phases import Video
from engine.spec import Spec
from engine.spec.names import SOURCES
from engine.spec.sizes import Fit, Size, sides_of, size_of

if TYPE_CHECKING:
    from engine.data.videos.indexing import VideoIndex


GREY_SOURCES = ("digits",)


@dataclass(frozen=True)
class Outline:
    shape: list[int]
    """The shape of one example in RGB. A network that takes one channel sees its grey.

    For given features it is their number, [D].
    """
    classes: int
    pictures: Pictures
    files: dict[str, int] = field(default_factory=dict)
    """This counts an image folder's files, for each split that it gives."""
    videos: VideoIndex | None = None
    notes: list[str] = field(default_factory=list)
    """The notes are whole sentences on how the files are read and on what is ignored."""
    folds: int = 1
    class_counts: dict[str, int] = field(default_factory=dict)
    """This counts the files of each class, or the frames of each phase, by its name."""
    guess: tuple[str, float] | None = None
    """This is the commonest class in training, and its percentage of the test examples."""

    def at_size(self, size: Size) -> Outline:
        if self.videos and self.videos.width:
            return self
        videos = self.videos and replace(self.videos, size=size)
        return replace(self, shape=[*self.shape[:-2], *sides_of(size)], videos=videos)

    def preparation(self, size: Size, fit: Fit) -> str:
        """Say in one sentence what is done to a picture, or to given features."""
        return (
            self.videos.preparation(size, fit) if self.videos else self.pictures.describe(size, fit)
        )


@dataclass(frozen=True)
class Prepared:
    entry: Path
    info: DataInfo
    partition: Partition
    examples: Examples
    videos: list[Video] = field(default_factory=list)


def outline(spec: Spec) -> Outline:
    """Describe what the source holds, without decoding or downloading it."""
    source, size = spec.data.source, spec.data.size
    if source in SOURCES and spec.data.groups not in (None, "none"):
        raise BadInput(f"data.groups needs the names of files, but {source} is a built-in set")
    if spec.is_video:
        from engine.data.videos.indexing import index_videos
        from engine.data.videos.video_file import pause_notes

        video_index = index_videos(spec)
        labels = [video.labels for video in video_index.videos]
        counts = ClassCounts(video_index.partition, video_index.phases, labels)
        clip = [3, spec.phases.clip_length, *sides_of(video_index.size)]
        return Outline(
            [video_index.width] if video_index.width else clip,
            len(video_index.phases),
            video_index.pictures,
            videos=video_index,
            notes=pause_notes(video_index.video_files) + counts.notes(),
            folds=video_index.partition.folds,
            class_counts=counts.totals(),
            guess=counts.guess(),
        )
    if source in BUILTIN:
        if (folds := spec.data.folds or 1) == "groups":
            raise BadInput(f"{source} has no groups to leave out; set data.folds to a number")
        shape = [3, *sides_of(size or BUILTIN[source].size)]
        return Outline(shape, BUILTIN[source].classes, _builtin_pictures(source), folds=int(folds))

    from engine.data.image_files import sample_pictures
    from engine.data.image_listing import list_source
    from engine.data.image_partition import partition_images

    listing = list_source(spec.data)
    pictures, classes = sample_pictures(listing.files["train"]), listing.classes
    files = {split: len(files) for split, files in listing.files.items()}
    partition = partition_images(listing.labels, spec.data, listing.group_numbers()).partition
    every_label = np.concatenate([listing.labels[split] for split in SPLITS if split in files])
    counts = ClassCounts(partition, classes, every_label)
    return Outline(
        [3, *sides_of(size or pictures.automatic_size)],
        len(classes),
        pictures,
        files,
        notes=[*listing.notes, *partition_notes(partition, files, "image"), *counts.notes()],
        folds=partition.folds,
        class_counts=counts.totals(),
        guess=counts.guess(),
    )


def _builtin_pictures(source: str) -> Pictures:
    return Pictures([sides_of(BUILTIN[source].size)], is_grey=source in GREY_SOURCES)


def _with_preparation(info: DataInfo, pictures: Pictures | None, fit: Fit) -> DataInfo:
    if pictures is None:
        return info
    size = size_of(info.shape[-2:])
    sentence = pictures.describe(size, fit)
    notes = [sentence] * bool(pictures.count_other_shapes(size)) + info.notes
    changes = {"preparation": sentence, "is_grey": pictures.is_grey, "notes": notes}
    return info.model_copy(update=changes)


def prepare(spec: Spec, progress: OnProgress, earlier: DataInfo | None = None) -> Prepared:
    """Decode whatever the cache lacks. `spec` comes from a plan, so its size is set.

    `earlier` is what the run has already stored of its data, which is then read in the same way.
    """
    data = spec.data
    first_release = earlier is not None and earlier.is_format_1
    if spec.is_video:
        from engine.data.videos.indexing import index_videos
        from engine.data.videos.prepared import open_videos, prepare_videos

        video_index = index_videos(spec, progress)
        entry = prepare_videos(spec, progress, first_release, video_index)
        videos, partition = open_videos(entry), video_index.partition
        if video_index.width:
            info = videos.info(spec.phases.clip_length, partition, video_index.notes)
            sentence = video_index.preparation(video_index.size, data.fit)
            info = info.model_copy(
                update={"preparation": sentence, "feature_axis": video_index.feature_axis}
            )
        else:
            info = videos.info(spec.phases.clip_length, partition, video_index.split_notes)
            info = _with_preparation(info, video_index.pictures, data.fit)
        info = info.model_copy(update={"rate_is_known": video_index.rate_is_known})
        info.notes_on_files = [x for x in video_index.notes if x not in video_index.split_notes]
        samples = [file.sample_digest() for file in video_index.video_files] or None
        examples = Examples([video.name for video in videos.videos], video_index.groups, samples)
        return Prepared(entry, info, partition, examples, videos.records(partition))

    from engine.data.first_release import cache_images
    from engine.data.image_cache import cache_builtin, cache_folder
    from engine.data.image_files import in_order, sample_pictures
    from engine.data.image_listing import list_source
    from engine.data.image_partition import by_given_split, partition_entry
    from engine.data.images import describe_images

    assert data.size
    notes, groups, examples, pictures = [], None, Examples(), None
    if first_release:
        assert isinstance(data.size, int)
        entry = cache_images(data.source, data.size, progress)
    elif data.source in BUILTIN:
        entry = cache_builtin(data.source, data.size, progress, data.fit)
        pictures = _builtin_pictures(data.source)
    else:
        listing = list_source(data)
        entry, notes = cache_folder(listing, data, progress), listing.notes
        groups, pictures = listing.group_numbers(), sample_pictures(listing.files["train"])
        examples = Examples(in_order(listing.files), in_order(listing.groups or {}) or None)
    splits = partition_entry(entry, data, groups)
    given = {split: len(labels) for split, labels in by_given_split(entry, "labels").items()}
    info = describe_images(
        entry, splits, [*notes, *partition_notes(splits.partition, given, "image")]
    )
    info = _with_preparation(info, pictures, data.fit)
    info.notes_on_files += notes
    return Prepared(entry, info, splits.partition, examples)
