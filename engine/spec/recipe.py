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
TEMPORAL_SETTINGS = {
    "time_stretch": 1.6,
    "test_stretch": 1.33,
    "feature_noise": 0.5,
    "feature_dropout": 0.1,
    "smoothing_loss": 0.15,
}
"""The settings that only temporal networks have, with their defaults."""
TEMPORAL_OPTIMISERS = {"adamw": {"lr": 0.003, "weight_decay": 0.5}, "adam": {"lr": 0.003}}
TEMPORAL_RECIPE = {"optimizer": "adamw", "mixup": 0.5, "ema": 0.998}
"""A few videos choose an epoch poorly. With an average of the weights, any late epoch is good."""
WITHOUT_PICTURES = {
    "batch_size": 1,
    "flip": False,
    "crop": 0,
    "cutout": 0,
    "resized_crop": 1.0,
    "colour_jitter": 0.0,
    "trivial_augment": False,
    "cutmix": 0.0,
}
"""A temporal network takes one video a step, and its backbone has seen each frame only once."""


def with_defaults(spec: Spec, *, temporal: bool | None = None) -> Spec:
    """Fill in what follows from the data and the starting weights. The spec's size must be set.

    `temporal` says for which kind of network, if that is not the spec's own.
    """
    if spec.is_temporal(spec.model.name) if temporal is None else temporal:
        train = _filled(spec.train, test_stretch=1.0 if spec.phases.online else None)
        train = _filled(train, **TEMPORAL_RECIPE, **TEMPORAL_SETTINGS)
        train = _filled(train, **TEMPORAL_OPTIMISERS.get(optimizer_of(train), {}))
        return spec.model_copy(update={"train": train.model_copy(update=WITHOUT_PICTURES)})
    assert spec.data.size
    shift = min(sides_of(spec.data.size)) // 8
    is_mirrored = spec.data.source in MIRRORED_SOURCES
    train = _filled(spec.train, optimizer="sgd", mixup=0.0, ema=0.0, flip=is_mirrored, crop=shift)
    train = train.model_copy(update=dict.fromkeys(TEMPORAL_SETTINGS))
    if spec.model.weights != "none":
        train = for_fine_tuning(train)
    return spec.model_copy(update={"train": train})


def without_effect(train: Train, *, temporal: bool) -> list[str]:
    """The dotted keys that a recipe sets, but which this kind of network cannot follow."""
    fixed = WITHOUT_PICTURES if temporal else dict.fromkeys(TEMPORAL_SETTINGS)
    return [f"train.{key}" for key, x in fixed.items() if getattr(train, key) not in (None, x)]


def optimizer_of(train: Train) -> str:
    return train.optimizer or "sgd"


def for_fine_tuning(train: Train) -> Train:
    return _filled(train, lr=FINE_TUNING_RATES[optimizer_of(train)])


def with_optimiser(train: Train, *, video: bool, genome: Any = None) -> Train:
    """The spec's own values come first, then a genome's, then the defaults."""
    if isinstance(genome, dict):
        train = _filled(train, lr=genome.get("learning_rate"), batch_size=genome.get("batch_size"))
    return _filled(
        train,
        lr=LEARNING_RATES[optimizer_of(train)],
        weight_decay=WEIGHT_DECAYS[optimizer_of(train)],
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
