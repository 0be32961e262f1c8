"""The two things asked of any data source: a quick outline for the plan, and full preparation."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from engine.data.builtin_images import BUILTIN
from engine.data.cache import Progress
from engine.spec import Spec
from engine.spec.names import is_video_source
from engine.store.data_records import DataInfo
from engine.store.phase_records import Video

if TYPE_CHECKING:
    from engine.data.videos.survey import Survey


@dataclass(frozen=True)
class Outline:
    shape: list[int]
    classes: int
    files: dict[str, int] = field(default_factory=dict)
    """Of an image folder, by the splits that it gives."""
    videos: Survey | None = None
    notes: list[str] = field(default_factory=list)
    """Whole sentences on how the files are read and on what is ignored."""


@dataclass(frozen=True)
class Prepared:
    entry: Path
    info: DataInfo
    videos: list[Video] = field(default_factory=list)


def outline(spec: Spec) -> Outline:
    """What the source holds, as far as that shows without decoding or downloading."""
    source, size = spec.data.source, spec.data.size
    if is_video_source(source):
        from engine.data.videos.footage import pause_notes
        from engine.data.videos.survey import survey_videos

        survey = survey_videos(spec)
        shape = [3, spec.phases.clip_length, survey.size, survey.size]
        return Outline(shape, len(survey.phases), videos=survey, notes=pause_notes(survey.footages))
    if source in BUILTIN:
        size = size or BUILTIN[source].size
        return Outline([3, size, size], BUILTIN[source].classes)

    from engine.data.image_files import list_images, natural_size

    listing = list_images(Path(source))
    size = size or max(4, natural_size(listing.files["train"]))
    files = {split: len(files) for split, files in listing.files.items()}
    return Outline([3, size, size], len(listing.classes), files, notes=listing.notes)


def prepare(spec: Spec, progress: Progress, earlier: DataInfo | None = None) -> Prepared:
    """Decode whatever the cache lacks. `spec` comes from a plan, so its size is set.

    `earlier` is what the run has already stored of its data, which is then read in the same way.
    """
    data = spec.data
    first_release = earlier is not None and earlier.is_format_1
    if is_video_source(data.source):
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
