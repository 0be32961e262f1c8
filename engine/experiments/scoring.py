"""Score any model's predictions against true labels, from files."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from engine import limits
from engine.data.labels.alignment import Clock, align, fitted
from engine.data.labels.annotation import Annotation
from engine.data.labels.folder import VideoNames, find_annotations, label_files, video_name
from engine.data.labels.probability_tables import ProbabilityTable, read_probability_table
from engine.data.labels.reader import SUFFIXES, read_label_file
from engine.data.labels.vocabulary import Vocabulary, phases_in_order, read_mapping
from engine.errors import BadInput
from engine.phases.decoders import RAW, Decoder
from engine.phases.metrics import Pair, Scores, confusion, score
from engine.phases.segments import UNLABELLED

Prediction = ProbabilityTable | Annotation
NO_PREDICTION = "(no prediction)"


@dataclass(frozen=True)
class Scoring:
    decoder: Decoder = RAW
    background: str | None = None
    fps: float | None = None
    """Of the predictions."""
    label_fps: float | None = None


@dataclass(frozen=True)
class Scored:
    scores: Scores
    phases: list[str]
    confusion: list[list[int]]
    videos: int
    notes: list[str]


def score_files(predictions: Path, labels: Path, scoring: Scoring) -> Scored:
    """Each of the two paths is a file, or a folder whose files are matched by name."""
    paths = _prediction_files(predictions)
    truths, notes = _find_truths(labels, paths, predictions.is_file())
    predicted = {name: _read_prediction(path) for name, path in paths.items()}
    vocabulary = _vocabulary(list(predicted.values()), list(truths.values()), labels)
    background = vocabulary.background(scoring.background)
    if background is not None:
        notes.append(f"Edit and F1 leave out the background, '{vocabulary.names[background]}'.")

    pairs = [
        _pair(paths[name], predicted[name], truths[name], vocabulary, scoring) for name in paths
    ]
    if all((truth == UNLABELLED).all() for truth, _ in pairs):
        raise BadInput(f"{labels}: no predicted frame has a label; check the frame numbers")
    # The extra row and column are where `UNLABELLED`, as an index, lands.
    counts = confusion(pairs, len(vocabulary.names) + 1)
    phases = [*vocabulary.names, NO_PREDICTION] if counts[:, -1].any() else vocabulary.names
    counts = counts[: len(phases), : len(phases)]
    return Scored(score(pairs, background), phases, counts.tolist(), len(pairs), notes)


def _files(path: Path, suffixes: tuple[str, ...] = SUFFIXES) -> list[Path]:
    if not path.exists():
        raise BadInput(f"{path}: no such file or folder; check the path")
    files = label_files(path, suffixes) if path.is_dir() else [path]
    if not files:
        raise BadInput(
            f"{path}: holds no {', '.join(filter(None, suffixes))} files; check the path"
        )
    return files


def _prediction_files(predictions: Path) -> dict[str, Path]:
    paths: dict[str, Path] = {}
    for path in _files(predictions, (*SUFFIXES, ".npy")):
        if (other := paths.setdefault(video_name(path), path)) != path:
            raise BadInput(f"{path}: is for the same video as {other.name}; keep one")
    return paths


def _find_truths(
    labels: Path, paths: dict[str, Path], alone: bool
) -> tuple[dict[str, Annotation], list[str]]:
    files = _files(labels)
    if alone and labels.is_file() and len(annotations := read_label_file(labels)) == 1:
        return dict.fromkeys(paths, annotations[0]), []
    truths = find_annotations(files, paths, paths)
    for name, path in paths.items():
        if name not in truths:
            raise BadInput(
                f"{path}: {labels} has no labels for '{name}'; add them, or move it away"
            )
    names = VideoNames(paths)
    used = {truth.path for truth in truths.values()}
    spare = [file for file in files if file not in used and not names.meant_by(file.name)]
    note = f"Not scored, as they have no predictions: {len(spare)} of {len(files)} label files."
    return truths, [note] if spare else []


def _read_prediction(path: Path) -> Prediction:
    if table := read_probability_table(path):
        return table
    annotations = read_label_file(path)
    if len(annotations) > 1:
        raise BadInput(
            f"{path}: holds several videos; save the predictions of each in its own file"
        )
    return annotations[0]


def _vocabulary(predicted: list[Prediction], truths: list[Annotation], labels: Path) -> Vocabulary:
    folder = labels if labels.is_dir() else labels.parent
    mapping = read_mapping(folder, folder.absolute().parent)
    columns = [
        name for one in predicted if isinstance(one, ProbabilityTable) for name in one.classes
    ]
    hard = phases_in_order([one for one in predicted if isinstance(one, Annotation)], {})
    true = phases_in_order(truths, {})

    offered = Vocabulary([*columns, *hard], mapping)
    if not any(name in offered for name in true) and max(len(offered.names), len(true)) > 1:
        raise BadInput(
            f"the predictions name phases such as '{offered.names[0]}' and the labels ones such as "
            f"'{true[0]}', with none in common; add a mapping.txt of 'id name' lines to {folder}"
        )
    return Vocabulary([*mapping.values(), *columns, *true, *hard], mapping)


def _pair(
    path: Path, predicted: Prediction, truth: Annotation, vocabulary: Vocabulary, scoring: Scoring
) -> Pair:
    frames = _length(predicted, truth, scoring)
    if frames > limits.VIDEO_FRAMES:
        raise BadInput(f"{path}: with its labels it spans {frames:,} frames; check their units")
    steady = Clock.steady(path.name, frames, scoring.fps)
    clock = replace(steady, rate_option="--fps", label_rate_option="--fps and --label-fps")
    true = align(
        fitted(truth, clock, scoring.label_fps), clock, vocabulary.index, scoring.label_fps
    )

    if isinstance(predicted, ProbabilityTable):
        phases = np.array([vocabulary.index(name) for name in predicted.classes])
        return true[predicted.frames], phases[scoring.decoder.decode(predicted.probabilities)]
    hard = align(fitted(predicted, clock), clock, vocabulary.index)
    if scoring.decoder == RAW:
        return true, hard
    votes = hard[:, None] == np.arange(len(vocabulary.names))
    return true, np.where(hard == UNLABELLED, hard, scoring.decoder.decode(votes.astype(float)))


def _length(predicted: Prediction, truth: Annotation, scoring: Scoring) -> int:
    """The video's frames. Predictions for each frame tell; of two lists of segments, the longer."""
    if isinstance(predicted, ProbabilityTable):
        listed = int(predicted.frames[-1]) + 1
        step = int(np.diff(predicted.frames).max(initial=1))
        return min(max(listed, _end(truth, scoring.fps, scoring.label_fps)), listed + step - 1)
    own, true = _end(predicted, scoring.fps), _end(truth, scoring.fps, scoring.label_fps)
    if true in (_end(other, scoring.fps) for other in predicted.other_readings):
        return true
    return own if predicted.complete else max(own, true)


def _end(annotation: Annotation, fps: float | None, label_fps: float | None = None) -> int:
    """In predicted frames. Without a needed rate it is 1, and aligning the labels asks for one."""
    end = annotation.end
    if annotation.unit == "frames" and label_fps is None:
        return int(end)
    seconds = end / label_fps if annotation.unit == "frames" and label_fps else end
    return max(1, round(min(seconds * (fps or 0), 2**53)))
