"""Accuracy on inputs that are attacked or noisy."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor
from torch.nn import functional

from engine.records.config import Attack

Classify = Callable[[Tensor], Tensor]
"""From pixels in [0, 255] to logits, differentiably."""


def perturb(
    classify: Classify, pixels: Tensor, targets: Tensor, attack: Attack, noise: torch.Generator
) -> Tensor:
    """Float pixels that are still an image; an attack moves none by more than epsilon."""
    clean, epsilon = pixels.float(), attack.epsilon
    if attack.method == "noise":
        draws = torch.randn(clean.shape, generator=noise).to(clean.device)
        return (clean + epsilon * draws).clamp(0, 255)
    lowest, highest = (clean - epsilon).clamp(min=0), (clean + epsilon).clamp(max=255)
    attacked, steps, stride = clean, 1, epsilon
    if attack.method == "pgd":
        steps, stride = attack.steps, 2.5 * epsilon / attack.steps
        start = 2 * torch.rand(clean.shape, generator=noise).to(clean.device) - 1
        attacked = (clean + epsilon * start).clamp(lowest, highest)
    for _ in range(steps):
        attacked = attacked.detach().requires_grad_()
        loss = functional.cross_entropy(
            classify(attacked), targets, ignore_index=-1, reduction="sum"
        )
        [gradient] = torch.autograd.grad(loss, attacked)
        attacked = (attacked.detach() + stride * gradient.sign()).clamp(lowest, highest)
    return attacked


def robust_accuracy(
    classify: Classify, batches: Iterable[tuple[Tensor, Tensor]], attack: Attack
) -> float:
    """The accuracy under attack, in percent. All networks meet the same noise; -1 is ignored."""
    noise = torch.Generator().manual_seed(0)
    right = labelled = 0
    for pixels, targets in batches:
        perturbed = perturb(classify, pixels, targets, attack, noise)
        with torch.no_grad():
            right += int((classify(perturbed).argmax(1) == targets).sum())
        labelled += int((targets >= 0).sum())
    return 100 * right / max(labelled, 1)
