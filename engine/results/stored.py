"""Reading what a run's tested trials predicted, with a plain cause where that is lost."""

import zlib
from zipfile import BadZipFile

from engine.base.errors import BadInput
from engine.records.examples import Examples, read_examples
from engine.records.predictions import Predictions, read_predictions
from engine.records.run import Run, Trial
from engine.records.selection import default_trial
from engine.store.folder import RunFolder
from engine.training.jobs import PREDICTIONS

_DAMAGE = (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile, zlib.error)


def tested_trials(run: Run) -> dict[str, list[Trial]]:
    """The trials that have test scores, in the order of their seeds, for each variant with any."""
    tested = {
        name: sorted((x for x in trials if x.outcome and x.outcome.test), key=lambda x: x.seed)
        for name, trials in run.trials_by_variant().items()
    }
    return {name: trials for name, trials in tested.items() if trials}


def first_to_show(run: Run) -> Trial | None:
    """The trial that `predict` uses, or failing that any that has been tested."""
    return default_trial(run) or next((own[0] for own in tested_trials(run).values()), None)


def load_predictions(
    folder: RunFolder, trial: Trial, split: str = "test", *, probabilities: bool = True
) -> Predictions:
    path = folder.trial(trial.id) / PREDICTIONS
    whose = f"{trial.variant}, seed {trial.seed}"
    try:
        return read_predictions(path, split, probabilities)
    except FileNotFoundError:
        cause = f"{path} is missing" if trial.config else "hsx 0.1 kept none"
        raise BadInput(
            f"there are no predictions of {whose}: {cause}; a new run has them"
        ) from None
    except _DAMAGE:
        raise BadInput(f"the predictions of {whose} are lost: {path} is damaged") from None


def load_examples(folder: RunFolder) -> Examples:
    try:
        return read_examples(folder.examples)
    except _DAMAGE:
        raise BadInput(
            f"{folder.examples} is damaged; delete it to do without the names of files and groups"
        ) from None
