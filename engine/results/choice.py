"""Which of a run's trained networks is meant. Test scores play no part. Free of torch."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from engine.base.errors import BadInput, suggest
from engine.base.text import listed
from engine.models.metadata import stated
from engine.phases.decoders import Decoder
from engine.phases.probabilities import read_probabilities
from engine.phases.sweep import decode_split
from engine.records.data import DataInfo
from engine.records.metrics import ACCURACY, METRICS
from engine.records.network import Network
from engine.records.predictions import Predictions, read_predictions
from engine.records.run import Run, Trial
from engine.records.score_text import score_text
from engine.records.selection import best_trial, best_variant, mean_scores
from engine.spec import Spec
from engine.spec.paths import short_name
from engine.spec.runtimes import INT8
from engine.store.folder import RunFolder
from engine.store.reading import load_run
from engine.store.weights import is_damaged
from engine.training.jobs import PREDICTIONS, PROBABILITIES, WEIGHTS


@dataclass(frozen=True)
class Choice:
    run: str
    spec: Spec
    data: DataInfo
    network: Network
    trial: Trial
    folder: Path
    """The trial's own folder."""
    fps: float | None
    """The predicted frames a second, or None for images."""
    copies: dict[str, Path]
    """Where the run keeps the user's files."""
    code_digests: dict[Path, str]
    """What the user's code held, for a run that has no copy of it."""
    began: float

    @property
    def weights(self) -> Path:
        return self.folder / WEIGHTS

    @property
    def fold(self) -> int | None:
        """The fold that trained this network, counted from 1, or None if there is one split."""
        outcome = self.trial.outcome
        return outcome.kept_fold + 1 if outcome and outcome.folds else None

    def describe(self) -> str:
        outcome, metric = self.trial.outcome, METRICS[self.spec.metric]
        assert outcome
        name, scores = f"{self.trial.variant}, seed {self.trial.seed}", outcome.val
        if self.fold:
            name += f", fold {self.fold} of {len(outcome.folds)}"
            scores = outcome.folds[outcome.kept_fold].val
        label = f"{metric.label} " * (metric is not ACCURACY)
        label += "int8 " * (self.spec.runtime == INT8)
        data = "that fold's validation data" if self.fold else "validation"
        return f"{name} ({label}{score_text(metric, scores.get(metric.name))} on {data})"

    def metadata(self, *, int8: bool = False) -> dict[str, str]:
        """What someone needs beside the weights. File formats want text, so each is JSON."""
        split = "float_test" if self.spec.runtime == INT8 and not int8 else "test"
        test = mean_scores([self.trial], split)
        folds = self.trial.outcome.folds if self.trial.outcome else []
        facts = {
            "run": self.run,
            "variant": self.trial.variant,
            "seed": self.trial.seed,
            "model": Path(self.network.model).name,
            "genome": self.network.genome,
            "tcn": self.network.tcn and self.network.tcn.model_dump(),
            "backbone": self.network.backbone and self.network.backbone.name,
            "causal": self.network.causal,
            "swaps": {site: short_name(name) for site, name in self.network.swaps.items()},
            **self.data.model_dump(include={"classes", "shape", "mean", "std", "pixel_range"}),
            "fit": self.spec.data.fit,
            "resampling": "area" if self.spec.is_video else "bicubic",
            "channels": self.data.shape[0],
            "fold": self.fold,
            "folds": self.data.folds,
            "metric": self.spec.metric,
            "test_score": test.get(self.spec.metric),
            "fold_test_score": getattr(folds[self.fold - 1], split).get(self.spec.metric)
            if self.fold
            else None,
            "test_accuracy": test["accuracy"],
            "int8": int8,
        }
        return {key: json.dumps(value) for key, value in facts.items()}


