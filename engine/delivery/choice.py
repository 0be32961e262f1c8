"""Which of a run's trained networks is meant. Test scores play no part. Free of torch."""

import json
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from engine.errors import BadInput, suggest
from engine.spec import Spec
from engine.store.data_records import DataInfo
from engine.store.folder import RunFolder
from engine.store.records import Network, Run, Trial, best_trial
from engine.training.jobs import WEIGHTS


@dataclass(frozen=True)
class Choice:
    run: str
    spec: Spec
    data: DataInfo
    network: Network
    trial: Trial
    folder: Path
    """The trial's."""
    fps: float | None
    """Of a run on video: predicted frames a second."""

    @property
    def weights(self) -> Path:
        return self.folder / WEIGHTS

    def describe(self) -> str:
        return f"{self.trial.variant}, seed {self.trial.seed}"

    def metadata(self) -> dict[str, str]:
        """What someone needs beside the weights. File formats want text, so each is JSON."""
        facts = {
            "run": self.run,
            "variant": self.trial.variant,
            "seed": self.trial.seed,
            "model": Path(self.network.model).name,
            "genome": self.network.genome,
            "swaps": {site: Path(name).name for site, name in self.network.swaps.items()},
            **self.data.model_dump(include={"classes", "shape", "mean", "std"}),
            "test_accuracy": self.trial.outcome and self.trial.outcome.accuracy,
        }
        return {key: json.dumps(value) for key, value in facts.items()}


def choose(
    folder: RunFolder, run: Run, variant: str | None = None, seed: int | None = None
) -> Choice:
    """By default the variant that is best on validation, and then its best seed."""
    name = choose_variant(run, variant)
    finished = _tested(run.trials_by_variant()[name])
    kept = [trial for trial in finished if (folder.trial(trial.id) / WEIGHTS).is_file()]
    trial = best_trial([each for each in kept if seed in (None, each.seed)])
    if trial is None or run.data is None:
        if not finished:
            raise BadInput(f"{name} has no finished trial; see `hsx show {run.id}`")
        seeds = ", ".join(str(each.seed) for each in kept)
        raise BadInput(
            f"run {run.id} holds {f'the weights of seed {seeds} only' if kept else 'no weights'} "
            f'for {name}; a run with keep = "all" keeps every seed\'s, under its trials/ folder'
        )
    fps = next((video.fps for video in run.videos.values()), None)
    network = run.variants[name].network
    return Choice(run.id, run.spec, run.data, network, trial, folder.trial(trial.id), fps)


def choose_variant(run: Run, wanted: str | None) -> str:
    """A variant's name. A search's variants are its finalists, which `wanted` may name by id."""
    if wanted in run.variants:
        return wanted
    if wanted is not None and run.spec.kind == "study":
        raise BadInput(f"run {run.id} has no variant '{wanted}'; {suggest(wanted, run.variants)}")
    if wanted is not None:
        from engine.experiments.finalists import find_candidate
        from engine.experiments.search_results import FINAL

        candidate = find_candidate(run, wanted).id
        if candidate + FINAL not in run.variants:
            raise BadInput(
                f"candidate {candidate} is no finalist, so it has no weights; export it to a "
                ".toml file, and run that to train it"
            )
        return candidate + FINAL
    trials = run.trials_by_variant()
    scores = {
        name: [each.outcome.val_accuracy or 0 for each in _tested(trials[name]) if each.outcome]
        for name in run.variants
    }
    means = {name: fmean(own) for name, own in scores.items() if own}
    if not means:
        raise BadInput(f"run {run.id} has no trained network yet; see `hsx show {run.id}`")
    return max(means, key=means.__getitem__)


def _tested(trials: list[Trial]) -> list[Trial]:
    """The finished ones, without the short trainings that a finalist had as a candidate."""
    return [trial for trial in trials if trial.outcome and trial.outcome.accuracy is not None]
