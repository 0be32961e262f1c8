"""Which of a run's trained networks is meant. Test scores play no part. Free of torch."""

import json
from dataclasses import dataclass
from pathlib import Path

from engine.base.errors import BadInput, suggest
from engine.records.data import DataInfo
from engine.records.run import Network, Run, Trial, best_trial
from engine.records.selection import best_variant
from engine.spec import Spec
from engine.store.folder import RunFolder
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
    copies: dict[str, Path]
    """Where the run keeps the user's files."""
    code_digests: dict[Path, str]
    """What the user's code held, for a run that has no copy of it."""

    @property
    def weights(self) -> Path:
        return self.folder / WEIGHTS

    def describe(self) -> str:
        score = self.trial.outcome and self.trial.outcome.val_accuracy
        return f"{self.trial.variant}, seed {self.trial.seed} ({score:.2f}% on validation)"

    def metadata(self) -> dict[str, str]:
        """What someone needs beside the weights. File formats want text, so each is JSON."""
        facts = {
            "run": self.run,
            "variant": self.trial.variant,
            "seed": self.trial.seed,
            "model": Path(self.network.model).name,
            "genome": self.network.genome,
            "swaps": {site: Path(name).name for site, name in self.network.swaps.items()},
            **self.data.model_dump(include={"classes", "shape", "mean", "std", "pixel_range"}),
            "test_accuracy": self.trial.outcome and self.trial.outcome.accuracy,
        }
        return {key: json.dumps(value) for key, value in facts.items()}


def choose(
    folder: RunFolder, run: Run, variant: str | None = None, seed: int | None = None
) -> Choice:
    """By default the variant that is best on validation, and then its best seed."""
    name = choose_variant(run, variant)
    finished = [trial for trial in run.trials_by_variant()[name] if trial.outcome]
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
    return Choice(
        run=run.id,
        spec=run.spec,
        data=network.view_of(run.data),
        network=network,
        trial=trial,
        folder=folder.trial(trial.id),
        fps=fps,
        copies=run.copies_in(folder.path),
        code_digests=_digests_of_uncopied_code(run),
    )


def _digests_of_uncopied_code(run: Run) -> dict[Path, str]:
    from engine.experiments.plan import code_files

    # The record lists the digests of weights first, and those of code last.
    pairs = zip(reversed(code_files(run.spec)), reversed(run.file_digests), strict=False)
    return {file: digest for file, digest in pairs if str(file) not in run.copies}


def choose_variant(run: Run, wanted: str | None) -> str:
    """A variant's name. A search's variants are its finalists, which `wanted` may name by id."""
    if wanted in run.variants:
        return wanted
    if wanted is not None and run.spec.kind == "study":
        raise BadInput(f"run {run.id} has no variant '{wanted}'; {suggest(wanted, run.variants)}")
    if wanted is not None:
        from engine.experiments.search.candidates import find_candidate
        from engine.experiments.search.generations import FINAL

        candidate = find_candidate(run, wanted).id
        if candidate + FINAL not in run.variants:
            raise BadInput(
                f"candidate {candidate} is no finalist, so it has no weights; export it to a "
                ".toml file, and run that to train it"
            )
        return candidate + FINAL
    if (best := best_variant(run)) is None:
        raise BadInput(f"run {run.id} has no trained network yet; see `hsx show {run.id}`")
    return best
