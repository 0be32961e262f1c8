"""Gathering a run's data and starting weights, and making sure that they have not changed."""

from dataclasses import dataclass
from pathlib import Path

from engine.data.cache import Progress, content_digest
from engine.data.sources import prepare
from engine.errors import BadInput
from engine.experiments.plan import model_names
from engine.models.pretrained import find_weights
from engine.spec import Spec
from engine.spec.paths import file_of
from engine.store.events import DataPrepared
from engine.store.records import Run
from engine.training.jobs import Inputs


@dataclass(frozen=True)
class Gathered:
    inputs: Inputs
    event: DataPrepared


def gather(run: Run, progress: Progress) -> Gathered:
    spec = run.spec
    if spec.model.weights == "pretrained":
        progress("fetching pretrained weights", 0, 1)
    starts = {name: find_weights(spec.model, name) for name in model_names(spec)}
    weights = {name: start.file for name, start in starts.items() if start.file}
    prepared = prepare(spec, progress)
    data = prepared.info
    first = next(iter(starts.values()), None)
    if first and first.statistics:
        data = data.model_copy(update=dict(zip(("mean", "std"), first.statistics, strict=True)))

    try:
        files = {
            str(path): content_digest([path]) for path in [*weights.values(), *code_files(spec)]
        }
    except OSError as error:
        raise BadInput(f"cannot read {error.filename}: {error.strerror}") from None
    event = DataPrepared(data=data, videos=prepared.videos, file_digests=list(files.values()))
    if any(trial.losses or trial.outcome for trial in run.trials.values()):
        _refuse_changes(run, event, list(files))
    return Gathered(Inputs(data, prepared.entry, weights), event)


def code_files(spec: Spec) -> list[Path]:
    """The user's own Python files that the spec names."""
    names = [*model_names(spec), *spec.swap.to, *spec.model.activations.values()]
    names += spec.search.activations
    return list(dict.fromkeys(file_of(name) for name in names if ".py:" in name))


def _refuse_changes(run: Run, now: DataPrepared, files: list[str]) -> None:
    assert run.data
    changed = [
        file
        for file, before, after in zip(files, run.file_digests, now.file_digests, strict=False)
        if before != after
    ]
    if (run.data.fingerprint, run.data.classes) != (now.data.fingerprint, now.data.classes):
        changed.insert(0, f"the data in {run.spec.data.source}")
    if changed:
        raise BadInput(
            f"{changed[0]} has changed since this run began, so new trials could not be compared "
            "with its earlier ones; restore it, or start a new run"
        )
