"""Score any model's predictions against true labels, from files."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from engine.base.errors import BadInput
from engine.data.faults import Faults
from engine.data.labels.alignment import align
from engine.data.labels.annotation import Annotation
from engine.data.labels.choices import NO_CHOICES, LabelChoices
from engine.data.labels.folder import (
    VideoNames,
    find_annotations,
    label_files,
    read_detections,
    refuse_unknown_choices,
    taken_for,
    video_name,
)
from engine.data.labels.notes import reading_notes
from engine.data.labels.pairing import Fitted, Prediction, fit
from engine.data.labels.probability_tables import ProbabilityTable, read_probability_table
from engine.data.labels.reader import SUFFIXES, read_label_file
from engine.data.labels.vocabulary import (
    Vocabulary,
    phases_in_order,
    read_mapping,
    refuse_unmapped,
)
from engine.phases.decoders import RAW, Decoder
from engine.records.metrics import score
from engine.records.predictions import Pair, Predictions
from engine.records.segments import UNLABELLED
from engine.records.timing_errors import Floats
from engine.results.by_video import VideoScores

NO_PREDICTION = "(no prediction)"


@dataclass(frozen=True)
class Scoring:
    decoder: Decoder = RAW
    background: str | None = None
    fps: float | None = None
    """Of the predictions."""
    label_fps: float | None = None
    choices: LabelChoices = NO_CHOICES


@dataclass(frozen=True)
class Scored:
    scores: dict[str, float]
    phases: list[str]
    confusion: list[list[int]]
    videos: int
    notes: list[str]
    by_video: VideoScores


def score_files(predictions: Path, labels: Path, scoring: Scoring) -> Scored:
    """Each of the two paths is a file, or a folder whose files are matched by name."""
    faults = Faults()
    folder = labels if labels.is_dir() else labels.parent
    mapping = read_mapping(folder, folder.absolute().parent)
    choices = replace(scoring.choices, prefix="--", mapping=mapping)
    detections = read_detections(predictions, choices)
    paths = dict.fromkeys(detections, predictions) or _prediction_files(predictions, faults)
    alone = predictions.is_file() and not detections
    truths, notes = _find_truths(labels, paths, alone, choices, faults)
    videos = []
    for name, path in paths.items():
        with faults.collecting():
            predicted = detections.get(name) or _read_prediction(path, choices)
            refuse_unmapped(path, _phases(predicted), mapping)
            if name in truths:
                refuse_unmapped(truths[name].path, _phases(truths[name]), mapping)
                videos.append(fit(path, predicted, truths[name], scoring.fps, scoring.label_fps))
    faults.raise_any()

    vocabulary = _vocabulary(videos, mapping, folder)
    hard = [video.predicted for video in videos if isinstance(video.predicted, Annotation)]
    notes += reading_notes((video.truth for video in videos), "the labels ")
    notes += reading_notes(hard, "the predictions ")
    background = vocabulary.background(scoring.background)
    if background is not None:
        name = vocabulary.names[background]
        notes.append(f"Edit, F1@k and the errors leave out the background, '{name}'.")

    pairs = [_pair(video, vocabulary, scoring) for video in videos]
    if all((truth == UNLABELLED).all() for truth, _ in pairs):
        raise BadInput(f"{labels}: no predicted frame has a label; check the frame numbers")
    times = [own for video in videos if (own := _times(video)) is not None]
    decoded = Predictions(
        pairs, background=background, times=times if len(times) == len(pairs) else None
    )
    by_video = VideoScores.of(list(paths), vocabulary.names, [decoded])
    # The extra row and column are where `UNLABELLED`, as an index, lands.
    counts = decoded.confusion(len(vocabulary.names) + 1)
    phases = [*vocabulary.names, NO_PREDICTION] if counts[:, -1].any() else vocabulary.names
    counts = counts[: len(phases), : len(phases)]
    return Scored(score(decoded), phases, counts.tolist(), len(pairs), notes, by_video)


def _files(path: Path, suffixes: tuple[str, ...] | None = None) -> list[Path]:
    if not path.exists():
        raise BadInput(f"{path}: no such file or folder; check the path")
    files = label_files(path, suffixes) if path.is_dir() else [path]
    if not files:
        raise BadInput(
            f"{path}: holds no {', '.join(filter(None, SUFFIXES))} files; check the path"
        )
    return files


def _prediction_files(predictions: Path, faults: Faults) -> dict[str, Path]:
    paths: dict[str, Path] = {}
    for path in _files(predictions, SUFFIXES):
        if (other := paths.setdefault(video_name(path), path)) != path:
            faults.add(f"{path}: is for the same video as {other.name}; keep one")
    return paths


def _find_truths(
    labels: Path, paths: dict[str, Path], alone: bool, choices: LabelChoices, faults: Faults
) -> tuple[dict[str, Annotation], list[str]]:
    files = _files(labels)
    if labels.is_file():
        annotations = []
        with faults.collecting():
            annotations = read_label_file(labels, choices=choices)
            refuse_unknown_choices(choices, annotations, [])
        if not annotations or (alone and len(annotations) == 1):
            return {name: taken_for(name, one) for name in paths for one in annotations}, []

    def missing(name: str) -> str:
        return f"{paths[name]}: {labels} has no labels for '{name}'; add them, or move it away"

    truths = find_annotations(files, paths, paths, faults, missing, choices)
    names = VideoNames(paths)
    used = {truth.path for truth in truths.values()}
    spare = [file for file in files if file not in used and not names.meant_by(file.name)]
    note = f"Not scored, as they have no predictions: {len(spare)} of {len(files)} label files."
    return truths, [note] if spare else []


def _read_prediction(path: Path, choices: LabelChoices) -> Prediction:
    if table := read_probability_table(path):
        return table
    annotations = read_label_file(path, predicted=True, choices=choices)
    if len(annotations) > 1:
        raise BadInput(
            f"{path}: holds several videos; save the predictions of each in its own file"
        )
    return annotations[0]


def _phases(read: Prediction) -> list[str]:
    return read.classes if isinstance(read, ProbabilityTable) else [s.phase for s in read.spans]


def _vocabulary(videos: list[Fitted], mapping: dict[str, str], folder: Path) -> Vocabulary:
    predicted = [video.predicted for video in videos]
    columns = [
        name for one in predicted if isinstance(one, ProbabilityTable) for name in one.classes
    ]
    hard = phases_in_order([one for one in predicted if isinstance(one, Annotation)], {})
    true = phases_in_order([video.truth for video in videos], {})

    offered = Vocabulary([*columns, *hard], mapping)
    if not any(name in offered for name in true) and max(len(offered.names), len(true)) > 1:
        raise BadInput(
            f"the predictions name phases such as '{offered.names[0]}' and the labels ones such as "
            f"'{true[0]}', with none in common; add a mapping.txt of 'id name' lines to {folder}"
        )
    return Vocabulary([*mapping.values(), *columns, *true, *hard], mapping)


def _times(video: Fitted) -> Floats | None:
    """When each predicted frame begins. One that stands for several lasts until the next."""
    times, predicted = video.clock.times, video.predicted
    if times is not None and isinstance(predicted, ProbabilityTable):
        return np.append(times[predicted.frames], times[-1])
    return times


def _pair(video: Fitted, vocabulary: Vocabulary, scoring: Scoring) -> Pair:
    predicted = video.predicted
    true = align(video.truth, video.clock, vocabulary.index, scoring.label_fps)
    if isinstance(predicted, ProbabilityTable):
        phases = np.array([vocabulary.index(name) for name in predicted.classes])
        return true[predicted.frames], phases[scoring.decoder.decode(predicted.probabilities)]
    hard = align(predicted, video.clock, vocabulary.index)
    if scoring.decoder == RAW:
        return true, hard
    votes = hard[:, None] == np.arange(len(vocabulary.names))
    return true, np.where(hard == UNLABELLED, hard, scoring.decoder.decode(votes.astype(float)))
