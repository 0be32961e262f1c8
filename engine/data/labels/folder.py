"""Find each video's labels in a folder: in a file of its name, or in an export of many videos."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

from engine.data.labels.annotation import Annotation
from engine.data.labels.reader import SUFFIXES, read_label_file
from engine.data.labels.vocabulary import MAPPING, plain
from engine.errors import BadInput

# Cholec80 has `video01-phase.txt`, and HeiChole `Hei-Chole1_Annotation_Phase.csv`.
_ENDING = re.compile(r"([-_. ](phases?|labels?|annotations?|gt|pred|predictions?)){1,3}$", re.I)


def label_files(folder: Path, suffixes: Collection[str] = SUFFIXES) -> list[Path]:
    return sorted(
        path
        for path in folder.iterdir()
        if path.is_file()
        and path.suffix.lower() in suffixes
        and not path.name.startswith((".", "~$"))
        and path.name != MAPPING
        and path.stem.lower() != "readme"
    )


def video_name(path: Path) -> str:
    return _ENDING.sub("", path.stem)


class VideoNames:
    """Tells which video a path, a file name or a line of a list means."""

    def __init__(self, names: Iterable[str]) -> None:
        self._by_plain = {plain(name): name for name in names}

    def meant_by(self, mention: str) -> str | None:
        name = plain(re.split(r"[/\\]", mention.rstrip("/\\"))[-1])
        stem = name.rpartition(".")[0] or name
        guesses = (name, stem, stem.rpartition(".")[0], _ENDING.sub("", stem))
        return next((self._by_plain[guess] for guess in guesses if guess in self._by_plain), None)


def find_annotations(
    files: list[Path], videos: Collection[str], wanted: Collection[str]
) -> dict[str, Annotation]:
    """The annotations that `files` hold of the `wanted` among `videos`, by video."""
    names = VideoNames(videos)
    found: dict[str, Annotation] = {}

    def add(video: str | None, annotation: Annotation) -> None:
        if video in found:
            raise BadInput(
                f"{annotation.path}: labels '{video}', as {found[video].path} does; keep one set"
            )
        if video is not None and video in wanted:
            found[video] = annotation

    owners = {path: names.meant_by(path.name) for path in files}
    for path, owner in owners.items():
        if owner is not None and owner in wanted:
            add(owner, _own_annotation(path, names, owner))
    for path, owner in owners.items():
        if owner is None and len(found) < len(wanted):
            for annotation in read_label_file(path):
                add(names.meant_by(annotation.video), annotation)
    return found


def _own_annotation(path: Path, names: VideoNames, video: str) -> Annotation:
    annotations = read_label_file(path)
    if len(annotations) > 1:
        annotations = [one for one in annotations if names.meant_by(one.video) == video]
    if len(annotations) != 1:
        raise BadInput(f"{path}: holds several sets of labels; keep only the one for '{video}'")
    return annotations[0]
