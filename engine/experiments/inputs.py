"""Gathering a run's data and starting weights, and making sure that they have not changed."""

from dataclasses import dataclass
from pathlib import Path

from engine.base.cache import Progress, content_digest
from engine.base.errors import BadInput
from engine.data.sources import prepare
from engine.experiments.plan import code_files, model_names
from engine.models.pretrained import find_weights, normalisation_of
from engine.records.events import DataPrepared
from engine.records.run import Run
from engine.spec.paths import relocated
from engine.training.jobs import RunInputs


@dataclass(frozen=True)
class Gathered:
    inputs: RunInputs
    event: DataPrepared


def gather(run: Run, folder: Path, progress: Progress) -> Gathered:
    """`folder` is the run's own, which holds its copies of the user's files."""
    spec, copies = run.spec, run.copies_in(folder)
    if spec.model.weights == "pretrained":
        progress("fetching pretrained weights", 0, 1)
    start = relocated(spec.model.weights, copies)
    names = model_names(spec)
    weights = {name: file for name in names if (file := find_weights(start, name))}
    has_trained = any(trial.losses or trial.outcome for trial in run.trials.values())
    prepared = prepare(spec, progress, run.data if has_trained else None)
    data = prepared.info
    if has_trained and run.data:
        data = data.model_copy(update={"mean": run.data.mean, "std": run.data.std})
    elif names and (first := normalisation_of(start, names[0])):
        data = data.model_copy(update={"mean": first[0], "std": first[1]})

    files = [*weights.values(), *(copies.get(str(file), file) for file in code_files(spec))]
    try:
        digests = {str(path): content_digest([path]) for path in files}
    except OSError as error:
        raise BadInput(f"cannot read {error.filename}: {error.strerror}") from None
    event = DataPrepared(data=data, videos=prepared.videos, file_digests=list(digests.values()))
    if has_trained:
        _refuse_changes(run, event, list(digests))
    return Gathered(RunInputs(data, prepared.entry, weights, copies), event)


def _refuse_changes(run: Run, now: DataPrepared, files: list[str]) -> None:
    assert run.data
    changed = [
        file
        for file, before, after in zip(files, run.file_digests, now.file_digests, strict=False)
        if before != after
    ]
    if (run.data.fingerprint, run.data.classes) != (now.data.fingerprint, now.data.classes):
        reading = ", or how hsx reads its labels," * (run.data.is_format_1 and run.data.video)
        changed.insert(0, f"the data in {run.spec.data.source}{reading}")
    if changed:
        raise BadInput(
            f"{changed[0]} has changed since this run began, so new trials could not be compared "
            "with its earlier ones; restore it, or start a new run"
        )
