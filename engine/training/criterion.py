"""The training loss: cross-entropy with smoothing, class weights and mixed targets."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from engine.training.loader import MixedTargets, Targets

_POWERS = {"balanced": 1.0, "sqrt": 0.5}


def class_weights(
    kind: str, labels: NDArray[np.integer], classes: int, device: torch.device
) -> Tensor | None:
    """Weights whose mean over the labelled examples is 1. A class without examples gets 0."""
    if kind == "none":
        return None
    counts = np.bincount(labels[labels >= 0], minlength=classes)
    weights = (counts > 0) / counts.clip(min=1) ** _POWERS[kind]
    weights *= counts.sum() / (counts @ weights)
    return torch.tensor(weights, dtype=torch.float32, device=device)


def cross_entropy(
    logits: Tensor, targets: Targets, smoothing: float, weights: Tensor | None
) -> Tensor:
    """The mean over labelled examples of each one's loss, times the weight of its true class.

    Torch's own `weight` differs in two ways. It divides by the batch's weights, which undoes them
    in a small batch. And it weighs the smoothing, which then pulls all examples to rare classes.
    """
    if isinstance(targets, MixedTargets):
        own, other = (cross_entropy(logits, each, smoothing, weights) for each in targets[:2])
        return other.lerp(own, targets.share)
    reduction = "mean" if weights is None else "none"
    loss = functional.cross_entropy(
        logits, targets, ignore_index=-1, reduction=reduction, label_smoothing=smoothing
    )
    return loss if weights is None else (loss * weights[targets]).sum() / (targets >= 0).sum()
