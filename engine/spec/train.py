"""The `[train]` section."""

from typing import Literal

from engine.spec.base import Section, setting


class Train(Section):
    """The recipe. Variants share it, but for what they vary, tune or take from a genome."""

    epochs: int = setting(10, "Passes over the training set.", basic=True, ge=1, le=100_000)
    batch_size: int | None = setting(
        None, "Examples a step. Auto: a genome's own, else 128 images or 8 clips.", ge=2
    )
    optimizer: Literal["sgd", "adamw"] = setting("sgd", "SGD with Nesterov momentum, or AdamW.")
    lr: float | None = setting(
        None,
        "Peak learning rate. Auto: 0.01 for SGD from weights; from scratch a genome's own, else "
        "0.05. For AdamW, 0.001.",
        gt=0,
    )
    momentum: float = setting(0.9, "SGD's momentum, or AdamW's first beta.", ge=0, lt=1)
    weight_decay: float | None = setting(
        None,
        "Applied to all parameters but those of activations. Auto: 0.0005 for SGD and 0.05 for "
        "AdamW.",
        ge=0,
    )
    decay_activations: bool = setting(False, "Apply weight decay to activations' parameters too.")
    schedule: Literal["onecycle", "cosine", "step", "constant"] = setting(
        "onecycle",
        "After a linear warm-up, the rate falls to zero in a line (onecycle) or a cosine, "
        "falls tenfold at one half and at three quarters (step), or stays.",
    )
    warmup: float = setting(0.2, "Share of all steps in which the rate rises.", ge=0, lt=1)
    label_smoothing: float = setting(0.0, "Probability spread over all classes.", ge=0, lt=1)
    flip: bool | None = setting(
        None, "Mirror half of the examples. Auto: on for cifar10 and cifar100, else off."
    )
    crop: int | None = setting(
        None,
        "Shift each example by up to this many pixels, at its size. Auto: an eighth of a side.",
        ge=0,
    )
    cutout: int = setting(0, "Side of a square blanked in each example, in pixels.", ge=0)
    precision: Literal["auto", "bf16", "fp16", "fp32"] = setting(
        "auto",
        "Auto: mixed bf16 where the hardware computes it natively, else mixed fp16 with loss "
        "scaling on a GPU, and fp32 on a CPU.",
    )
    rewrites: bool = setting(True, "Use the exact rewrites and graph capture that save time.")
