"""Removing the files that ended trials no longer need."""

import shutil
from contextlib import suppress

from engine.records.config import TESTED_ROLES
from engine.records.run import Run, Trial
from engine.records.selection import best_trial
from engine.store.folder import RunFolder
from engine.training.jobs import INT8_GRAPH, UNFINISHED, WEIGHTS


def tidy(folder: RunFolder, run: Run, trials: list[Trial]) -> None:
    """Clean up after one variant's or candidate's trials. A failed seed keeps its checkpoint."""
    best = best_trial(run, [x for x in trials if (folder.trial(x.id) / WEIGHTS).exists()])
    for trial in trials:
        place = folder.trial(trial.id)
        if trial.ended and trial.role not in TESTED_ROLES:
            shutil.rmtree(place, ignore_errors=True)
        elif trial.ended and trial.status != "failed":
            unwanted = [place / name for name in UNFINISHED]
            unwanted += [*place.glob(".*.partial"), *place.glob(".tmp*")]
            if run.spec.keep == "best" and trial is not best:
                unwanted += [place / WEIGHTS, place / INT8_GRAPH]
            for path in unwanted:
                path.unlink(missing_ok=True)
            with suppress(OSError):
                place.rmdir()  # if it is empty
