"""The two things asked of any data source: a quick outline for the plan, and full preparation."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from engine.base.cache import OnProgress
from engine.base.errors import BadInput
from engine.data.builtin_images import BUILTIN
from engine.data.partition import Partition, partition_notes
from engine.records.data import DataInfo
from engine.records.examples import Examples
from engine.records.phases import Video
from engine.spec import Spec
from engine.spec.names import SOURCES

if TYPE_CHECKING:
    from engine.data.videos.indexing import VideoIndex


@dataclass(frozen=True)
class Outline:
    shape: list[int]
    classes: int
    files: dict[str, int] = field(default_factory=dict)
    """This counts an image folder's files, for each split that it gives."""
    videos: VideoIndex | None = None
    notes: list[str] = field(default_factory=list)
    """The notes are whole sentences on how the files are read and on what is ignored."""
    folds: int = 1
    class_counts: dict[str, int] = field(default_factory=dict)
    """This counts the files of each class, by its name."""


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
        shape = [3, spec.phases.clip_length, video_index.size, video_index.size]
        return Outline(
            shape,
            len(video_index.phases),
            videos=video_index,
            notes=pause_notes(video_index.video_files),
            folds=video_index.partition.folds,
        )
    if source in BUILTIN:
        size = size or BUILTIN[source].size
        if (folds := spec.data.folds or 1) == "groups":
            raise BadInput(f"{source} has no groups to leave out; set data.folds to a number")
        return Outline([3, size, size], BUILTIN[source].classes, folds=int(folds))

    from engine.data.image_files import natural_size
    from engine.data.image_listing import list_source
    from engine.data.image_partition import partition_images

    listing = list_source(spec.data)
    size = size or max(4, natural_size(listing.files["train"]))
    files = {split: len(files) for split, files in listing.files.items()}
    partition = partition_images(listing.labels, spec.data, listing.group_numbers()).partition
    counts = np.bincount(np.concatenate([*listing.labels.values()])).tolist()
    return Outline(
        [3, size, size],
        len(listing.classes),
        files,
        notes=[*listing.notes, *partition_notes(partition, files, "image")],
        folds=partition.folds,
        class_counts=dict(zip(listing.classes, counts, strict=True)),
    )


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
        info = videos.info(spec.phases.clip_length, partition, video_index.split_notes)
        examples = Examples([video.name for video in videos.videos], video_index.groups)
        return Prepared(entry, info, partition, examples, videos.records(partition))

    from engine.data.first_release import cache_images
    from engine.data.image_cache import cache_builtin, cache_folder
    from engine.data.image_files import in_order
    from engine.data.image_listing import list_source
    from engine.data.image_partition import by_given_split, partition_entry
    from engine.data.images import describe_images

    assert data.size
    notes, groups, examples = [], None, Examples()
    if first_release:
        entry = cache_images(data.source, data.size, progress)
    elif data.source in BUILTIN:
        entry = cache_builtin(data.source, data.size, progress)
    else:
        listing = list_source(data)
        entry, notes = cache_folder(listing, data, progress), listing.notes
        groups = listing.group_numbers()
        examples = Examples(in_order(listing.files), in_order(listing.groups or {}) or None)
    splits = partition_entry(entry, data, groups)
    given = {split: len(labels) for split, labels in by_given_split(entry, "labels").items()}
    notes = [*notes, *partition_notes(splits.partition, given, "image")]
    return Prepared(entry, describe_images(entry, splits, notes), splits.partition, examples)
