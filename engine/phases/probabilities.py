"""A trial's per-frame probabilities and their file: enough to try any decoder without a model."""

import io
import json
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from engine.base.errors import BadInput
from engine.base.files import write_atomically
from engine.phases.viterbi import Transitions
from engine.records.segments import Labels, Probabilities


@dataclass(frozen=True, eq=False)
class VideoProbabilities:
    name: str
    split: str
    """`val` or `test`."""
    probabilities: Probabilities
    truth: Labels


@dataclass(frozen=True, eq=False)
class TrialProbabilities:
    phases: list[str]
    fps: float
    """Predicted frames a second."""
    background: int | None
    transitions: Transitions
    videos: list[VideoProbabilities]

    def of_split(self, split: str) -> list[VideoProbabilities]:
        return [video for video in self.videos if video.split == split]


def write_probabilities(path: Path, trial: TrialProbabilities) -> None:
    """Write a NumPy `.npz` archive, with the videos joined end to end."""
    about = {
        "phases": trial.phases,
        "fps": trial.fps,
        "background": trial.background,
        "videos": [
            {"name": video.name, "split": video.split, "frames": len(video.truth)}
            for video in trial.videos
        ],
    }
    archive = io.BytesIO()
    np.savez(
        archive,
        about=json.dumps(about),
        transitions=trial.transitions,
        probabilities=np.concatenate([video.probabilities for video in trial.videos]),
        truth=np.concatenate([video.truth for video in trial.videos]),
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, archive.getvalue())


def read_probabilities(path: Path) -> TrialProbabilities:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            about = json.loads(archive["about"].item())
            cuts = np.cumsum([video["frames"] for video in about["videos"]])[:-1]
            probabilities = np.split(archive["probabilities"], cuts)
            truths = np.split(archive["truth"], cuts)
            videos = [
                VideoProbabilities(video["name"], video["split"], *arrays)
                for video, *arrays in zip(about["videos"], probabilities, truths, strict=True)
            ]
            return TrialProbabilities(
                about["phases"], about["fps"], about["background"], archive["transitions"], videos
            )
    except (OSError, ValueError, KeyError, EOFError, BadZipFile) as error:
        raise BadInput(
            f"{path}: cannot read the trial's probabilities ({error}); "
            "copy the whole run folder, or run the study again"
        ) from error
