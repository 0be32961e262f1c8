"""A variant's learning curve, as the mean over its seeds."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from engine.store.records import Trial


def mean_curve(
    trials: Sequence[Trial], measure: Literal["loss", "val_accuracy"]
) -> tuple[np.ndarray, np.ndarray]:
    """Epochs and values. Seeds share their places, so each mean is over those that got that far."""
    if measure == "loss":
        places = [at for trial in trials for at in trial.loss_at]
        values = [loss for trial in trials for loss in trial.losses]
    else:
        places = [epoch.number for trial in trials for epoch in trial.epochs]
        values = [epoch.val_accuracy for trial in trials for epoch in trial.epochs]
    distinct, owners = np.unique(np.array(places, dtype=float), return_inverse=True)
    return distinct, np.bincount(owners, np.array(values, dtype=float)) / np.bincount(owners)
