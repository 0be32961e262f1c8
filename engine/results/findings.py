"""All that is shown of one trial's mistakes, read in one go so that a thread can do it."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from engine.base.errors import BadInput
from engine.records.data import DataInfo
from engine.records.run import Trial
from engine.results.answers import UNTRACEABLE, Answers
from engine.results.by_class import class_rows, confusion_rows, counts_by_seed
from engine.results.class_changes import Changes, class_changes
from engine.results.stored import load_examples, load_predictions
from engine.results.tables import Row
from engine.store.folder import RunFolder


@dataclass(eq=False)
class Findings:
    trial: Trial
    scores: list[Row] = field(default_factory=list)
    changes: Changes | None = None
    confusion: NDArray[np.int64] | None = None
    confusions: list[Row] = field(default_factory=list)
    answers: Answers | None = None
    trouble: str = ""
    """Why a part is missing."""


def read_findings(
    folder: RunFolder, data: DataInfo, trial: Trial, seeds: list[Trial], reference: list[Trial]
) -> Findings:
    """`seeds` are all tested trials of the trial's variant. Video has only scores and changes."""
    own, other = (counts_by_seed(data, trials, folder) for trials in (seeds, reference))
    found = Findings(trial, changes=class_changes(data.classes, own, other))
    if trial.seed in own:
        found.scores = class_rows(data.classes, [own[trial.seed]])
    if data.video:
        return found
    try:
        predictions = load_predictions(folder, trial)
        found.confusion = predictions.confusion(len(data.classes))
        found.confusions = confusion_rows(data.classes, found.confusion)
        found.answers = Answers.of(predictions, data.classes, load_examples(folder))
        found.trouble = "" if found.answers else UNTRACEABLE
    except BadInput as error:
        found.trouble = f"{str(error)[0].upper()}{str(error)[1:]}."
    return found
