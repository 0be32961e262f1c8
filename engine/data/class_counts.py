"""How often each class occurs in each split, and what follows for one who only guesses."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from engine.data.splits import SplitName
from engine.records.data import Guess
from engine.records.metrics import score
from engine.records.predictions import Predictions
from engine.records.segments import UNLABELLED, Labels


def describe_classes(
    labels: Mapping[SplitName, Sequence[Labels]],
    classes: int,
    *,
    video: bool,
    background: int | None = None,
) -> dict[str, Any]:
    """The fields of a `DataInfo` that follow from each split's labels, by video or all in one."""
    joined = {split: np.concatenate(own) for split, own in labels.items()}
    counts = {k: np.bincount(x[x != UNLABELLED], minlength=classes) for k, x in joined.items()}
    commonest = int(counts["train"].argmax())
    # The guesser knows the classes' shares, with one example more of each so that none is zero.
    shares = ((counts["train"] + 1) / (counts["train"] + 1).sum()).astype(np.float32)
    guesses = Predictions(
        [(truth, np.full(len(truth), commonest)) for truth in labels["test"]],
        video,
        background,
        np.broadcast_to(shares, (len(joined["test"]), classes)),
    )
    return {
        "counts": {split: int(each.sum()) for split, each in counts.items()},
        "class_counts": {split: each.tolist() for split, each in counts.items()},
        "guess": Guess(label=commonest, test=score(guesses)),
    }
