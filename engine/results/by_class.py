"""A trial's test results class by class, and the classes that it confuses."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from engine.base.errors import BadInput
from engine.phases.per_phase import or_none
from engine.records.class_counts import ClassCounts
from engine.records.data import DataInfo
from engine.records.run import Trial
from engine.results.stored import load_predictions
from engine.results.tables import Row
from engine.store.folder import RunFolder

BySeed = dict[int, ClassCounts]


def confusion_of(folder: RunFolder, data: DataInfo, trial: Trial) -> NDArray[np.int64]:
    if trial.phases and trial.phases.confusion:
        return np.array(trial.phases.confusion)
    return load_predictions(folder, trial, probabilities=False).confusion(len(data.classes))


def counts_by_seed(
    data: DataInfo, trials: Iterable[Trial], folder: RunFolder | None = None
) -> BySeed:
    """The counts that the record holds. With `folder`, older trials' come from their files."""
    found = {}
    for trial in trials:
        outcome, true = trial.outcome, data.class_counts.get("test")
        if trial.phases and trial.phases.confusion:
            found[trial.seed] = ClassCounts.of(trial.phases.confusion)
        elif outcome and outcome.right and true:
            found[trial.seed] = ClassCounts(
                *map(np.array, (outcome.right, true, outcome.predicted))
            )
        elif folder:
            with suppress(BadInput):
                found[trial.seed] = ClassCounts.of(confusion_of(folder, data, trial))
    return found


def class_rows(classes: Sequence[str], seeds: Sequence[ClassCounts]) -> list[Row]:
    """Each class's scores on the predictions of these seeds together."""
    counts = sum(seeds[1:], seeds[0])
    scores = map(or_none, (counts.precision, counts.recall, counts.f1))
    keys = ("true", "class", "count", "precision", "recall", "f1")
    values = zip(range(len(classes)), classes, seeds[0].true.tolist(), *scores, strict=True)
    return [dict(zip(keys, each, strict=True)) for each in values]


def confusion_rows(classes: Sequence[str], confusion: NDArray[np.int64]) -> list[Row]:
    """The cells off the diagonal that are not empty, the fullest first."""
    totals = confusion.sum(axis=1).tolist()
    cells = np.argwhere(confusion).tolist()
    rows: list[Row] = [
        {
            "true": true,
            "predicted": predicted,
            "class": classes[true],
            "taken_for": classes[predicted],
            "count": count,
            "share": 100 * count / totals[true],
        }
        for (true, predicted), count in zip(cells, confusion[confusion > 0].tolist(), strict=True)
        if true != predicted
    ]
    return sorted(rows, key=lambda row: (-row["count"], -row["share"]))
