"""The `[train]` section."""

from typing import Literal

from engine.spec.base import Section, Several, setting

ALL_BUT_CLASSIFIER = "all_but_classifier"


class Train(Section):
    """The recipe. Variants share it, but for what they vary, tune or take from a genome."""

    epochs: int = setting(
        10,
        "Passes over the training set. With 0, a study scores the starting weights.",
        basic=True,
        ge=0,
        le=100_000,
    )
    batch_size: int | None = setting(
        None,
        "Examples a step. Auto: a genome's own, else 128 images, 8 clips or one whole video.",
        ge=1,
    )
    optimizer: Literal["sgd", "adamw", "adam"] | None = setting(
        None,
        "SGD with Nesterov momentum, AdamW, or Adam, which adds its decay to the gradient. Auto: "
        "AdamW for a temporal network, else SGD.",
    )
    lr: float | None = setting(
        None,
        "Peak learning rate. Auto: 0.01 for SGD from weights; from scratch a genome's own, else "
        "0.05. For AdamW and Adam, 0.001, and 0.003 in a temporal network.",
        gt=0,
    )
    momentum: float = setting(
        0.9, "SGD's momentum, or the first beta of AdamW and Adam.", ge=0, lt=1
    )
    weight_decay: float | None = setting(
        None,
        "Applied to all parameters but those of activations. Auto: 0.0005 for SGD, 0.05 for "
        "AdamW (0.5 in a temporal network) and 0 for Adam.",
        ge=0,
    )
    decay_activations: bool = setting(False, "Apply weight decay to activations' parameters too.")
    schedule: Literal["onecycle", "cosine", "step", "constant"] = setting(
        "onecycle",
        "After a linear warm-up, the rate falls to zero in a line (onecycle) or a cosine, "
        "falls tenfold at one half and at three quarters (step), or stays.",
    )
    warmup: float = setting(0.2, "Share of all steps in which the rate rises.", ge=0, lt=1)
    clip_gradients: float = setting(
        0.0, "Scale the gradients down to this norm when it is larger, such as 1. 0 is off.", ge=0
    )
    ema: float | None = setting(
        None,
        "Validate, test and export a moving average of the weights, with this decay a step, such "
        "as 0.999. Auto: 0.998 for a temporal network, else 0, which is off.",
        ge=0,
        lt=1,
    )
    freeze: Several[str] = setting(
        [],
        "Parts that do not train: groups, stage1 and so on, or globs on module names. "
        f"{ALL_BUT_CLASSIFIER} trains only the last layer.",
        choices=("initial", "first", "middle", "last", ALL_BUT_CLASSIFIER),
    )
    class_weights: Literal["none", "balanced", "sqrt"] = setting(
        "none",
        "Weigh each example's loss by one over its class's count in the training data (balanced), "
        "or by the square root of that.",
    )
    label_smoothing: float = setting(0.0, "Probability spread over all classes.", ge=0, lt=1)
    flip: bool | None = setting(
        None, "Mirror half of the examples. Auto: on for cifar10 and cifar100, else off."
    )
    crop: int | None = setting(
        None,
        "Shift each example by up to this many pixels. Auto: an eighth of its shorter side.",
        ge=0,
    )
    cutout: int = setting(0, "Side of a square blanked in each example, in pixels.", ge=0)
    resized_crop: float = setting(
        1.0,
        "Enlarge a random part of each example that has at least this share of its area, such as "
        "0.35. 1 is off.",
        gt=0,
        le=1,
    )
    colour_jitter: float = setting(
        0.0,
        "Change brightness, contrast and saturation by up to this share, such as 0.4, and turn the "
        "hue by up to a quarter of it. 0 is off.",
        ge=0,
        le=1,
    )
    trivial_augment: bool = setting(
        False, "Give each example one of TrivialAugmentWide's 14 operations, at a random strength."
    )
    mixup: float | None = setting(
        None,
        "Blend pairs of examples and their labels, with this alpha, such as 0.2. Auto: 0.5 for a "
        "temporal network, else 0, which is off.",
        ge=0,
    )
    cutmix: float = setting(
        0.0,
        "Paste a box of another example into each, with this alpha, such as 1. With mixup, each "
        "batch gets one of the two. 0 is off.",
        ge=0,
    )
    time_stretch: float | None = setting(
        None,
        "Temporal networks: play each video up to this many times quicker or slower. Auto: 1.6.",
        ge=1,
        le=8,
    )
    test_stretch: float | None = setting(
        None,
        "Temporal networks: label a video by the mean of three passes, as it is and this many "
        "times quicker and slower. 1 is one pass. Auto: 1.33, or 1 with phases.online.",
        ge=1,
        le=8,
    )
    feature_noise: float | None = setting(
        None,
        "Temporal networks: shift each feature of a whole video by noise of this many deviations. "
        "Auto: 0.5.",
        ge=0,
    )
    feature_dropout: float | None = setting(
        None, "Temporal networks: blank this share of each video's features. Auto: 0.1.", ge=0, lt=1
    )
    smoothing_loss: float | None = setting(
        None,
        "Temporal networks: the weight of a loss on changes between frames. Auto: 0.15.",
        ge=0,
    )
    precision: Literal["auto", "bf16", "fp16", "fp32"] = setting(
        "auto",
        "Auto: mixed bf16 where the hardware computes it natively, else mixed fp16 with loss "
        "scaling on a GPU, and fp32 on a CPU.",
    )
    rewrites: bool = setting(True, "Use the exact rewrites and graph capture that save time.")

    def __hash__(self) -> int:
        """Recipes serve as keys, and pydantic's own hash fails on a list."""
        return hash(tuple(tuple(x) if isinstance(x, list) else x for _, x in self))
