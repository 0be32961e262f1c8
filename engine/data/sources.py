"""The two things asked of any data source: a quick outline for the plan, and full preparation."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from engine.base.cache import OnProgress
from engine.data.builtin_images import BUILTIN
from engine.records.data import DataInfo
from engine.records.phases import Video
from engine.spec import Spec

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


@dataclass(frozen=True)
class Prepared:
    entry: Path
    info: DataInfo
    videos: list[Video] = field(default_factory=list)


def outline(spec: Spec) -> Outline:
    """Describe what the source holds, without decoding or downloading it."""
    source, size = spec.data.source, spec.data.size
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
        )
    if source in BUILTIN:
        size = size or BUILTIN[source].size
        return Outline([3, size, size], BUILTIN[source].classes)

    from engine.data.image_files import list_images, natural_size

    listing = list_images(Path(source))
    size = size or max(4, natural_size(listing.files["train"]))
    files = {split: len(files) for split, files in listing.files.items()}
    return Outline([3, size, size], len(listing.classes), files, notes=listing.notes)


def prepare(spec: Spec, progress: OnProgress, earlier: DataInfo | None = None) -> Prepared:
    """Decode whatever the cache lacks. `spec` comes from a plan, so its size is set.

    `earlier` is what the run has already stored of its data, which is then read in the same way.
    """
    data = spec.data
    first_release = earlier is not None and earlier.is_format_1
    if spec.is_video:
        from engine.data.videos.prepared import open_videos, prepare_videos

        entry = prepare_videos(spec, progress, first_release)
        videos = open_videos(entry)
        return Prepared(entry, videos.info(spec.phases.clip_length), videos.records())

    from engine.data.first_release import cache_images
    from engine.data.image_cache import cache_builtin, cache_folder
    from engine.data.image_files import list_images
    from engine.data.images import describe_images

    assert data.size
    notes = []
    if first_release:
        entry = cache_images(data.source, data.size, progress)
    elif data.source in BUILTIN:
        entry = cache_builtin(data.source, data.size, progress)
    else:
        listing = list_images(Path(data.source))
        entry, notes = cache_folder(listing, data, progress), listing.notes
    return Prepared(entry, describe_images(entry, data, notes))