def choose(
    folder: RunFolder,
    run: Run,
    variant: str | None = None,
    seed: int | None = None,
    file: str = WEIGHTS,
) -> Choice:
    """By default the variant that is best on validation, and its best seed that has `file`."""
    name = choose_variant(run, variant)
    finished = [trial for trial in run.trials_by_variant()[name] if trial.outcome]
    kept = [trial for trial in finished if (folder.trial(trial.id) / file).is_file()]
    asked_for = next((each for each in kept if each.seed == seed), None)
    trial = best_trial(run, kept) if seed is None else asked_for
    if trial is None or run.data is None:
        if not finished:
            raise BadInput(f"{name} has no finished trial; see `hsx show {run.id}`")
        if seed not in (None, *(each.seed for each in finished)):
            raise BadInput(f"{name} has no finished trial with seed {seed}")
        if file != WEIGHTS:
            cause = "only video has decoders" if file == PROBABILITIES else "hsx 0.1 kept none"
            raise BadInput(f"run {run.id} holds no {file} for that trial of {name}; {cause}")
        seeds = ", ".join(str(each.seed) for each in kept)
        raise BadInput(
            f"run {run.id} holds {f'the weights of seed {seeds} only' if kept else 'no weights'} "
            f'for {name}; a run with keep = "all" keeps every seed\'s, under its trials/ folder'
        )
    if file == WEIGHTS and is_damaged(path := folder.trial(trial.id) / file):
        raise BadInput(f"{path} is damaged; `hsx resume {run.id}` trains its trial again")
    fps = next((video.fps for video in run.videos.values()), None)
    network = run.variants[name].network
    mean, std = network.normalisation or (run.data.mean, run.data.std)
    seen: dict[str, Any] = {"mean": mean, "std": std}
    if trial.config:
        seen = trial.config.input.model_dump(include={"mean", "std", "shape", "pixel_range"})
    if network.features and file == WEIGHTS:
        seen |= {name: stated(folder.trial(trial.id) / file, name) for name in ("mean", "std")}
    return Choice(
        run=run.id,
        spec=run.spec_of(run.variants[name]),
        data=run.data.model_copy(update=seen),
        network=network,
        trial=trial,
        folder=folder.trial(trial.id),
        fps=fps,
        copies=run.copies_in(folder.path),
        code_digests=_digests_of_uncopied_code(run),
        began=run.created,
    )


def weights_notes(spec: Spec, networks: list[Network]) -> list[str]:
    """A sentence if hsx exported the starting weights from a network with other swaps."""
    if (weights := Path(spec.model.weights)).suffix != ".safetensors":
        return []
    own = {site: short_name(name) for site, name in networks[0].swaps.items()}
    if not isinstance(swaps := stated(weights, "swaps"), dict) or swaps == own:
        return []
    had = listed([f"{name} at {site}" for site, name in swaps.items()] or ["no swaps"])
    return [
        f"{weights.name} was trained with {had}, unlike the baseline; "
        "model.activations sets the baseline's."
    ]


def choose_predictions(
    folder: RunFolder, variant: str | None, seed: int | None, split: str, decoder: str | None
) -> Predictions:
    if split not in ("val", "test"):
        raise BadInput(f"there are predictions for val and test, but not for '{split}'")
    file = PROBABILITIES if decoder else PREDICTIONS
    path = choose(folder, load_run(folder), variant, seed, file).folder / file
    if decoder:
        return decode_split(read_probabilities(path), split, Decoder.named(str(decoder)))
    return read_predictions(path, split)


def _digests_of_uncopied_code(run: Run) -> dict[Path, str]:
    # The record lists the digests of weights first, and those of code last.
    pairs = zip(reversed(run.spec.code_files), reversed(run.file_digests), strict=False)
    return {file: digest for file, digest in pairs if str(file) not in run.copies}


def choose_variant(run: Run, wanted: str | None) -> str:
    """A variant's name. A search's variants are its rivals, and finalists named by id too."""
    if wanted in run.variants:
        return wanted
    if wanted is not None and run.spec.kind == "study":
        raise BadInput(f"run {run.id} has no variant '{wanted}'; {suggest(wanted, run.variants)}")
    if wanted is not None:
        from engine.experiments.search.candidates import find_candidate

        candidate = find_candidate(run, wanted)
        if not (trials := run.final_trials(candidate)):
            raise BadInput(
                f"candidate {candidate.id} is no finalist, so it has no weights; export it to a "
                ".toml file, and run that to train it"
            )
        return trials[0].variant
    if (best := best_variant(run)) is None:
        raise BadInput(f"run {run.id} has no trained network yet; see `hsx show {run.id}`")
    return best
