"""A run's stored predictions as CSV, a row for each image or frame, made piece by piece."""

from collections.abc import Iterator
from itertools import islice

from engine.base.errors import BadInput
from engine.base.text import counted
from engine.records.examples import Examples
from engine.records.predictions import Predictions
from engine.records.run import Run, Trial
from engine.records.segments import UNLABELLED
from engine.results.stored import load_examples, load_predictions, tested_trials
from engine.results.table_exports.table_files import to_csv
from engine.results.tables import Column, Row, Table
from engine.store.folder import RunFolder

CELLS_IN_A_PIECE = 200_000
PROBABILITY = ",%.9g"
"""Nine digits give back the stored float32, and so the same ranks and ties."""


def predictions_csv(
    folder: RunFolder, run: Run, variant: str | None, split: str
) -> tuple[Iterator[bytes], str]:
    """Return the pieces of the file, and a phrase that says what it holds."""
    if split not in ("val", "test"):
        raise BadInput(f"there are predictions for val and test, but not for '{split}'")
    by_variant = tested_trials(run)
    tested = [x for name, own in by_variant.items() if variant in (None, name) for x in own]
    if not tested:
        raise BadInput(f"{variant or 'the run'} has no tested trial yet; see `hsx show {run.id}`")
    trials = [trial for trial in tested if trial.config]
    if not trials:
        raise BadInput(f"run {run.id} has no predictions: hsx 0.1 kept none; a new run has them")
    what = f"the {split} predictions of {counted(len(trials), 'trial')}"
    if left_out := len(tested) - len(trials):
        what += f" (hsx 0.1 kept none of {left_out} more)"
    return _pieces(folder, run, trials, split), what


def _pieces(folder: RunFolder, run: Run, trials: list[Trial], split: str) -> Iterator[bytes]:
    assert run.data
    classes, known = run.data.classes, load_examples(folder)
    keys = ["variant", "seed", "example", "file", "group", "fold"]
    keys += ["frame", "seconds"] * run.spec.is_video
    keys += ["true", "predicted", "true_index", "predicted_index"]
    yield _csv([*keys, *(f"p_{name}" for name in classes)], []).encode()
    figures = PROBABILITY * len(classes) + "\n"
    step = 1 + CELLS_IN_A_PIECE // (len(keys) + len(classes))
    for trial in trials:
        found = load_predictions(folder, trial, split)
        rows = _rows(run, trial, found, known, split)
        for start in range(0, sum(len(truth) for truth, _ in found.pairs), step):
            _, *lines, _ = _csv(keys, list(islice(rows, step))).split("\n")
            # The probabilities are nearly all of the file, and one format a row is far quicker.
            if found.probabilities is None:
                ends = ["," * len(classes) + "\n"] * len(lines)
            else:
                ends = [figures % (*x,) for x in found.probabilities[start : start + step].tolist()]
            yield "".join(line + end for line, end in zip(lines, ends, strict=True)).encode()


def _csv(keys: list[str], rows: list[Row]) -> str:
    return to_csv(Table([Column(key, key) for key in keys], rows))


def _rows(run: Run, trial: Trial, found: Predictions, known: Examples, split: str) -> Iterator[Row]:
    assert run.data
    classes = run.data.classes
    videos = [video for video in run.videos.values() if video.split == split]

    def source(place: int) -> Row:
        example = None if found.examples is None else int(found.examples[place])
        return {
            "variant": trial.variant,
            "seed": trial.seed,
            "example": example,
            "file": known.name(example),
            "group": known.group(example),
            "fold": None if found.folds is None else int(found.folds[place]) + 1,
        }

    def answer(true: int, predicted: int) -> Row:
        truth = {} if true == UNLABELLED else {"true": classes[true], "true_index": true}
        return truth | {"predicted": classes[predicted], "predicted_index": predicted}

    for place, (truth, predicted) in enumerate(found.pairs):
        answers = enumerate(map(answer, truth.tolist(), predicted.tolist()))
        if not found.is_video:
            yield from (source(image) | own for image, own in answers)
            continue
        video, fps = source(place), next(iter(run.videos.values())).fps
        if found.examples is None:  # Older predictions follow the order of the run's videos.
            video["file"] = videos[place].name
        for frame, own in answers:
            yield video | {"frame": frame, "seconds": round(frame / fps, 4)} | own
