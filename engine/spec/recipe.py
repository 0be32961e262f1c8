"""The training settings that hsx chooses when a spec leaves them open. Free of torch."""

import math
from typing import Any

from engine.spec import Spec, Train
from engine.spec.sizes import sides_of

LEARNING_RATES = {"sgd": 0.05, "adamw": 0.001, "adam": 0.001}
FINE_TUNING_RATES = {"sgd": 0.01, "adamw": 0.001, "adam": 0.001}
"""The rates for networks that start from weights, as `benchmarks/fine_tuning.py` chose them.
Adam has AdamW's."""
WEIGHT_DECAYS = {"sgd": 0.0005, "adamw": 0.05, "adam": 0.0}
MIRRORED_SOURCES = ("cifar10", "cifar100")
"""The sets in which a mirrored image is known to keep its class."""


def with_defaults(spec: Spec) -> Spec:
    """Fill in what follows from the data and the starting weights. The spec's size must be set."""
    assert spec.data.size
    shift = min(sides_of(spec.data.size)) // 8
    train = _filled(spec.train, flip=spec.data.source in MIRRORED_SOURCES, crop=shift)
    if spec.model.weights != "none":
        train = for_fine_tuning(train)
    return spec.model_copy(update={"train": train})


def for_fine_tuning(train: Train) -> Train:
    return _filled(train, lr=FINE_TUNING_RATES[train.optimizer])


def with_optimiser(train: Train, *, video: bool, genome: Any = None) -> Train:
    """The spec's own values come first, then a genome's, then the defaults."""
    if isinstance(genome, dict):
        train = _filled(train, lr=genome.get("learning_rate"), batch_size=genome.get("batch_size"))
    return _filled(
        train,
        lr=LEARNING_RATES[train.optimizer],
        weight_decay=WEIGHT_DECAYS[train.optimizer],
        batch_size=8 if video else 128,
    )


def learning_rate(train: Train, step: int, steps: int) -> float:
    """The rate for `step`, counted from 0. It is taken mid-step, so no step has a rate of zero."""
    assert train.lr is not None
    done = (step + 0.5) / steps
    if done < train.warmup:
        return train.lr * done / train.warmup
    decayed = (done - train.warmup) / (1 - train.warmup)
    factors = {
        "onecycle": 1 - decayed,
        "cosine": (1 + math.cos(math.pi * decayed)) / 2,
        "step": 0.1 ** ((done >= 0.5) + (done >= 0.75)),
        "constant": 1.0,
    }
    return train.lr * factors[train.schedule]


def _filled(train: Train, **defaults: object) -> Train:
    open_ones = {name: value for name, value in defaults.items() if getattr(train, name) is None}
    return train.model_copy(update=open_ones)
