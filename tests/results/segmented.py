"""A made-up study on video, of which every score can be worked out on paper."""

import numpy as np

from engine.phases.decoders import candidates
from engine.phases.probabilities import TrialProbabilities, VideoProbabilities
from engine.phases.sweep import sweep
from engine.records.data import DataInfo
from engine.records.metrics import METRICS, score
from engine.records.network import Network
from engine.records.phases import Video
from engine.records.run import Comparison, Outcome, Run, Trial, Variant
from engine.records.segments import to_segments
from engine.spec import Spec, Train
from engine.store.folder import RunFolder
from engine.store.journal import write_database

PHASES = ["=cut", "[b]sew & knot, with a name that is far too long for a narrow screen", "unused"]


def late_study(runs, videos=3, metric="accuracy", frames=20):
    """Each video has 2 fps and changes phase at its middle.

    For video n and seed s the baseline's change is n + s frames late, and `exact` is never late.
    """
    truth, trials = np.repeat([0, 1], frames // 2), {}
    splits = {"held-out": "val"} | {f"case{number}": "test" for number in range(videos)}
    for variant, seed in [("baseline", 0), ("baseline", 1), ("exact", 0), ("exact", 1)]:
        found = []
        for number, (name, split) in enumerate(splits.items(), start=-1):
            late = (max(0, number) + seed) * (variant == "baseline")
            said = 1 * (np.arange(frames) >= frames // 2 + late)
            found.append(VideoProbabilities(name, split, np.eye(3)[said], truth))
        trial = TrialProbabilities(PHASES, 2.0, None, np.full((4, 4), 0.25), found)
        result, predictions = sweep(trial, candidates([1, 2], online=True), METRICS[metric])
        scores = {split: score(own) for split, own in predictions.items()}
        id = f"{variant}-{seed}"
        trials[id] = Trial(
            id=id, variant=variant, seed=seed, planned_epochs=1, status="finished", phases=result,
            outcome=Outcome(**scores, best_epoch=1, train_seconds=1, params=1),
        )  # fmt: skip
    spec = Spec.model_validate({"model": {"name": "x3d_xs"}, "data": {"source": "needle"}})
    run = Run(
        id="f0000006", created=1, ended=2, status="finished", trials=trials,
        spec=spec.model_copy(update={"metric": metric}),
        data=DataInfo(
            video=True, classes=PHASES, shape=[3, 4, 8, 8], mean=[0], std=[1], fingerprint="",
            counts={"train": 100, "val": 20, "test": 60},
        ),
        variants={
            name: Variant(
                name=name, network=Network(model="x3d_xs"), train=Train(),
                comparison=Comparison(score=trials[f"{name}-0"].outcome.test[metric]),
            )
            for name in ("baseline", "exact")
        },
        videos={
            name: Video(name=name, split=split, frames=frames, fps=2, truth=to_segments(truth))
            for name, split in splits.items()
        },
    )  # fmt: skip
    folder = RunFolder(runs / run.id)
    folder.path.mkdir(parents=True)
    write_database(folder, run)
    return folder, run
