"""Find each video's labels in a folder: in a file of its name, or in an export of many videos."""

import re
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from engine.base.errors import BadInput
from engine.data.faults import Faults
from engine.data.labels import activitynet
from engine.data.labels.annotation import Annotation
from engine.data.labels.choices import NO_CHOICES, LabelChoices, quoted
from engine.data.labels.names import plain
from engine.data.labels.notes import some
from engine.data.labels.reader import SUBTITLE_SUFFIXES, SUFFIXES, read_label_file, unknown_kind
from engine.data.labels.vocabulary import MAPPING, read_mapping

# Cholec80 has `video01-phase.txt`, and HeiChole `Hei-Chole1_Annotation_Phase.csv`.
_ENDING = re.compile(r"([-_. ](phases?|labels?|annotations?|gt|pred|predictions?)){1,3}$", re.I)
# These lie beside labels: media, scripts, backups, and ELAN's and Windows's own settings.
_NEVER_LABELS = re.compile(
    r".*\.(mp4|avi|mov|mkv|m4v|webm|mpe?g|wmv|mts|wav|mp3|png|jpe?g|tiff?|py|sh|md|log|bak|pfsx"
    r"|eaf\.\d+|db|ini)",
    re.I,
)


def label_files(folder: Path, suffixes: Collection[str] | None = None) -> list[Path]:
    """List a folder's label files. Subtitles count only for a video that has no other.

    Without `suffixes`, files of kinds that hsx cannot read are listed too, so as to be named.
    """
    try:
        files = sorted(path for path in folder.iterdir() if _may_hold_labels(path, suffixes))
    except OSError as error:
        raise BadInput(f"{folder}: {error.strerror}; check the path and its permissions") from None
    subtitles = {path for path in files if path.suffix.lower() in SUBTITLE_SUFFIXES}
    labelled = {plain(video_name(x)) for x in files if is_readable(x) and x not in subtitles}
    return [path for path in files if path not in subtitles or _stem(path) not in labelled]


def is_readable(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def _may_hold_labels(path: Path, suffixes: Collection[str] | None) -> bool:
    suffix = path.suffix.lower()
    if path.name.startswith((".", "~$")) or path.name == MAPPING or path.stem.lower() == "readme":
        return False
    is_broken_link = path.is_symlink() and not path.exists()
    if not path.is_file() and not is_broken_link:
        return False
    return suffix in suffixes if suffixes else not _NEVER_LABELS.fullmatch(path.name)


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
        guesses = [name, stem, stem.rpartition(".")[0], _ENDING.sub("", stem)]
        # ActivityNet's videos have a `v_` before the ids by which its annotations know them.
        guesses += [other for one in guesses for other in (f"v_{one}", one.removeprefix("v_"))]
        return next((self._by_plain[guess] for guess in guesses if guess in self._by_plain), None)


def find_annotations(
    files: list[Path],
    videos: Collection[str],
    wanted: Collection[str],
    faults: Faults | None = None,
    missing: Callable[[str], str] | None = None,
    choices: LabelChoices = NO_CHOICES,
) -> dict[str, Annotation]:
    """Return the annotation that `files` hold for each video in `wanted`.

    What is wrong goes to `faults`, and is raised if there is none to take it. `missing` words the
    fault of a video that no file labels.
    """
    gathered = Faults() if faults is None else faults
    if files and (choices.ignore or choices.priority) and not choices.mapping:
        with gathered.collecting():
            folder = files[0].parent
            choices = replace(choices, mapping=read_mapping(folder, folder.absolute().parent))
    names = VideoNames(videos)
    found: dict[str, Annotation] = {}
    spoken_for = set()

    def add(video: str, annotation: Annotation) -> None:
        spoken_for.add(video)
        if annotation.fault:
            gathered.add(annotation.fault)
        elif found.setdefault(video, annotation) is not annotation:
            gathered.add(
                f"{annotation.path}: labels '{video}', as {found[video].path} does; keep one set"
            )

    owners = {path: names.meant_by(path.name) for path in files if is_readable(path)}
    for path, owner in owners.items():
        if owner is not None and owner in wanted:
            spoken_for.add(owner)
            with gathered.collecting():
                add(owner, _own_annotation(path, names, owner, choices))

    strays = Faults()
    strangers: list[str] = []
    is_short = not spoken_for.issuperset(wanted)
    for path in [path for path, owner in owners.items() if owner is None and is_short]:
        with strays.collecting():
            for annotation in read_label_file(path, choices=choices):
                video = names.meant_by(annotation.video)
                if video is not None and video in wanted:
                    if not (annotation.fault and video in found):
                        add(video, annotation)
                elif video is None and annotation.video:
                    strangers.append(f"'{annotation.video}'")

    for path in [path for path in files if path not in owners]:
        owner = names.meant_by(path.name)
        if owner is None:
            strays.add(unknown_kind(path))
        elif owner in wanted and owner not in spoken_for:
            spoken_for.add(owner)
            gathered.add(unknown_kind(path))

    # A file of another name may be anything, so it is at fault only while a video lacks labels.
    unlabelled = [video for video in wanted if video not in spoken_for]
    if unlabelled and strays.messages:
        gathered.add(
            *strays.messages,
            f"The labels of {quoted(unlabelled, 5)} may be in a file above; if they are not, add "
            "a label file for each",
        )
    elif unlabelled:
        hint = f" (the label files name {some(strangers)})" if strangers else ""
        gathered.add(*(missing(video) + hint for video in unlabelled if missing))
    if not gathered.messages:
        with gathered.collecting():
            refuse_unknown_choices(choices, list(found.values()), files)
    if faults is None:
        gathered.raise_any()
    return found


def read_detections(path: Path, choices: LabelChoices) -> dict[str, Annotation]:
    """Return each video's predictions if `path` is ActivityNet's results, which hold many."""
    if path.suffix.lower() != ".json" or not path.is_file():
        return {}
    annotations = read_label_file(path, predicted=True, choices=choices)
    return {one.video: one.checked() for one in annotations if one.format == activitynet.FORMAT}


def refuse_unknown_choices(
    choices: LabelChoices, annotations: list[Annotation], files: list[Path]
) -> None:
    """Refuse a chosen name that neither the annotations in use nor any of the files has."""
    offers = [annotation.offers for annotation in annotations]
    try:
        choices.refuse_unknown(offers)
    except BadInput:
        for path in filter(is_readable, files):
            with suppress(BadInput):
                offers += [one.offers for one in read_label_file(path, choices=choices)]
        choices.refuse_unknown(offers)


def _own_annotation(path: Path, names: VideoNames, video: str, choices: LabelChoices) -> Annotation:
    annotations = read_label_file(path, choices=choices)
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
