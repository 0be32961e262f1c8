"""Gathering a run's data and starting weights, and making sure that they have not changed."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from engine.base.cache import OnProgress, content_digest
from engine.base.errors import BadInput
from engine.data.sources import prepare
from engine.experiments.copies import CODE
from engine.models.code_files import MANIFEST, CodeCopy
from engine.models.pretrained import find_weights, normalisation_of
from engine.records.config import Input, Setup, TrialConfig
from engine.records.data import DataInfo
from engine.records.events import DataPrepared
from engine.records.metrics import ACCURACY
from engine.records.run import Run
from engine.spec import Spec
from engine.spec.paths import relocated, short_name
from engine.training.jobs import InputFiles


@dataclass(frozen=True)
class RunInputs:
    """The prepared data and the files that all trials of a run share."""

    data: DataInfo
    files: InputFiles
    digests: dict[str, str] = field(default_factory=dict)
    """The digests of each model's starting weights, by its name, and of the user's `code`."""
    enlarged: "RunInputs | None" = None
    """The same at the size of a search's twins, if it scales them by resolution."""

    def config(self, spec: Spec, setup: Setup, **changes: Any) -> TrialConfig:
        """Complete `setup` to the config of the run's first seed, with `changes` to its fields."""
        network, data = setup.network, self.data
        mean, std = network.normalisation or (data.mean, data.std)
        uses_code = any(".py:" in name for name in (network.model, *network.swaps.values()))
        digests = {
            "weights": self.digests.get(network.model),
            "code": uses_code and self.digests.get("code"),
        }
        return TrialConfig(
            network=network,
            train=setup.train,
            role="seed",
            seed=spec.seed,
            input=Input(
                fingerprint=data.fingerprint,
                split=spec.data.model_copy(update={"source": short_name(spec.data.source)}),
                classes=len(data.classes),
                shape=data.shape,
                mean=mean,
                std=std,
                pixel_range=data.pixel_range,
            ),
            digests={name: digest for name, digest in digests.items() if digest},
            phases=spec.phases if spec.is_video else None,
            strict_viterbi=spec.is_video and data.is_format_1,
            metric=ACCURACY.name,
            threads=spec.threads,
        ).model_copy(update=changes)


def gather(run: Run, folder: Path, progress: OnProgress) -> tuple[RunInputs, DataPrepared]:
    """`folder` is the run's own, which holds its copies of the user's files."""
    spec, copies = run.spec, run.copies_in(folder)
    if spec.model.weights == "pretrained":
        progress("fetching pretrained weights", 0, 1)
    start = relocated(spec.model.weights, copies)
    names = spec.model_names
    weights = {name: file for name in names if (file := find_weights(start, name))}
    has_trained = any(trial.losses or trial.outcome for trial in run.trials.values())
    prepared = prepare(spec, progress, run.data if has_trained else None)
    data = prepared.info
    if has_trained and run.data:
        data = data.model_copy(update={"mean": run.data.mean, "std": run.data.std})
    elif names and (first := normalisation_of(start, names[0])):
        data = data.model_copy(update={"mean": first[0], "std": first[1]})

    files = [*weights.values(), *(copies.get(str(file), file) for file in spec.code_files)]
    try:
        digests = {str(path): content_digest([path]) for path in files}
    except OSError as error:
        raise BadInput(f"cannot read {error.filename}: {error.strerror}") from None
    event = DataPrepared(data=data, videos=prepared.videos, file_digests=list(digests.values()))
    if has_trained:
        _refuse_changes(run, event, list(digests))
    own = {name: digests[str(file)] for name, file in weights.items()}
    if code := CodeCopy.around(folder / CODE):
        own["code"] = content_digest(file for file in code.files() if file.name != MANIFEST)
    inputs = RunInputs(data, InputFiles(prepared.entry, weights, copies), own)
    if spec.kind == "search" and spec.search.scaling == "resolution":
        size = spec.data.model_copy(update={"size": spec.search.scaled_side(data.shape[-1])})
        larger = prepare(spec.model_copy(update={"data": size}), progress, data)
        info = data.model_copy(update={"shape": larger.info.shape})
        inputs = replace(
            inputs, enlarged=RunInputs(info, InputFiles(larger.entry, weights, copies), own)
        )
    return inputs, event


def _refuse_changes(run: Run, now: DataPrepared, files: list[str]) -> None:
    assert run.data
    changed = [
        file
        for file, before, after in zip(files, run.file_digests, now.file_digests, strict=False)
        if before != after
    ]
    if (run.data.fingerprint, run.data.classes) != (now.data.fingerprint, now.data.classes):
        reading = ", or how hsx reads its labels," * (run.data.is_format_1 and run.spec.is_video)
        changed.insert(0, f"the data in {run.spec.data.source}{reading}")
    if changed:
        raise BadInput(
            f"{changed[0]} has changed since this run began, so new trials could not be compared "
            "with its earlier ones; restore it, or start a new run"
        )
