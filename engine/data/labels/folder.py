"""Find each video's labels in a folder: in a file of its name, or in an export of many videos."""

import re
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from engine.base.errors import BadInput
from engine.data.faults import Faults
from engine.data.labels.annotation import Annotation
from engine.data.labels.notes import some
from engine.data.labels.reader import SUBTITLE_SUFFIXES, SUFFIXES, read_label_file
from engine.data.labels.vocabulary import MAPPING, plain

# Cholec80 has `video01-phase.txt`, and HeiChole `Hei-Chole1_Annotation_Phase.csv`.
_ENDING = re.compile(r"([-_. ](phases?|labels?|annotations?|gt|pred|predictions?)){1,3}$", re.I)


def label_files(folder: Path, suffixes: Collection[str] = SUFFIXES) -> list[Path]:
    """List a folder's label files. Subtitles count only for a video that has no other."""
    files = sorted(
        path
        for path in folder.iterdir()
        if path.is_file()
        and path.suffix.lower() in suffixes
        and not path.name.startswith((".", "~$"))
        and path.name != MAPPING
        and path.stem.lower() != "readme"
    )
    subtitles = {path for path in files if path.suffix.lower() in SUBTITLE_SUFFIXES}
    labelled = {plain(video_name(path)) for path in files if path not in subtitles}
    return [path for path in files if path not in subtitles or _stem(path) not in labelled]


def _stem(subtitles: Path) -> str:
    """Return the video's name without the language code, as in `case01.en.srt`."""
    return plain(re.sub(r"\.[a-z]{2,3}$", "", video_name(subtitles)))


def video_name(path: Path) -> str:
    return _ENDING.sub("", path.stem)


class VideoNames:
    """This tells which video a path, a file name or a line of a list means."""

    def __init__(self, names: Iterable[str]) -> None:
        self._by_plain = {plain(name): name for name in names}

    def meant_by(self, mention: str) -> str | None:
        name = plain(re.split(r"[/\\]", mention.rstrip("/\\"))[-1])
        stem = name.rpartition(".")[0] or name
        guesses = (name, stem, stem.rpartition(".")[0], _ENDING.sub("", stem))
        return next((self._by_plain[guess] for guess in guesses if guess in self._by_plain), None)


def find_annotations(
    files: list[Path],
    videos: Collection[str],
    wanted: Collection[str],
    faults: Faults | None = None,
    missing: Callable[[str], str] | None = None,
) -> dict[str, Annotation]:
    """Return the annotation that `files` hold for each video in `wanted`.

    What is wrong goes to `faults`, and is raised if there is none to take it. `missing` words the
    fault of a video that no file labels.
    """
    gathered = Faults() if faults is None else faults
    names = VideoNames(videos)
    found: dict[str, Annotation] = {}

    def add(video: str, annotation: Annotation) -> None:
        if found.setdefault(video, annotation) is not annotation:
            gathered.add(
                f"{annotation.path}: labels '{video}', as {found[video].path} does; keep one set"
            )

    owners = {path: names.meant_by(path.name) for path in files}
    for path, owner in owners.items():
        if owner is not None and owner in wanted:
            with gathered.collecting():
                add(owner, _own_annotation(path, names, owner))

    owned = set(owners.values())
    without_file = [video for video in wanted if video not in owned]
    strays = Faults()
    strangers: list[str] = []
    for path in [path for path, owner in owners.items() if owner is None and without_file]:
        with strays.collecting():
            for annotation in read_label_file(path):
                video = names.meant_by(annotation.video)
                if video is not None and video in wanted:
                    add(video, annotation)
                elif video is None and annotation.video:
                    strangers.append(f"'{annotation.video}'")

    # A file of another name may be anything, so it is at fault only while a video lacks labels.
    if unlabelled := [video for video in without_file if video not in found]:
        gathered.add(*strays.messages)
        hint = f" (the label files name {some(strangers)})" if strangers else ""
        gathered.add(*(missing(video) + hint for video in unlabelled if missing))
    if faults is None:
        gathered.raise_any()
    return found


def _own_annotation(path: Path, names: VideoNames, video: str) -> Annotation:
    annotations = read_label_file(path)
    if len(annotations) == 1:
        return taken_for(video, annotations[0])
    own = [one for one in annotations if names.meant_by(one.video) == video]
    if len(own) != 1:
        named = some([f"'{one.video}'" for one in annotations])
        raise BadInput(
            f"{path}: holds several sets of labels, for {named}; keep only the one for '{video}'"
        )
    return own[0]


def taken_for(video: str, annotation: Annotation) -> Annotation:
    """Use a file's only annotation for `video`, with a note if it names another video."""
    if not annotation.video or VideoNames([video]).meant_by(annotation.video):
        return annotation
    return annotation.noting("the video that the rows name is not the one that they are used for")
