"""From the paths that a user names to the images, videos or features to predict on."""

from pathlib import Path

from engine.base.errors import BadInput
from engine.data.image_tree import SUFFIXES, scan
from engine.data.videos.video_file import VIDEO_SUFFIXES, visible_entries

FEATURES_SUFFIX = ".npy"
_KINDS = {
    "images": ("an image", SUFFIXES),
    "video": ("a video", VIDEO_SUFFIXES),
    "features": ("an array of features", (FEATURES_SUFFIX,)),
}
"""For all that a run can learn from, what one such file is called and how its name ends."""


def gather_files(paths: list[Path], *, video: bool, features: bool = False) -> list[Path]:
    """A folder stands for the images, videos or features in it. A folder of frames is one video."""
    learnt = "features" if features else "video" if video else "images"
    files: list[Path] = []
    for path in paths:
        if not path.exists():
            raise BadInput(f"there is no file {path}")
        if path.is_dir():
            files += _files_in(path, learnt)
            continue
        if path.suffix.lower() in (".csv", ".tsv"):
            raise BadInput(
                f"{path} is a table, but predict takes {learnt} and folders; `hsx export RUN "
                "--predictions --to FILE.csv` has a run's predictions for its own test data"
            )
        for kind, (given, suffixes) in _KINDS.items():
            if kind != learnt and path.suffix.lower() in suffixes:
                raise BadInput(f"{path} is {given}, but this run learnt from {learnt}")
        files.append(path)
    return files


def videos_in(folder: Path) -> list[Path]:
    entries = visible_entries(folder)
    return [path for path in entries if path.is_dir() or path.suffix.lower() in VIDEO_SUFFIXES]


def video_name(path: Path) -> str:
    return path.name if path.is_dir() else path.stem


def _files_in(folder: Path, kind: str) -> list[Path]:
    if kind == "video":
        return videos_in(folder) or [folder]
    if kind == "features":
        found = [x for x in visible_entries(folder) if x.suffix.lower() == FEATURES_SUFFIX]
    else:
        found = [Path(file) for file in scan(folder).images()]
    if not found:
        raise BadInput(f"{folder} holds no {kind}")
    return found
