"""Score the decoders on a finished video run, and try its networks on unusual videos.

    python -m benchmarks.video_decoders RUN golfdb/videos

RUN needs `keep = "all"`. The unusual videos are made from the validation videos: each one's middle
frame held still, and each one followed by the next. They get the decoder that validation chose.
"""

import argparse
import tempfile
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import av
from PIL.Image import Image

import hsx
from engine.phases.decoders import candidates
from engine.phases.probabilities import read_probabilities
from engine.phases.sweep import score_decoders
from engine.results.trained import Trained
from engine.store.folder import RunFolder
from engine.store.reading import load_run
from engine.training.jobs import PROBABILITIES

STILL_FRAMES = 150


def read_frames(videos: Path, name: str) -> list[Image]:
    with av.open(next(videos.glob(f"{name}.*"))) as container:
        return [frame.to_image() for frame in container.decode(video=0)]


def predicted_phases(model: Trained, frames: Sequence[Image]) -> list[str]:
    """The phase of each predicted segment."""
    with tempfile.TemporaryDirectory() as folder:
        for number, frame in enumerate(frames):
            frame.save(Path(folder, f"{number}.png"), compress_level=0)
        return [segment.phase for segment in model.segment(folder).segments]


def try_unusual_videos(model: Trained, videos: Path, names: list[str]) -> None:
    middle = model.classes[len(model.classes) // 3]
    stills: Counter[int] = Counter()
    joined: Counter[int] = Counter()
    for name, following in pairwise([*names, names[0]]):
        frames = read_frames(videos, name)
        stills[len(predicted_phases(model, [frames[len(frames) // 2]] * STILL_FRAMES))] += 1
        joined[predicted_phases(model, frames + read_frames(videos, following)).count(middle)] += 1
    print(f"  still frames, by number of segments: {dict(sorted(stills.items()))}")
    print(f"  joined pairs, by number of {middle} segments: {dict(sorted(joined.items()))}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("run")
    parser.add_argument("videos", type=Path, help="the folder of the run's video files")
    options = parser.parse_args()

    run = hsx.open_run(options.run)
    folder = RunFolder(run.path)
    for trial in load_run(folder).trials.values():
        print(f"{trial.variant}, seed {trial.seed}")
        stored = read_probabilities(folder.trial(trial.id) / PROBABILITIES)
        for split in ("val", "test"):
            for name, scores in score_decoders(stored, split, candidates([8, 16, 32])).items():
                print(
                    f"  {split:4} {name:11} accuracy {scores.accuracy:.2f}, "
                    f"edit {scores.edit:.2f}, F1@50 {scores.f1_50:.2f}"
                )
        names = [video.name for video in stored.of_split("val")]
        try_unusual_videos(run.load_model(trial.variant, trial.seed), options.videos, names)


if __name__ == "__main__":
    main()
