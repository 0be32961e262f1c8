"""From the paths that a user names to the images or videos to predict on."""

from pathlib import Path

from engine.base.errors import BadInput
from engine.data.image_tree import SUFFIXES, scan
from engine.data.videos.video_file import VIDEO_SUFFIXES, visible_entries


def gather_files(paths: list[Path], *, video: bool) -> list[Path]:
    """A folder stands for the images or videos in it. A folder of frames is one video."""
    files: list[Path] = []
    for path in paths:
        if not path.exists():
            raise BadInput(f"there is no file {path}")
        if path.is_file() and path.suffix.lower() in (SUFFIXES if video else VIDEO_SUFFIXES):
            learnt, given = ("video", "an image") if video else ("images", "a video")
            raise BadInput(f"{path} is {given}, but this run learnt from {learnt}")
        found = [path] if path.is_file() else _videos_in(path) if video else scan(path).images()
        if not found:
            raise BadInput(f"{path} holds no images")
        files += map(Path, found)
    return files


def _videos_in(folder: Path) -> list[Path]:
    entries = visible_entries(folder)
    videos = [path for path in entries if path.is_dir() or path.suffix.lower() in VIDEO_SUFFIXES]
    return videos or [folder]
