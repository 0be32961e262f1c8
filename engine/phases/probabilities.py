"""A trial's per-frame probabilities and their file: enough to try any decoder without a model."""

import io
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO
from zipfile import BadZipFile

import numpy as np

from engine.base.errors import BadInput
from engine.base.files import write_atomically
from engine.phases.viterbi import Transitions
from engine.records.segments import Labels, Probabilities

_PLACE = ("fold", "example", "group")


@dataclass(frozen=True, eq=False)
class VideoProbabilities:
    name: str
    split: str
    """`val` or `test`."""
    probabilities: Probabilities
    truth: Labels
    fold: int = 0
    example: int = 0
    """Its number within the data set."""
    group: int | None = None


@dataclass(frozen=True, eq=False)
class TrialProbabilities:
    phases: list[str]
    fps: float
    """Predicted frames a second."""
    background: int | None
    transitions: Transitions
    videos: list[VideoProbabilities]
    fold_transitions: Sequence[Transitions] = ()
    """With folds, those that each learnt. `transitions` are then the kept fold's."""
    rate_is_known: bool = True
    """If not, `fps` is only assumed, and no score is given in seconds."""

    @property
    def known_fps(self) -> float | None:
        return self.fps if self.rate_is_known else None

    def transitions_for(self, video: VideoProbabilities) -> Transitions:
        return self.fold_transitions[video.fold] if self.fold_transitions else self.transitions

    def of_split(self, split: str) -> list[VideoProbabilities]:
        return [video for video in self.videos if video.split == split]


def pool_probabilities(folds: Sequence[TrialProbabilities], kept: int) -> TrialProbabilities:
    """Join the videos of all folds, in the order of the data set."""
    if len(folds) == 1:
        return folds[0]
    videos = [replace(x, fold=number) for number, fold in enumerate(folds) for x in fold.videos]
    videos.sort(key=lambda video: video.example)
    return replace(folds[kept], videos=videos, fold_transitions=[x.transitions for x in folds])


def write_probabilities(path: Path, trial: TrialProbabilities) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, pack_probabilities(trial))


def pack_probabilities(trial: TrialProbabilities) -> bytes:
    """Make a NumPy `.npz` archive, with the videos joined end to end."""
    about = {
        "phases": trial.phases,
        "fps": trial.fps,
        "rate_is_known": trial.rate_is_known,
        "background": trial.background,
        "videos": [
            {"name": video.name, "split": video.split, "frames": len(video.truth)}
            | {name: getattr(video, name) for name in _PLACE}
            for video in trial.videos
        ],
    }
    archive = io.BytesIO()
    np.savez(
        archive,
        about=json.dumps(about),
        transitions=trial.transitions,
        fold_transitions=np.array(trial.fold_transitions),
        probabilities=np.concatenate([video.probabilities for video in trial.videos]),
        truth=np.concatenate([video.truth for video in trial.videos]),
    )
    return archive.getvalue()


def unpack_probabilities(file: BinaryIO) -> TrialProbabilities:
    with np.load(file, allow_pickle=False) as archive:
        about = json.loads(archive["about"].item())
        cuts = np.cumsum([video["frames"] for video in about["videos"]])[:-1]
        probabilities = np.split(archive["probabilities"], cuts)
        truths = np.split(archive["truth"], cuts)
        videos = [
            VideoProbabilities(
                video["name"],
                video["split"],
                own,
                truth,
                **{k: video[k] for k in _PLACE if k in video},
            )
            for video, own, truth in zip(about["videos"], probabilities, truths, strict=True)
        ]
        return TrialProbabilities(
            about["phases"],
            about["fps"],
            about["background"],
            archive["transitions"],
            videos,
            list(archive.get("fold_transitions", ())),
            about.get("rate_is_known", True),
        )


def read_probabilities(path: Path) -> TrialProbabilities:
    try:
        with path.open("rb") as file:
            return unpack_probabilities(file)
    except (OSError, ValueError, KeyError, EOFError, BadZipFile) as error:
        raise BadInput(
            f"{path}: cannot read the trial's probabilities ({error}); "
            "copy the whole run folder, or run the study again"
        ) from error
