"""A run's training curves as one long table, with a row for each point."""

from collections.abc import Mapping

from engine.base.errors import BadInput, suggest
from engine.experiments.study.tuning import tuned_values
from engine.records.folds import fold_at, fold_lengths
from engine.records.run import Run, Trial
from engine.results.tables import Column, Row, Table
from engine.results.tuning import values_text


def curve_table(run: Run, wanted: str | None, labels: Mapping[str, str], *, fine: bool) -> Table:
    """A point is an epoch, or with `fine` a stretch of a few steps, which has only a loss."""
    names = dict.fromkeys(trial.variant for trial in run.trials.values())
    if wanted is not None and wanted not in names:
        raise BadInput(f"run {run.id} has no trial of '{wanted}'; {suggest(wanted, names)}")
    rows: list[Row] = []
    for trial in run.trials.values():
        if wanted in (None, trial.variant):
            first = {"variant": trial.variant, "seed": trial.seed, "role": trial.role}
            label = labels.get(trial.variant, trial.variant)
            last = {"label": label, "trial": trial.id, "status": trial.status}
            tuned = _tuned(run, trial)
            for point in _points(run, trial, fine):
                fold = fold_at(trial, point["epoch"])
                rows.append(first | point | last | {"tuned": tuned[fold], "fold": fold + 1})
    if not rows:
        raise BadInput(f"run {run.id} has no curves yet; see `hsx show {run.id}`")
    return Table([Column(key, key) for key in rows[0]], rows)


def _points(run: Run, trial: Trial, fine: bool) -> list[Row]:
    if fine:
        pairs = zip(trial.loss_at, trial.losses, strict=False)
        return [{"epoch": at, "train_loss": loss} for at, loss in pairs]
    return [
        {
            "epoch": epoch.number,
            "train_loss": epoch.train_loss,
            "val_loss": epoch.val_loss,
            f"val_{run.metric.name}": epoch.val_score,
        }
        for epoch in trial.epochs
    ]


def _tuned(run: Run, trial: Trial) -> list[str]:
    """For each fold, the values that tell a variant's probes apart."""
    variant = run.variants.get(trial.variant)
    if not (variant and trial.config):
        return [""] * len(fold_lengths(trial))
    return [values_text(tuned_values(variant, recipe)) for recipe in trial.config.recipes]
